"""A step that is not valid teaches nothing, and counts in no statistic."""

import functools

import gymnasium
import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics

from lockstep.agents import AGENTS, Entry, Ppo
from lockstep.data import UsageError, tensors
from lockstep.data.loops import compiled
from lockstep.train.logs.reader import read_rows

# Two environments end an episode at times 0 and 1, reset in the next step, and end again at 3.
VALID = np.array([[1, 1], [0, 1], [1, 0], [1, 1]], bool)
ENDED = np.array([[1, 0], [1, 1], [0, 1], [1, 1]], bool)


@pytest.mark.parametrize("xla", [False, True])
def test_the_helpers_match_plain_indexing(xla):
    values = np.float32([3, 5, 7, 11, 13, 17])
    valid = np.array([0, 1, 0, 0, 1, 1], bool)
    assert compiled(tensors.valid_mean, xla=xla)(values, tf.constant(valid)) == values[valid].mean()
    rows = compiled(tensors.only_valid, xla=xla)(values, tf.constant(valid))
    assert rows.numpy().tolist() == np.repeat(values[valid], 2).tolist()
    assert tensors.valid_mean(values, tf.zeros(6, tf.bool)) == 0


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", {"objective": "kl"}),
        ("ppo", {"recurrent_size": 3}),
        ("a2c", {}),
        ("reinforce", {"scale_rewards": True}),
        ("dqn", {"prioritized": True}),
        ("sac", {}),
        ("sac", {"action_space": gymnasium.spaces.Discrete(2)}),
        *((name, {}) for name in ("c51", "qrdqn", "td3", "tqc", "crossq")),
        ("pqn", {"recurrent_size": 3}),
        ("gail", {"critic_window": 2}),
    ],
    ids=str,
)
def test_what_an_invalid_step_holds_changes_nothing(make_agent, play, name, settings):
    def learn(junk_at):
        agent = make_agent(name, **settings)
        unroll = play(agent, terminated=ENDED, valid=VALID)
        unroll = unroll._replace(reward=tf.where(VALID, unroll.reward, 0.0))
        junk = np.float32(50 * junk_at)[..., None]
        seen, following = unroll.observation + junk, unroll.next_observation + junk
        metrics = agent.learn(unroll._replace(observation=seen, next_observation=following))
        return probes.weights(agent) | {key: np.array(value) for key, value in metrics.items()}

    clean, with_junk, changed = learn(VALID & False), learn(~VALID), learn(VALID)
    for key in clean:
        np.testing.assert_allclose(with_junk[key], clean[key], atol=1e-6, err_msg=key)
    assert not np.allclose(changed["normalizer/mean"], clean["normalizer/mean"])


@pytest.mark.parametrize("agent", ["a2c", "dqn"])
def test_a_reset_step_is_worth_nothing_and_lasts_no_time(fit, agent):
    env = functools.partial(probes.LateReset, probes.ThreeKinds)
    run = fit(agent=agent, env=env, steps=12_000, discount=0.5, learning_rate=0.01)
    # Kind 0 pays nothing, whatever the reset step after it claims. Kind 1 pays 1 for ever.
    np.testing.assert_allclose(run.agent.value(tf.constant([0, 1], tf.int64)), [0, 2], atol=0.15)
    assert {row.get("train/length_mean", 5) for row in read_rows(run.folder.metrics)} == {5}
    scores = run.evaluate(12)
    assert (scores["length_mean"], scores["return_mean"]) == (5, pytest.approx(10 / 3))


class Cornered(probes.Masked):
    """No action is legal after the last step."""

    def step(self, action):
        *result, info = super().step(action)
        return *result, {"action_mask": info["action_mask"] * (self.age < 3)}


def test_the_empty_mask_before_a_reset_step_breaks_nothing(fit, tmp_path):
    run = fit(env=lambda: probes.LateReset(Cornered), frame_stack=2)
    assert all(np.isfinite(value).all() for value in probes.weights(run.agent).values())
    assert run.evaluate(4)["length_mean"] == 3
    cloned = fit(agent="bc", env=Cornered, demonstrations=run.record(tmp_path / "played", 8))
    assert cloned.evaluate(2)["length_mean"] == 3


class Unaware(Ppo):
    def learn(self, unroll):
        return super().learn(unroll)


def test_an_agent_that_does_not_honour_valid_is_never_handed_such_a_step(trainer, monkeypatch):
    monkeypatch.setattr(Entry, "load", lambda entry: Unaware)
    with pytest.raises(UsageError, match="spends a step on each reset, and ppo would learn from"):
        trainer(env=probes.LateReset(probes.Counter), frame_stack=2)


def test_every_agent_that_plays_longer_episodes_honours_valid():
    assert {name for name in AGENTS if not AGENTS[name].load().honours_valid} == {"bc", "spg"}


def test_statistics_that_no_export_would_have_are_refused_in_a_vector_environment_too(trainer):
    with pytest.raises(UsageError, match="Leave out NormalizeObservation"):
        trainer(env=NormalizeObservation(probes.LateReset(probes.Counter)))


def test_a_vector_environment_must_say_when_it_resets(trainer):
    env = probes.LateReset(probes.Counter)
    env.metadata = {}
    with pytest.raises(UsageError, match="does not say when it resets"):
        trainer(env=env)


def test_a_wrapper_keeps_the_state_of_members_that_play_on(fit):
    env = RecordEpisodeStatistics(gymnasium.make_vec("CartPole-v1", 6, vectorization_mode="sync"))
    scores = fit(env=env, num_envs=6, steps=96).evaluate(24, stochastic=True)
    assert scores["info/episode/l"] == pytest.approx(scores["length_mean"])
