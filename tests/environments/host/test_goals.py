"""Hindsight replay on goal environments, as people write them."""

import functools
import gc
import weakref

import gymnasium
import numpy as np
import probes
import pytest
from gymnasium import spaces

from lockstep.data import UsageError
from lockstep.environments.host.source import EnvironmentSource
from lockstep.train import Trainer

ACHIEVED, DESIRED = np.int8([[0] * 6, [1] * 6, [0] * 6]), np.int8([[0] * 6, [0] * 6, [1] * 6])


class OneAtATime(probes.BitFlipping):
    """A batch gets one answer, without any error."""

    def compute_terminated(self, achieved, desired, info):
        return bool((achieved == desired).all())


class NeedsInfo(probes.BitFlipping):
    def compute_reward(self, achieved, desired, info):
        return -info["effort"]


class Misshapen(probes.BitFlipping):
    def __init__(self):
        super().__init__()
        self.observation_space["observation"] = spaces.MultiBinary(6)
        self.observation_space["desired_goal"] = spaces.MultiBinary(2)


def verdicts(rules):
    return [rule(ACHIEVED, DESIRED).tolist() for rule in (rules.rewards, rules.endings)]


def rules_of(env, **options):
    return EnvironmentSource(env, "it", **options).goal_rules()


@pytest.mark.parametrize(
    "env",
    [
        probes.BitFlipping,
        lambda index: gymnasium.wrappers.TimeLimit(probes.BitFlipping(), 3),
        lambda: gymnasium.vector.SyncVectorEnv([probes.BitFlipping] * 2),
        lambda: gymnasium.vector.AsyncVectorEnv([probes.BitFlipping] * 2),
    ],
)
def test_the_environments_own_methods_get_whole_batches(env, monkeypatch):
    sizes, method = [], probes.BitFlipping.compute_reward

    def noting(self, achieved, desired, info):
        sizes.append(achieved.shape)
        return method(self, achieved, desired, info)

    monkeypatch.setattr(probes.BitFlipping, "compute_reward", noting)
    rules = rules_of(env)
    sizes.clear()
    assert verdicts(rules) == [[0, -1, -1], [1, 0, 0]]
    assert sizes == [(3, 6)]


def test_methods_that_take_no_batch_are_called_for_each_row():
    with pytest.warns(UserWarning, match="takes no batches"):
        rules = rules_of(OneAtATime)
    assert verdicts(rules) == [[0, -1, -1], [1, 0, 0]]


def tripled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 3 * reward)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (probes.Counter, {}, "needs a Dict observation with achieved_goal and desired_goal"),
        (Misshapen, {}, "numbers of one shape"),
        (
            functools.partial(probes.Bandit, probes.BitFlipping().observation_space, probes.TORQUE),
            {},
            "needs a compute_reward",
        ),
        (NeedsInfo, {}, "with an empty info: KeyError: 'effort'"),
        (probes.BitFlipping, {"wrappers": [tripled]}, "paid -3, where its compute_reward gives -1"),
    ],
)
def test_what_would_relabel_wrongly_is_refused(env, options, message):
    with pytest.raises(UsageError, match=message):
        rules_of(env, **options)


def test_hindsight_solves_bit_flipping_where_plain_replay_does_not(fit):
    settings = {"agent": "dqn", "env": probes.BitFlipping, "env_kwargs": {"bits": 12}, "n_step": 1}
    settings |= {"steps": 24_000, "hidden_sizes": 128, "learning_rate": 0.004, "discount": 0.9}
    settings |= {"target_update_interval": 200, "update_interval": 2, "unroll_length": 64}
    with_it, without = (fit(hindsight=on, **settings).evaluate(100) for on in (True, False))
    assert with_it["success_rate"] > 0.8 > 0.2 > without["success_rate"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"agent": "sac", "frame_stack": 2, "initial_temperature": 0.1},
        {"agent": "td3", "simulator": "processes", "n_step": 1},
        {"agent": "tqc", "prioritized": True, "n_step": 1, "initial_temperature": 0.1},
        {"agent": "crossq", "overlap": False, "n_step": 1, "initial_temperature": 0.1},
    ],
    ids=lambda settings: settings["agent"],
)
def test_each_continuous_agent_learns_and_resumes_with_it(fit, tmp_path, settings):
    settings = settings | {
        "env": probes.Reach,
        "max_episode_steps": 8,
        "hindsight": True,
        "logdir": tmp_path,
    }
    settings |= {"hidden_sizes": (32, 32), "update_interval": 1, "discount": 0.8}
    fit(steps=256, **settings)
    assert fit(steps=8000, learning_rate=0.004, **settings).evaluate(50)["success_rate"] > 0.8


class Breaks(probes.BitFlipping):
    def compute_reward(self, achieved, desired, info):
        if len(achieved) > 100:
            raise RuntimeError("the ruler broke")
        return super().compute_reward(achieved, desired, info)


def test_a_later_failure_is_explained_and_no_replay_outlives_its_run(tmp_path):
    settings = {"hindsight": True, "hidden_sizes": 2, "warmup_steps": 0, "replay_capacity": 999}
    trainer = Trainer(agent="dqn", env=Breaks, logdir=tmp_path, **settings)
    replay = weakref.ref(trainer.agent.replay)
    with pytest.raises(UsageError, match=r"^The compute_reward .* RuntimeError: the ruler broke"):
        trainer.train()
    del trainer
    gc.collect()
    assert replay() is None
