"""A run means one thing: what it was given is what trains, and anything else is noticed."""

import functools
import json
import time

import gymnasium
import keras
import numpy as np
import probes
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from lockstep.data import UsageError
from lockstep.train import Run, evaluate_runs
from lockstep.train import fit as fit_as_given
from lockstep.train.config import env_kwargs
from lockstep.train.config.resolve import resolve
from lockstep.train.logs.reader import read_rows
from lockstep.train.logs.summary import read_groups

TINY = {"agent": "a2c", "num_envs": 2, "unroll_length": 2, "steps": 4, "debug": True}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def counter(**values):
    return functools.partial(probes.Counter, **values)


def edited(reward):
    env = probes.Counter()
    env.reward = reward
    return env


def scaled(factor):
    return gymnasium.wrappers.TransformReward(probes.Counter(), lambda reward: factor * reward)


@pytest.mark.parametrize(
    "make",
    [
        lambda pay: counter(reward=pay),
        lambda pay: lambda: probes.Counter(reward=pay),
        edited,
        scaled,
    ],
    ids=["partial", "lambda", "object", "wrapped"],
)
def test_another_environment_of_the_same_name_is_noticed(fit, tmp_path, capsys, make):
    run = {**TINY, "logdir": tmp_path / "run"}
    fit(**run, env=make(1))
    before = files(tmp_path)
    with pytest.raises(UsageError, match=r"differs from the environment .*--allow_changed_env"):
        fit(**run | {"steps": 8}, env=make(2))
    assert files(tmp_path) == before
    assert Run(run["logdir"], env=make(2)).evaluate(1)["return_mean"] == 6
    assert "differs from the environment" in capsys.readouterr().err
    fit(**run | {"steps": 8}, env=make(1))
    assert not capsys.readouterr().err
    fit(**run | {"steps": 12}, env=make(2), allow_changed_env=True)


def test_what_differs_by_chance_or_through_play_is_no_other_environment(fit, tmp_path, capsys):
    class Restless(probes.Counter):
        steps_of_all = 0

        def __init__(self, seen):
            super().__init__()
            self.born, self.coin = time.time_ns(), int(np.random.default_rng().integers(1000))
            self.seen = seen

        def step(self, action):
            Restless.steps_of_all += 1
            self.seen.append(action)
            return super().step(action)

    seen = []
    for steps in (4, 8, 12):
        fit(**TINY | {"steps": steps}, env=lambda: Restless(seen), logdir=tmp_path).evaluate(1)
    assert not capsys.readouterr().err


def test_other_bounds_are_another_space(fit, tmp_path):
    def bandit(limit):
        return lambda: probes.Bandit(probes.TORQUE, spaces.Box(-limit, limit, (1,)))

    run = fit(**TINY, env=bandit(1), logdir=tmp_path)
    for attempt in (
        lambda: fit(**TINY, env=bandit(2), logdir=tmp_path),
        lambda: Run(run.folder.path, env=bandit(2)).evaluate(1),
    ):
        with pytest.raises(UsageError, match="trained with the action space"):
            attempt()


def stock(activation):
    return keras.Sequential([keras.layers.Dense(8, activation)])


def with_lambda(activation):
    function = getattr(keras.ops, activation)
    return lambda: keras.Sequential([keras.layers.Dense(8), keras.layers.Lambda(function)])


@pytest.mark.parametrize(("network", "format"), [(stock, 1), (stock, 2), (with_lambda, 2)])
def test_another_network_of_the_same_name_and_shape_is_refused(fit, tmp_path, network, format):
    fit(**TINY, network=network("relu"), logdir=tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"format": format}))
    for attempt in (
        lambda: fit(**TINY, network=network("gelu"), logdir=tmp_path),
        lambda: Run(tmp_path, network=network("tanh")).agent,
    ):
        with pytest.raises(UsageError, match="not the one that the run was trained with"):
            attempt()
    for other in ({"network": "dense"}, {"activation": "relu"}):
        with pytest.raises(UsageError, match="cannot be opened with"):
            Run(tmp_path, **other).export(tmp_path / "policy")
    fit(**TINY | {"steps": 8}, network=network("relu"), logdir=tmp_path).evaluate(1)


def test_a_launch_that_trains_nothing_changes_nothing(fit, tmp_path, capsys):
    fit(**TINY, eval_every=4, logdir=tmp_path)
    before = files(tmp_path)
    fit(**TINY, eval_every=4, learning_rate=0.5, latency=2, logdir=tmp_path)
    assert files(tmp_path) == before
    assert "keeps its latency, learning_rate" in capsys.readouterr().err


def test_the_best_checkpoint_is_best_at_the_present_task(fit, tmp_path):
    def best():
        (folder,) = (tmp_path / "checkpoints").glob("best-*")
        return folder.name, json.loads((folder / "checkpoint.json").read_text())["score"]

    run = {**TINY, "env": counter(length=0), "logdir": tmp_path, "eval_every": 4}
    fit(**run, eval_max_steps=9)
    assert best() == ("best-4", 9)
    fit(**run | {"steps": 8}, eval_max_steps=5)
    assert best() == ("best-8", 5)
    fit(**run | {"steps": 12, "eval_every": 0})
    assert [path.name for path in (tmp_path / "checkpoints").glob("*best*")] == ["former-best-8"]


def test_cloning_other_demonstrations_ends_with_their_policy(fit, tmp_path):
    def demonstrations(action, slips):
        actions = np.where(np.arange(200) % 10 < slips, 1 - action, action)
        path = tmp_path / f"always_{action}.npz"
        np.savez(path, obs=np.zeros((200, 4)), actions=actions, episode_starts=np.ones(200, bool))
        return path

    run = {"agent": "bc", "logdir": tmp_path / "run", "eval_every": 1024, "eval_episodes": 1}
    run |= {"learning_rate": 0.1, "anneal_learning_rate": False}
    fit(**run, demonstrations=demonstrations(1, 0), steps=1024)
    agent = fit(**run, demonstrations=demonstrations(0, 1), steps=4096).agent
    assert agent.best_action(np.zeros((1, 4), np.float32), ())[0] == 0


@pytest.mark.parametrize("kind", ["single", "indexed workers", "vector", "members"])
def test_scores_are_in_the_environments_own_rewards(trainer, kind):
    def single():
        return gymnasium.wrappers.NormalizeReward(probes.Counter(reward=7.0))

    vector = gymnasium.vector.SyncVectorEnv([counter(reward=7.0)] * 2)
    how = {
        "single": {"env": single},
        "indexed workers": {
            "env": lambda index: single(),
            "simulator": "processes",
            "debug": False,
        },
        "vector": {"env": gymnasium.wrappers.vector.ClipReward(vector, 0, 1)},
        "members": {"env": gymnasium.vector.SyncVectorEnv([single] * 2)},
    }[kind]
    made = trainer(**TINY | how | {"steps": 16}, eval_every=8, log_every=8)
    assert [score["return_mean"] for score in made.scores()] == [21, 21]
    paid = [row.get("train/return_mean") for row in read_rows(made._parts.folder.metrics)]
    assert any(paid) and 21 not in paid


def test_a_project_that_moved_with_its_data_goes_on(tmp_path, capsys):
    how = {"agent": "spg", "env": "lockstep/Tsp-v0", "num_envs": 4, "eval_every": 0, "debug": True}
    how |= {"update_interval": 4, "batch_size": 4, "hidden_sizes": 4, "rounds": 0}
    old, new, cities = (
        tmp_path / "old",
        tmp_path / "new",
        np.random.default_rng(0).random((20, 4, 2)),
    )
    old.mkdir()
    np.save(old / "cities.npy", cities)
    fit_as_given(**how, data=old / "cities.npy", steps=4, logdir=old / "run")
    old.rename(new)
    assert Run(new / "run").config.task.data == str(new / "cities.npy")
    fit_as_given(logdir=new / "run", steps=8, debug=True)
    renamed = (new / "cities.npy").rename(tmp_path / "towns.npy")
    fit_as_given(**how, data=renamed, steps=12, logdir=new / "run")
    assert "from step 8" in capsys.readouterr().out
    np.save(new / "cities.npy", cities[::-1])
    with pytest.raises(UsageError, match="cannot go on with data="):
        fit_as_given(**how, data=new / "cities.npy", steps=16, logdir=new / "run")


def test_unlike_runs_are_kept_apart(fit):
    runs = [
        fit(**TINY, env=counter(reward=pay), seed=seed) for pay, seed in ((1, 0), (5, 0), (1, 1))
    ]
    scores = evaluate_runs(runs, 2)
    assert "return_mean" not in scores
    assert [(len(one["logdirs"]), one["return_mean"]) for one in scores["groups"]] == [
        (2, 3),
        (1, 15),
    ]
    assert evaluate_runs(runs[::2], 2)["return_mean"] == 3
    lines = {group.label: group.folders for group in read_groups([run.folder for run in runs])}
    assert [len(members) for members in lines.values()] == [2, 1]


KEYS = st.integers() | st.text(max_size=3) | st.tuples(st.integers(), st.booleans())
LITERALS = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | KEYS,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner) | st.sets(KEYS),
    max_leaves=6,
)


@given(LITERALS)
def test_a_literal_argument_is_stored_as_it_is(value):
    back = env_kwargs.restore(json.loads(json.dumps(env_kwargs.store({"it": value}))))["it"]
    assert (back, type(back)) == (value, type(value))


def test_arguments_arrive_as_given_and_what_cannot_be_stored_is_asked_for_again(fit, tmp_path):
    got = []

    def make(**values):
        got.append(values)
        return probes.Counter()

    plain, table = {"goal": (1, 1), "bonus": {1: 5}, "rate": np.float32(0.5)}, np.arange(9)
    Run(fit(**TINY, env=make, env_kwargs=plain).folder.path, env=make).evaluate(1)
    assert all(values == plain for values in got)
    fit(**TINY, env=make, env_kwargs={"table": table}, logdir=tmp_path / "a").evaluate(1)
    assert got[-1]["table"] is table
    with pytest.raises(UsageError, match=r"could not store table.*env=\.\.\., env_kwargs=\.\.\."):
        Run(tmp_path / "a").evaluate(1)
    with pytest.raises(UsageError, match="cannot go on with env_kwargs"):
        fit(**TINY, env=make, env_kwargs={"table": table + 1}, logdir=tmp_path / "a")
    with pytest.raises(UsageError, match="not a Python literal"):
        env_kwargs.restore({"it": {"$literal": "__import__('os').getcwd()"}})


def test_all_missing_code_is_asked_for_at_once(fit):
    wrapper = "gymnasium.wrappers:RecordEpisodeStatistics"
    path = fit(**TINY, env="probes:Counter", wrapper=wrapper).folder.path
    for attempt in (Run(path).evaluate, lambda: fit_as_given(logdir=path, steps=8)):
        with pytest.raises(UsageError, match=f"pass --env=probes:Counter --wrapper={wrapper} "):
            attempt()


def test_another_librarys_name_and_an_address_get_their_remedy(fit):
    with pytest.raises(UsageError, match=r"'gamma'\. Here that is discount"):
        resolve({"env": "CartPole-v1", "gamma": 0.9})
    for settings in ({"logdir": "gs://bucket/run"}, {"init_from": "s3://bucket/run"}):
        with pytest.raises(UsageError, match="only local paths"):
            fit(**TINY, **settings)


def test_a_change_past_the_first_index_is_noticed_and_a_new_label_only_said(fit, tmp_path, capsys):
    def levels(bonus, label):
        def make(index):
            env = probes.Counter(reward=1 + bonus * index)
            env.name = label
            return env

        return make

    fit(**TINY, env=levels(0, "Monday"), logdir=tmp_path)
    with pytest.raises(UsageError, match=r"Counter\.reward at index 1 \(1, now 6\)"):
        fit(**TINY | {"steps": 8}, env=levels(5, "Monday"), logdir=tmp_path)
    fit(**TINY | {"steps": 8}, env=levels(0, "Tuesday"), logdir=tmp_path)
    assert "Counter.name (a label)" in capsys.readouterr().err
