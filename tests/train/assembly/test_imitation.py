import json
import shutil

import gymnasium
import h5py
import keras
import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.data import UsageError
from lockstep.data.demonstrations.minari import write_dataset
from lockstep.data.transition import Transition
from lockstep.networks import keras_inputs
from lockstep.train import Run, Trainer
from lockstep.train.config.resolve import resolve
from lockstep.train.logs.reader import read_rows
from lockstep.train.storage import checkpoints

GAIL = {"agent": "gail", "num_minibatches": 2, "num_epochs": 2, "critic_updates": 2}
GAIL |= {"critic_sizes": (16,), "critic_batch_size": 32}


def demonstrate(folder, env, choose, count=20):
    """Records `choose(env)`, which may look inside the environment."""

    def play(seed):
        (seen, _), steps = env.reset(seed=seed), []
        while not (steps and steps[-1].done):
            action = choose(env.unwrapped)
            following, *results, _ = env.step(action)
            steps.append(Transition(seen, action, *results, following))
            seen = following
        return tf.nest.map_structure(lambda *leaves: np.stack(leaves), *steps)

    write_dataset(folder, map(play, range(count)), env.observation_space, env.action_space)
    return folder


@pytest.fixture
def always_left(tmp_path):
    return demonstrate(tmp_path / "left", gymnasium.make("CartPole-v1"), lambda _: 0)


def rows_of(run):
    return read_rows(run.folder.metrics)


def newest(folder):
    checkpoint = checkpoints.Checkpoints(folder / "checkpoints").newest_first()[0]
    return checkpoint.read(checkpoint.shapes())


@pytest.mark.slow
def test_gail_falls_as_an_expert_that_always_pushes_left_does(fit, always_left):
    run = fit(demonstrations=always_left, steps=12_800, learning_rate=3e-3, **GAIL)
    first, *_, last = rows_of(run)
    assert first["agent/critic_absorbing_score"] > 0.3
    assert last["train/length_mean"] < 11  # Random pushes last 22 steps, and the expert 9.4.
    assert last["agent/critic_validation_accuracy"] == pytest.approx(0.5, abs=0.15)
    poles = np.float32(np.random.default_rng(0).uniform(-0.05, 0.05, (50, 4)))
    assert not run.agent.best_action(poles, ())[0].numpy().any()


def test_the_reward_changes_nothing_that_gail_learns_nor_the_best_checkpoint(fit, always_left):
    def negate(env):
        return gymnasium.wrappers.TransformReward(env, lambda reward: -3 * reward)

    given = {"demonstrations": always_left, "steps": 320, "eval_every": 64, "eval_episodes": 2}
    given |= GAIL | {"learning_rate": 0.03, "num_epochs": 1, "debug": True}
    plain, negated = fit(**given), fit(wrapper=negate, **given)
    learned = [newest(run.folder.path) for run in (plain, negated)]
    probes.assert_same(*learned)
    for run, sign in ((plain, 1), (negated, -1)):
        rows = [row for row in rows_of(run) if "eval/return_mean" in row]
        assert all(sign * row["eval/return_mean"] > 0 for row in rows)
        closest = min(rows, key=lambda row: row["eval/imitation_distance"])["step"]
        assert [path.name for path in run.folder.checkpoints.glob("best-*")] == [f"best-{closest}"]
    probes.assert_same(probes.weights(plain.agent), probes.weights(negated.agent))


@pytest.mark.slow
def test_staged_paged_gail_resumes_exactly(trainer, always_left, tmp_path):
    stages = [
        {"steps": 192, "max_episode_steps": 2, "critic_window": 1},
        {"steps": 256, "max_episode_steps": 4, "critic_window": 2, "learning_rate": 0.002},
        {"critic_window": 3},
    ]
    given = GAIL | {"demonstrations": always_left, "demonstration_memory": 0.002, "steps": 640}
    given |= {"critic_loss": "wasserstein", "critic_window": 3, "critic_pretraining": 128}
    given |= {"stages": stages, "checkpoint_every": 320, "log_every": 64}
    seen = []

    def watch(own, _):
        updates = [int(one.variables()["updates"]) for one in own.agent.optimizers]
        policy = probes.weights(own.agent)["policy/head/kernel"]
        seen.append((updates[-1], int(own.agent.discriminator.reach), policy))

    whole = trainer(logdir=tmp_path / "whole", hooks=[watch], **given)
    start = probes.weights(whole.agent)["policy/head/kernel"]
    rows = rows_of(whole.train())
    updates, windows, policies = zip(*seen, strict=True)
    assert updates == (2, 4, 6, 2, 4, 6, 8, 2, 4, 6)
    assert windows == (1, 1, 1, 2, 2, 2, 2, 3, 3, 3)
    assert [np.array_equal(own, start) for own in policies[:3]] == [True, True, False]
    assert [row["train/length_mean"] for row in rows] == [2] * 3 + [4] * 7
    assert [row["settings/learning_rate"] for row in rows] == [3e-4] * 3 + [2e-3] * 7
    shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    shutil.rmtree(tmp_path / "broken/checkpoints/640")
    trainer(logdir=tmp_path / "broken", **given).train()
    probes.assert_same(newest(tmp_path / "broken"), newest(tmp_path / "whole"))


def test_stages_limit_episodes_on_the_host_too(fit):
    stages = [{"steps": 128, "max_episode_steps": 2}, {"max_episode_steps": 4}]
    run = fit(agent="a2c", debug=True, stages=stages, log_every=64)
    assert [row["train/length_mean"] for row in rows_of(run)] == [2, 2, 4, 4]


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"max_episode_steps": 5}, {}], "Stage 1: .* length in steps"),
        ([{"steps": 5}, {"max_episode_step": 5}], "Stage 2: .*Did you mean max_episode_steps"),
        ([{"critic_window": 2}], "above the run's 1"),
        ([{"steps": 0}], "too small"),
    ],
)
def test_bad_stages_are_refused(stages, message):
    with pytest.raises(UsageError, match=message):
        resolve({"agent": "gail", "env": "CartPole-v1", "stages": stages})


def test_a_critic_of_your_own_sees_whole_windows_of_one_episode(trainer, tmp_path):
    def growth(space):
        """How many steps its window spans, plus 100 for each episode."""
        inputs = keras_inputs(space)
        frames = inputs["observation"]
        weights = keras.initializers.Constant(np.float32([[100], [1]]))
        score = keras.layers.Dense(1, use_bias=False, kernel_initializer=weights)
        return keras.Model(inputs, score(frames[:, -1] - frames[:, 0]))

    def env():
        return probes.Counter(length=5)

    own = trainer(
        env=env,
        demonstrations=demonstrate(tmp_path / "counts", env(), lambda _: 0, count=3),
        critic_network=growth,
        critic_window=3,
        critic_input="next_observation",
        critic_learning_rate=0,
        observation_scaling="none",
        unroll_length=3,
        steps=60,
        log_every=12,
        debug=True,
        **{name: value for name, value in GAIL.items() if name != "critic_sizes"},
    )
    run = own.train()
    spans = np.tile([0, 1, 2, 2, 2], 3).reshape(5, 3).mean(1)
    np.testing.assert_allclose([row["agent/critic_score"] for row in rows_of(run)], spans, 1e-5)
    counts = np.float32([[7, step] for step in range(5)])
    np.testing.assert_allclose(run.agent.frame_scores(counts), [0, 1, 2, 2, 2])
    with pytest.raises(UsageError, match="--critic_network"):
        Run(run.folder.path).agent.frame_scores(counts)


@pytest.mark.parametrize("memory", [{"recurrent_size": 8}, {"frame_stack": 3}], ids=str)
def test_cloning_learns_to_recall_and_records_it(fit, tmp_path, memory):
    recalled = demonstrate(
        tmp_path / "recall", probes.Recall(), lambda env: env.bit * (not env.left)
    )
    given = {"agent": "bc", "env": probes.Recall, "demonstrations": recalled, "steps": 12_800}
    run = fit(learning_rate=0.02, **given, **memory)
    with h5py.File(run.record(tmp_path / "again", 40) / "data/main_data.hdf5") as file:
        assert len(file) == 40
        for episode in file.values():
            assert episode["observations/time left"][:].tolist() == [2, 1, 0, 0]
            assert episode["actions"][:].tolist() == [0, 0, episode["observations/cue"][0, 0] > 0]
            assert episode["terminations"][:].tolist() == [False, False, True]


def test_gail_can_start_by_cloning_structured_actions(trainer, tmp_path):
    actions = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(2, 6, (1,))])

    def env():
        return probes.Bandit(spaces.Tuple([spaces.Discrete(5, start=10), probes.TORQUE]), actions)

    shown = demonstrate(tmp_path / "shown", env(), lambda _: (-1, np.float32([5])))
    given = {"cloning_updates": 200, "cloning_learning_rate": 0.02, "cloning_batch_size": 32}
    agent = trainer(env=env, demonstrations=shown, **given, **GAIL).agent
    choice, amount = agent.best_action((np.arange(10, 15), np.zeros((5, 1), np.float32)), ())[0]
    np.testing.assert_array_equal(choice, -1)
    np.testing.assert_allclose(amount, 5, atol=0.1)


def test_cloning_noise_stops_early_and_keeps_the_best_weights(tmp_path, capsys):
    def env():
        return probes.Bandit(spaces.Box(-1, 1, (8,)), spaces.Discrete(2))

    random = np.random.default_rng(0)
    noise = demonstrate(tmp_path / "noise", env(), lambda _: random.integers(2), count=100)
    given = {"agent": "bc", "env": env, "demonstrations": noise, "logdir": tmp_path / "run"}
    scores = list(Trainer(eval_every=2560, eval_episodes=1, patience=3, **given).scores())
    losses = [score["validation_loss"] for score in scores]
    assert np.argmin(losses) == len(losses) - 4
    best = json.loads(next(tmp_path.glob("run/checkpoints/best-*/checkpoint.json")).read_text())
    assert best["score"] == -min(losses)
    assert not list(Trainer(**given).scores())
    assert capsys.readouterr().out.count("Stopped early") == 2


def test_a_given_length_runs_in_full_unless_patience_is_given_too():
    def patience(**given):
        return resolve({"agent": "bc", "env": "CartPole-v1", **given}).agent.patience

    assert (patience(), patience(steps=10), patience(steps=10, patience=2)) == (10, 0, 2)


def test_paged_recurrent_cloning_resumes_exactly(fit, always_left, tmp_path):
    given = {"agent": "bc", "demonstrations": always_left, "demonstration_memory": 0.002}
    given |= {"recurrent_size": 4, "steps": 256, "checkpoint_every": 128, "debug": True}
    fit(logdir=tmp_path / "whole", **given)
    shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    shutil.rmtree(tmp_path / "broken/checkpoints/256")
    fit(logdir=tmp_path / "broken", **given)
    probes.assert_same(newest(tmp_path / "broken"), newest(tmp_path / "whole"))


def test_missing_and_misfit_demonstrations_are_refused_before_training(trainer, always_left):
    with pytest.raises(UsageError, match="--demonstrations"):
        trainer(agent="bc")
    with pytest.raises(UsageError, match=r"main_data.hdf5, episode \d+: observations has shape"):
        trainer(env="MountainCar-v0", demonstrations=always_left, **GAIL)
