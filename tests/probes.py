"""Environments whose right answers can be worked out on paper."""

import contextlib
import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

TORQUE = spaces.Box(-1, 1, (1,))


class ThreeKinds(gymnasium.Env):
    """Five-step episodes of three visible kinds, in turn.

    Kind 0 pays nothing and kind 1 pays 1 a step; both are truncated. Kind 2 pays 1 and terminates.
    """

    observation_space = spaces.Discrete(3)

    def __init__(self, continuous=False):
        self.action_space = TORQUE if continuous else spaces.Discrete(2)
        self.kind = 0

    def reset(self, *, seed=None, options=None):
        self.kind, self.age = (self.kind + 1) % 3, 0
        return self.kind, {}

    def step(self, action):
        self.age += 1
        over = self.age == 5
        return self.kind, float(self.kind > 0), over and self.kind == 2, over and self.kind != 2, {}


class DelayedChoice(gymnasium.Env):
    """Observation 10, 11 or 12 asks for action -1, 0 or 1. The verdict, 13 or 14, pays later."""

    observation_space = spaces.Discrete(5, start=10)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(10, 13))
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.shown > 12:
            return self.shown, 7.0 * (self.shown == 14), True, False, {}
        self.shown = 13 + int(action == self.shown - 11)
        return self.shown, 0.0, False, False, {}


class Masked(gymnasium.Env):
    """Higher actions pay more, but a random half are illegal and raise."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(4)

    def __init__(self, through="info", stuck=False):
        self.through, self.stuck = through, stuck
        if through == "method":
            self.action_masks = lambda: self.mask

    def _next(self):
        self.mask = self.np_random.permutation([0, 0, 1, 1]).astype(np.int8) * (not self.stuck)
        return np.zeros(1, np.float32), {"action_mask": self.mask} if self.through == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._next()

    def step(self, action):
        assert self.mask[action], "illegal"
        self.age += 1
        observation, info = self._next()
        return observation, float(action), self.age == 3, False, info


class Bandit(gymnasium.Env):
    """One step with any spaces. It pays minus the action's distance from `target`."""

    def __init__(self, observation_space, action_space, target=None):
        self.observation_space, self.action_space, self.target = (
            observation_space,
            action_space,
            target,
        )

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = 0.0
        if self.target is not None:
            chosen, best = (spaces.flatten(self.action_space, own) for own in (action, self.target))
            reward = -float(np.abs(chosen - best).sum())
        return self.observation_space.sample(), reward, True, False, {}


class FarFromUnitScale(gymnasium.Env):
    """Pays 1,000 for saying whether a number near 1,000 is above it. The other input is noise."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        offset = (2 * self.side - 1) * self.np_random.uniform(1, 5)
        self.shown = np.array([1000 + offset, 1e-4 * self.np_random.normal()], np.float32)
        return self.shown, {}

    def step(self, action):
        return self.shown, 1000.0 * (action == self.side), True, False, {}


class Recall(gymnasium.Env):
    """Shows a bit, then nothing for two steps, then pays 1 for repeating it."""

    observation_space = spaces.Dict(
        {"cue": spaces.Box(-1, 1, (1,)), "time left": spaces.Discrete(3)}
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.left = int(self.np_random.integers(2)), 2
        return {"cue": np.float32([2 * self.bit - 1]), "time left": 2}, {}

    def step(self, action):
        over, self.left = self.left == 0, max(self.left - 1, 0)
        return (
            {"cue": np.float32([0]), "time left": self.left},
            float(over and action == self.bit),
            over,
            False,
            {},
        )


class BrightCorner(gymnasium.Env):
    """Pays 1 for naming the quarter of a channel-first picture that holds a bright spot."""

    observation_space = spaces.Box(0, 255, (3, 12, 12), np.uint8)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.quarter = int(self.np_random.integers(4))
        row, column = 6 * np.array(divmod(self.quarter, 2)) + self.np_random.integers(4, size=2)
        self.picture = self.np_random.integers(40, size=(3, 12, 12), dtype=np.uint8)
        self.picture[:, row : row + 3, column : column + 3] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.quarter), True, False, {}


class TwoValued(gymnasium.Env):
    """Two steps. The second pays 10 with odds of 3 in 10, and else 0, whatever is done."""

    observation_space = spaces.Discrete(2)

    def __init__(self, continuous=False):
        self.action_space = TORQUE if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return 0, {}

    def step(self, action):
        self.age += 1
        return 1, 10.0 * (self.age == 2 and self.np_random.random() < 0.3), self.age == 2, False, {}


class BitFlipping(gymnasium.Env):
    """Flips one bit a step, and pays -1 until all match a random goal (Andrychowicz et al.)."""

    def __init__(self, bits=6):
        self.action_space, row = spaces.Discrete(bits), spaces.MultiBinary(bits)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict(dict.fromkeys(keys, row))

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)

    def _observation(self):
        return {"observation": self.bits, "achieved_goal": self.bits, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype="i1")
        self.age = 0
        return self._observation(), {}

    def step(self, action):
        self.bits, self.age = self.bits ^ (np.arange(len(self.bits)) == action), self.age + 1
        is_done = bool((self.bits == self.goal).all())
        info = {"is_success": is_done}
        return self._observation(), is_done - 1.0, is_done, self.age == len(self.bits), info


class Reach(gymnasium.Env):
    """A point on a line, which is paid only near its goal."""

    action_space = TORQUE
    observation_space = spaces.Dict(
        dict.fromkeys(
            ["observation", "achieved_goal", "desired_goal"], spaces.Box(-9, 9, (1,), float)
        )
    )

    def compute_reward(self, achieved, desired, info):
        return (abs(achieved - desired) < 0.1).all(-1) - 1.0

    def _observation(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 1))
        return self._observation(), {}

    def step(self, action):
        self.place = self.place + 0.5 * action
        reward = self.compute_reward(self.place, self.goal, {})
        return self._observation(), reward, False, False, {"is_success": reward == 0}


class Counter(gymnasium.Env):
    """Shows [episode, step] and pays `reward`. Episodes last `length` steps, or for ever."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, reward=1.0, reuse=False):
        self.length, self.reward, self.reuse = length, reward, reuse
        self.shown = np.zeros(2)

    def _observation(self):
        return self.shown if self.reuse else self.shown.copy()

    def reset(self, *, seed=None, options=None):
        self.shown[:] = self.shown[0] + 1, 0
        return self._observation(), {}

    def step(self, action):
        self.shown[1] += 1
        over, odd = bool(self.shown[1] == self.length), bool(self.shown[0] % 2)
        return self._observation(), self.reward, over and odd, over and not odd, {}


class Reporting(Counter):
    """Every second episode succeeds. Only last steps have a cost of 7, and resets have -1."""

    def reset(self, **options):
        return super().reset(**options)[0], {"cost": -1, "is_success": True}

    def step(self, action):
        *result, _ = super().step(action)
        is_last = result[2] or result[3]
        return *result, {"cost": 7 if is_last else 0, "is_success": is_last and result[2]}


class ShortOrLong(Counter):
    """Episodes last 1 or 100 steps at even odds."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.length = self.np_random.choice([1, 100])
        return super().reset()


class Faulty(Counter):
    """Environment 1 goes wrong in the named way at its step `at`."""

    def __init__(self, index, fault="raise", at=50):
        super().__init__(length=7)
        self.fault, self.left = fault, at if index == 1 else -1

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left:
            return observation, reward, *rest
        if self.fault == "raise":
            raise RuntimeError("the gearbox broke")
        {
            "exit": lambda: sys.exit(3),
            "die": lambda: os._exit(3),
            "hang": lambda: time.sleep(600),
        }.get(self.fault, int)()
        observation = {"shape": np.zeros(3), "observation": np.array([np.inf, 0])}.get(
            self.fault, observation
        )
        return observation, np.nan if self.fault == "reward" else reward, *rest


class Fatal(DelayedChoice):
    """Ends its process, once for each file that asks it to."""

    def step(self, action):
        with contextlib.suppress(FileNotFoundError):
            Path(os.environ["DIE_ONCE"]).unlink()
            os._exit(9)
        return super().step(action)


def weights(agent):
    """An agent's learned variables as arrays."""
    return {name: variable.numpy() for name, variable in agent.model_variables().items()}


def assert_same(left, right):
    """Two dicts of arrays are equal, bit for bit."""
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_array_equal(left[name], right[name], err_msg=name)


class LateReset(gymnasium.vector.VectorEnv):
    """Members of any probe, which spend the step after an ending on their reset, and pay 99."""

    metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, make, count=4):
        self.inner = gymnasium.vector.SyncVectorEnv([make] * count)
        self.num_envs, self.ended = count, np.zeros(count, bool)
        for name in ("observation_space", "action_space"):
            for whole in (name, f"single_{name}"):
                setattr(self, whole, getattr(self.inner, whole))

    def reset(self, *, seed=None, options=None):
        assert not options, "It cannot reset one member."
        self.ended[:] = False
        return self.inner.reset(seed=seed)

    def step(self, actions):
        observation, reward, terminated, truncated, info = self.inner.step(actions)
        reward, self.ended = np.where(self.ended, 99.0, reward), terminated | truncated
        return observation, reward, terminated, truncated, info
