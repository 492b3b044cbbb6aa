import collections
import copy
import functools
import importlib.util
import subprocess
import threading
import time
import types

import gymnasium
import numpy as np
import probes
import psutil
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import TransformReward

from lockstep.data import UsageError
from lockstep.environments.host import lookup
from lockstep.environments.host.batch import split_actions
from lockstep.environments.host.source import EnvironmentSource
from lockstep.environments.wrappers import Latency, idle_action


def record(env, simulator="gymnasium", steps=7, **options):
    with EnvironmentSource(env, "Probe", **options).make(2, simulator, workers=2) as batch:
        batch.reset(0)
        return [copy.deepcopy(batch.step(np.zeros(2, np.int64))) for _ in range(steps)]


REUSING = functools.partial(probes.Counter, reuse=True)
SOURCES = {
    "class": (probes.Counter, "gymnasium"),
    "instance": (probes.Counter(), "gymnasium"),
    "one reused array": (REUSING, "gymnasium"),
    "lambda in workers": (lambda index: probes.Counter(), "processes"),
    **{
        str(mode): (
            lambda mode=mode: SyncVectorEnv([REUSING] * 2, autoreset_mode=mode),
            "gymnasium",
        )
        for mode in AutoresetMode
    },
    **{
        f"wrapped {mode}": (
            lambda mode=mode: TransformReward(
                SyncVectorEnv([probes.Counter] * 2, autoreset_mode=mode), np.copy
            ),
            "gymnasium",
        )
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


@pytest.mark.parametrize("through", ["info", "method"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_shows_each_members_present_mask(mode, through):
    inner = SyncVectorEnv([lambda: probes.Masked(through)] * 3, autoreset_mode=mode)
    with EnvironmentSource(TransformReward(inner, np.copy)).make(3) as batch:
        observation = batch.reset(0)
        inner.envs[0].age = 1  # So that they end at different times.
        for _ in range(7):
            np.testing.assert_equal(observation["action_mask"], [env.mask for env in inner.envs])
            observation = batch.step(observation["action_mask"].argmax(1)).observation
    with pytest.raises(UsageError, match="leaves no legal action"):
        record(SyncVectorEnv([lambda: probes.Masked(through, True)] * 2, autoreset_mode=mode))


def test_a_mask_may_be_nested_and_covers_only_the_choices():
    env = probes.Counter()
    env.action_space = spaces.Dict(
        b=spaces.MultiDiscrete([2, 1]), a=spaces.Discrete(2), c=probes.TORQUE
    )
    env.action_masks = lambda: {"b": [[0, 1], [1]], "a": np.array([True, False])}
    with EnvironmentSource(env).make(1) as batch:
        assert batch.reset(0)["action_mask"].tolist() == [[1, 0, 0, 1, 1]]


def test_a_function_may_make_a_natively_vectorised_id():
    steps = record(lambda: gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=3))
    assert [step.truncated[0] for step in steps] == [False, False, True] * 2 + [False]


def broken(**attributes):
    return type("Broken", (probes.Counter,), attributes)


def stepping(*result):
    return broken(step=lambda *_: result)


ONE, VECTOR = probes.Counter(), SyncVectorEnv([probes.Counter] * 2)
MISTAKES = {
    "the same environment each time": lambda: ONE,
    "returns the same environment": lambda: VECTOR,
    "shared_memory=True": lambda: AsyncVectorEnv([probes.Counter], shared_memory=False),
    "not a gymnasium or TF-Agents environment": 3,
    r"reset must return \(observation, info\)": broken(reset=lambda *_, **__: np.zeros(2)),
    r"step must return \(observation, reward": stepping(np.zeros(2), 0, False, {}),
    "reward must be a single value": stepping(np.zeros(2), np.ones(2), False, False, {}),
    "observation_space is None": broken(observation_space=None),
    "Could not make Probe: action is text": broken(action_space=spaces.Text(3)),
    "observation_space is empty": broken(observation_space=spaces.Dict()),
    "observation/a is empty": broken(observation_space=spaces.Dict(a=spaces.Box(0, 1, (0,)))),
    "must be strings, not 1": broken(observation_space=spaces.Dict({1: probes.TORQUE})),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_an_environment_is_named_without_a_traceback(message):
    with pytest.raises(UsageError, match=message) as caught:
        record(MISTAKES[message])
    assert "File " not in str(caught.value)


def test_an_error_in_closing_does_not_hide_the_first():
    with pytest.warns(match="failed to close"), pytest.raises(UsageError, match="ZeroDivision"):
        record(broken(step=lambda *_: 1 / 0, close=lambda _: [][0]))


@pytest.mark.filterwarnings("ignore:.*pending call")
@pytest.mark.parametrize(("fault", "message"), [("hang", "env_timeout"), ("die", "died")])
def test_an_asynchronous_vector_environment_that_fails_is_closed(fault, message):
    before = set(psutil.Process().children())
    members = [functools.partial(probes.Faulty, index, fault, 3) for index in (0, 1)]
    with pytest.raises(UsageError, match=message):
        record(lambda: AsyncVectorEnv(members), timeout=2 if fault == "hang" else 60)
    assert set(psutil.Process().children()) <= before


def test_workers_seed_the_global_generator_and_take_their_simulators_with_them():
    class Careless(probes.Counter):
        def step(self, action):
            simulator = subprocess.Popen(["sleep", "60"])
            return np.array([np.random.rand(), simulator.pid]), 0, False, False, {}

    draws = []
    for _ in range(2):
        with EnvironmentSource(lambda: Careless()).make(1, "processes") as batch:
            batch.reset(0)
            draw, pid = batch.step(np.zeros(1, int)).observation[0]
            simulator = psutil.Process(int(pid))
            simulator.parent().kill()
        draws.append(draw)
        if psutil.wait_procs([simulator], 0.2)[1]:
            assert simulator.status() == psutil.STATUS_ZOMBIE
    assert draws[0] == draws[1]


def test_float64_actions_stay_inside_bounds_that_float32_lacks():
    most = np.finfo(float).max
    box = spaces.Box(np.array([0.1, -most]), np.array([0.1, most]), dtype=np.float64)
    assert box.contains(split_actions(box, np.float32([[0.1, 0]]))[0])
    assert idle_action(spaces.Tuple([box]))[0].tolist() == [0.1, 0]


def test_an_environment_made_without_a_render_mode_can_be_filmed():
    source = EnvironmentSource(lambda: gymnasium.make("CartPole-v1"))
    with source.for_viewing("rgb_array") as batch:
        assert batch.envs[0].render_mode == "rgb_array"


def test_a_tf_agents_environment_gets_its_actions_in_its_own_containers():
    Move = collections.namedtuple("Move", "left right")
    spec = types.SimpleNamespace(shape=(), dtype=np.int32, minimum=0, maximum=2)

    class Stock:
        batched, time_step_spec = False, None

        def observation_spec(self):
            return spec

        def action_spec(self):
            return Move(spec, spec)

        def step(self, action):
            return collections.namedtuple("Step", "step_type reward discount observation")(
                1, action.right, 1, 0
            )

    env = EnvironmentSource(Stock, action_masks=False).recipe(0)
    assert env.step((1, 2))[1] == 2


def test_the_timeout_is_for_each_environment_of_a_worker():
    class Slow(probes.Counter):
        def step(self, action):
            time.sleep(0.2)
            return super().step(action)

    with EnvironmentSource(Slow, timeout=2).make(12, "processes", workers=1) as batch:
        batch.reset(0)
        assert batch.step(np.zeros(12, int)).reward.all()


@pytest.mark.parametrize(
    ("space", "value"), [(spaces.Box(0, 255, (2,), np.uint8), [0.5, 1]), (spaces.Discrete(3), 3)]
)
def test_a_first_observation_that_would_be_lost_is_pointed_out(space, value):
    env = broken(observation_space=space, reset=lambda *_, **__: (value, {}))
    with pytest.warns(match="cannot hold"):
        record(env, steps=0)
