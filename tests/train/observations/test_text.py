import contextlib
import functools
import importlib.util
import runpy
import zlib
from pathlib import Path

import minari
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from talkers import Orders, Recital, Shelves, TokenOrders

from lockstep.data import UsageError
from lockstep.environments import failures
from lockstep.environments.host.source import EnvironmentSource
from lockstep.networks import pretrained, word_ids
from lockstep.train import Run, fit
from lockstep.train.config.resolve import resolve
from lockstep.train.observations.batch import ReadBatch
from lockstep.train.observations.sentences import word_reader
from lockstep.train.outputs.captions import caption

CLIENT = Path(__file__).parents[3] / "examples" / "client.py"
TORQUE = spaces.Box(-1, 1, (1,))


@pytest.fixture(scope="module")
def shelves(tmp_path_factory):
    """A run that had no setting but its length."""
    return fit(env=Shelves, steps=20_480, logdir=tmp_path_factory.mktemp("shelves"), eval_every=0)


def read(env, simulator="gymnasium", length=4):
    reader = word_reader(length)
    return ReadBatch(EnvironmentSource(env).make(2, simulator), reader.space, reader)


@pytest.mark.parametrize(
    ("env", "simulator"),
    [
        (Recital, "gymnasium"),
        (Recital, "processes"),
        (Recital(), "gymnasium"),
        (lambda: SyncVectorEnv([Recital] * 2), "gymnasium"),
        (lambda: AsyncVectorEnv([Recital] * 2, False, autoreset_mode="SameStep"), "gymnasium"),
    ],
    ids=["function", "workers", "object", "vector", "asynchronous"],
)
def test_every_simulator_gives_each_line_and_the_true_last_one(env, simulator):
    lines = word_ids(Recital().lines, 4)
    with read(env, simulator) as batch:
        np.testing.assert_array_equal(batch.reset(0)[1], lines[0])
        for following, present in ((1, 1), (2, 2), (3, 0)):
            step = batch.step(np.zeros(2, int))
            np.testing.assert_array_equal(step.next_observation[1], lines[following])
            np.testing.assert_array_equal(step.observation[1], lines[present])


def test_token_ids_of_any_length_are_read_as_words():
    env = functools.partial(Recital, [(7, 0, 12), ()], spaces.Sequence(spaces.Discrete(20)))
    with read(env) as batch:
        np.testing.assert_array_equal(batch.reset(0)[:1], word_ids(["7 0 12"], 4))


def test_long_text_is_cut_with_a_word(monkeypatch):
    monkeypatch.setattr(failures, "WARNED", set())
    with read(lambda: Recital(["я " * 5000, ""])) as batch, pytest.warns(UserWarning) as warned:
        np.testing.assert_array_equal(batch.reset(0)[:1], word_ids(["я я я я"], 4))
    first, second = (str(warning.message) for warning in warned)
    assert "8,192 bytes" in first
    assert "after 4 words" in second and "--max_words" in second


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: Recital([None, None]), "observation must be a string, but is None"),
        (lambda: AsyncVectorEnv([Recital]), "shared memory never updates"),
    ],
)
def test_what_would_not_be_read_rightly_is_refused(env, message):
    with pytest.raises(UsageError, match=message), read(env) as batch:
        batch.reset(0)


@pytest.mark.parametrize(("agent", "env"), [("dqn", Orders), ("a2c", TokenOrders)])
def test_an_agent_learns_which_word_comes_first(agent, env, fit):
    run = fit(agent=agent, env=env, steps=1536, learning_rate=0.01)
    assert run.evaluate(30)["return_mean"] == 1


def test_the_sentence_picks_a_cell_and_the_export_takes_the_string(shelves, tmp_path):
    assert shelves.agent.encoder.kinds == {"grid": "codes", "mission": "text"}
    assert shelves.evaluate(50)["return_mean"] == 1
    play = runpy.run_path(str(CLIENT))["play"]
    assert play(shelves.export(tmp_path / "policy"), Shelves(), 20) == [1] * 20

    serve = tf.saved_model.load(str(tmp_path / "policy")).signatures["probabilities"]
    grids, odd = np.ones((3, 3, 2, 1), np.uint8), tf.constant(["", "🙂 unseen", "long " * 9999])
    np.testing.assert_allclose(np.sum(serve(grid=grids, mission=odd)["probabilities"], 1), 1, 1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="--encoder=grid:one_hot"):
        serve(grid=grids * 16, mission=odd)


def test_a_code_out_of_range_names_the_way_out(shelves, fit):
    env, policy = Shelves(), shelves.policy()
    assert policy(env.reset(seed=0)[0]) == env.row
    with pytest.raises(UsageError, match=r"holds 200.* 0 to 15.*--encoder=grid:one_hot"):
        policy(Shelves(stray=200).reset()[0])
    with pytest.raises(UsageError, match=r"holds 16.* 0 to 15.*--encoder=grid:one_hot"):
        fit(env=lambda: Shelves(stray=16, calm=40), debug=True)


def test_a_recording_holds_the_strings_and_can_be_learned_from(shelves, trainer, tmp_path):
    dataset = minari.MinariDataset(shelves.record(tmp_path / "recorded", 12) / "data")
    assert dataset.observation_space["grid"] == Shelves.observation_space["grid"]
    missions = {mission for episode in dataset for mission in episode.observations["mission"]}
    assert missions == {"take red", "take синий", "take 绿"}
    assert all(map(dataset.observation_space["mission"].contains, missions))

    gail = trainer(
        agent="gail",
        env=Shelves,
        demonstrations=tmp_path / "recorded",
        steps=64,
        num_epochs=1,
        num_minibatches=1,
        critic_updates=1,
        debug=True,
    )
    with contextlib.closing(gail):
        gail.train()
        steps = gail.agent.context.demonstrations.train.steps(tf.range(4))
    known = word_ids(list(missions)).numpy().tolist()
    assert all(row in known for row in steps.observation["mission"].numpy().tolist())


def test_a_pretrained_encoder_reads_each_sentence_once(fit, monkeypatch, tmp_path):
    seen = []

    def encode(sentences):
        seen.extend(sentences)
        draws = (np.random.default_rng(zlib.crc32(text.encode())) for text in sentences)
        return np.array([draw.normal(size=6) for draw in draws], np.float32)

    monkeypatch.setattr(pretrained, "sentence_encoder", lambda name: encode)
    env = functools.partial(Recital, action_space=TORQUE)
    run = fit(
        agent="sac", env=env, sentence_encoder="hf://a/b", frame_stack=2, steps=128, debug=True
    )
    assert sorted(seen) == sorted(["a", *Recital().lines])
    assert {"name": "replay/observation", "shape": [4000, 6]} in Run(run.folder, "last").inspect()

    serve = tf.saved_model.load(str(run.export(tmp_path / "policy"))).signatures["serving_default"]
    state = {"state_frames": np.zeros((1, 1, 6), np.int8), "state_started": np.float32([0])}
    served = serve(observation=encode(["Où?"]), **state)["action"][0]
    policy = Run(run.folder, sentence_encoder="hf://a/b").policy()
    np.testing.assert_allclose(served, policy("Où?"), atol=1e-5)
    with pytest.raises(UsageError, match="downloads nothing on a file's word"):
        Run(run.folder).policy()


@pytest.mark.parametrize(
    ("env", "kind", "presets"),
    [
        ("BabyAI-GoToLocal-v0", "language", ["ppo-language"]),
        ("minigrid:BabyAI-PickupLoc-v0", "language", ["ppo-language", "ppo-language-memory"]),
        ("BabyAI-PickupLoc-v0", "vector/147", []),
    ],
)
def test_only_missions_that_need_memory_get_it(env, kind, presets):
    assert list(resolve({"agent": "ppo", "env": env}, kind=kind).presets) == presets


def test_a_caption_has_one_size_and_shows_its_text():
    strips = [caption(text, 300) for text in ("", "синий", "зелёный", "long " * 999, "$x^2$\n\0")]
    assert len({strip.shape for strip in strips}) == 1
    assert len({strip.tobytes() for strip in strips}) == len(strips)
    assert strips[3][:, -4:].min() == 255


def test_tf_agents_network_gates_minigrids_grid_by_its_string():
    if not importlib.util.find_spec("tf_agents"):
        pytest.skip("TF-Agents is not installed")
    from lockstep.train import tf_agents

    plain = tf_agents.PyEnvironment("MiniGrid-GoToDoor-5x5-v0")
    env = tf_agents.library.environments.TFPyEnvironment(plain)
    observation = env.step(env.reset().step_type).observation
    assert observation["mission"].numpy()[0].startswith(b"go to the ")
    assert env.observation_spec()["image"].maximum.max() == 15

    network = tf_agents.Network(env.observation_spec(), 7).copy()
    network.create_variables()
    with tf.GradientTape() as tape:
        values, _ = network(observation)
    assert all(found is not None for found in tape.gradient(values, network.trainable_variables))
    assert not np.allclose(network(observation | {"mission": tf.constant(["go"])})[0], values)
