import copy
import functools
import importlib.util
import threading

import gymnasium
import numpy as np
import probes
import psutil
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from lockstep.data import UsageError
from lockstep.environments import lookup
from lockstep.environments.source import EnvironmentSource
from lockstep.environments.wrappers import Latency


def record(env, simulator="gymnasium", steps=7, **options):
    with EnvironmentSource(env, "Probe", **options).make(2, simulator, workers=2) as batch:
        batch.reset(0)
        return [copy.deepcopy(batch.step(np.zeros(2, np.int64))) for _ in range(steps)]


SOURCES = {
    "class": (probes.Counter, "gymnasium"),
    "instance": (probes.Counter(), "gymnasium"),
    "one reused array": (lambda: probes.Counter(reuse=True), "gymnasium"),
    "lambda in workers": (lambda index: probes.Counter(), "processes"),
    **{
        str(mode): (SyncVectorEnv([probes.Counter] * 2, autoreset_mode=mode), "gymnasium")
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_kind_of_source_gives_the_same_transitions(name):
    steps = record(*SOURCES[name])
    assert [step.next_observation[1].tolist() for step in steps] == [
        [1, 1],
        [1, 2],
        [1, 3],
        [2, 1],
        [2, 2],
        [2, 3],
        [3, 1],
    ]
    assert [step.observation[1].tolist() for step in steps] == [
        [1, 1],
        [1, 2],
        [2, 0],
        [2, 1],
        [2, 2],
        [3, 0],
        [3, 1],
    ]
    assert [int(step.terminated[1] + 2 * step.truncated[1]) for step in steps] == [
        0,
        0,
        1,
        0,
        0,
        2,
        0,
    ]
    assert steps[0].observation.dtype == np.float32


def test_a_factory_gets_each_index_and_a_local_id_reaches_workers():
    assert record(lambda index: probes.Counter(reward=index + 5), "processes", 1)[
        0
    ].reward.tolist() == [5, 6]
    gymnasium.register("LocalCounter-v0", lambda: probes.Counter(reward=3))
    assert record("LocalCounter-v0", "processes", 1)[0].reward.tolist() == [3, 3]


def test_an_environment_that_cannot_reach_workers_gets_the_remedy():
    lock = threading.Lock()
    with pytest.raises(UsageError, match="--simulator=gymnasium"):
        record(lambda: lock and probes.Counter(), "processes")


@pytest.mark.parametrize(
    ("simulator", "fault", "message"),
    [
        *(
            (
                simulator,
                "raise",
                "Environment 1 of Probe failed at its step 50: RuntimeError: the gearbox",
            )
            for simulator in ("gymnasium", "processes")
        ),
        ("gymnasium", "exit", "Environment 1 of Probe .* SystemExit"),
        ("gymnasium", "shape", r"observation has shape \(3,\), but its space declares \(2,\)"),
        ("gymnasium", "hang", "Environment 1 of Probe .* env_timeout=2 "),
        ("processes", "die", "worker for environments 1 to 1 of Probe .* status 3"),
        ("processes", "hang", "worker for environments 1 to 1 of Probe .* env_timeout=2 "),
    ],
)
def test_a_failing_environment_is_named_and_leaves_no_child(simulator, fault, message):
    before = set(psutil.Process().children())
    with pytest.raises(UsageError, match=message):
        record(
            functools.partial(probes.Faulty, fault=fault),
            simulator,
            60,
            timeout=2 if fault == "hang" else 60,
        )
    assert set(psutil.Process().children()) <= before


def test_an_unknown_id_gets_the_nearest_and_a_missing_extra_its_command(monkeypatch):
    with pytest.raises(UsageError, match=r"Did you mean CartPole-v1\?"):
        EnvironmentSource("cartpol-v1")
    monkeypatch.setattr(lookup.importlib.util, "find_spec", lambda name: None)
    for name, extra in (
        ("LunarLander-v3", "box2d"),
        ("Hopper-v5", "mujoco"),
        ("ALE/Pong-v5", "atari"),
    ):
        with pytest.raises(UsageError, match=rf"pip install .*\[{extra}\]"):
            EnvironmentSource(name)


class Echo(probes.Counter):
    action_space = gymnasium.spaces.Box(-9, 9, (1,))

    def step(self, action):
        self.applied.append(float(action[0]))
        return super().step(action)


def test_latency_holds_the_previous_action_and_an_interval_sums_rewards():
    inner = Echo(length=100)
    inner.applied, env = [], Latency(inner, latency=(3,), interval=(2,), time_in_state=True)
    env.reset(seed=0)
    results = [env.step(np.float32([action])) for action in (1, 2, 3, 4)]
    assert inner.applied == [0, 0, 0, 1, 1, 2, 2, 3]
    assert (results[0][1], results[0][0]["timing"].tolist()) == (2, [3, 2])


def test_randomised_timing_covers_its_range():
    env = Latency(probes.Counter(), latency=(0, 2), interval=(1, 2), time_in_state=True)
    env.reset(seed=0)
    assert {tuple(env.reset()[0]["timing"]) for _ in range(100)} == {
        (late, rare) for late in (0, 1, 2) for rare in (1, 2)
    }


@pytest.mark.skipif(not importlib.util.find_spec("tf_agents"), reason="TF-Agents is not installed")
@pytest.mark.parametrize("in_graph", [False, True])
def test_a_tf_agents_environment_gives_the_same_transitions(in_graph):
    from lockstep.train.tf_agents import PyEnvironment, library

    def make():
        env = PyEnvironment(probes.Counter)
        return library.environments.TFPyEnvironment(env) if in_graph else env

    for ours, theirs in zip(record(probes.Counter), record(make), strict=True):
        np.testing.assert_equal(ours.reward, theirs.reward)
        np.testing.assert_equal(ours.next_observation[:, 1], theirs.next_observation[:, 1])
        np.testing.assert_equal(ours[1:3], theirs[1:3])
