"""The gymnasium wrappers that Lockstep brings."""

import collections
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..data.errors import UsageError
from ..data.spaces import MASK_KEY, leaves


def _add_key(space: spaces.Space, key: str, part: spaces.Space) -> spaces.Dict:
    parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
    return spaces.Dict({**parts, key: part})


def _with_key(env: gymnasium.Env, observation: Any, key: str, value: Any) -> dict[str, Any]:
    is_dict = isinstance(env.observation_space, spaces.Dict)
    return {**(observation if is_dict else {"observation": observation}), key: value}


def _choice_counts(space: spaces.Space) -> list[int] | None:
    """How many options each choice of the action has; None if the action is not all choices."""
    counts = []
    for _, leaf in leaves(space):
        if isinstance(leaf, spaces.Box):
            return None
        if isinstance(leaf, spaces.MultiBinary):
            counts += [2] * int(np.prod(leaf.shape))
        else:
            counts += np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
    return counts


def mask_source(env: gymnasium.Env) -> str | None:
    """Where the environment keeps its mask: "observation", "method", "info" or None."""
    if _choice_counts(env.action_space) is None:
        return None
    if isinstance(env.observation_space, spaces.Dict) and MASK_KEY in env.observation_space.spaces:
        return "observation"
    if env.has_wrapper_attr("action_masks"):
        return "method"
    return "info" if MASK_KEY in env.reset(seed=0)[1] else None


class ActionMask(gymnasium.Wrapper):
    """Puts the mask in the observation's `action_mask`, and checks that it allows something."""

    def __init__(self, env: gymnasium.Env, source: str) -> None:
        super().__init__(env)
        self._source = source
        counts = _choice_counts(env.action_space) or []
        self._size, self._starts = sum(counts), np.cumsum([0, *counts[:-1]])
        if source != "observation":
            self.observation_space = _add_key(
                env.observation_space, MASK_KEY, spaces.MultiBinary(self._size)
            )

    def _masked(self, observation: Any, info: dict, done: bool) -> Any:
        if self._source == "method":
            mask = self.get_wrapper_attr("action_masks")()
        else:
            mask = (observation if self._source == "observation" else info).get(MASK_KEY)
        if mask is None:
            if not done:
                raise UsageError(
                    f"the {self._source} has no {MASK_KEY}, though it had one at the start."
                )
            mask = np.ones(self._size)
        legal = (np.concatenate(mask, axis=None) if isinstance(mask, tuple) else np.ravel(mask)) > 0
        if legal.size != self._size:
            raise UsageError(
                f"{MASK_KEY} has {legal.size} entries, but there are {self._size} actions."
            )
        if not done and not np.logical_or.reduceat(legal, self._starts).all():
            raise UsageError(f"{MASK_KEY} leaves no legal action, yet the episode has not ended.")
        if self._source == "observation":
            return observation
        return _with_key(self.env, observation, MASK_KEY, legal.astype(np.int8))

    def reset(self, **arguments: Any) -> tuple[Any, dict]:  # type: ignore
        observation, info = self.env.reset(**arguments)
        return self._masked(observation, info, False), info

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return (
            self._masked(observation, info, terminated or truncated),
            reward,
            terminated,
            truncated,
            info,
        )


class Latency(gymnasium.Wrapper):
    """Late actions and rare observations (Sandha et al. 2020). A tick is a step of `env`.

    A step lasts `interval` ticks and pays their rewards. Its action takes effect `latency` ticks
    after it was chosen; until then the one before holds. Before an episode's first action arrives,
    a Box is held at the value nearest zero and any other space takes random actions.

    Args:
        env: The environment to slow down.
        latency, interval: The least and most ticks. Each episode draws its own.
        time_in_state: Adds both, as `timing`, to the observation, which becomes a Dict.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        latency: tuple[int, ...] = (0,),
        interval: tuple[int, ...] = (1,),
        time_in_state: bool = False,
    ) -> None:
        super().__init__(env)
        self._least = np.array([min(latency), min(interval)])
        self._most = np.array([max(latency), max(interval)])
        self._time_in_state = time_in_state
        self._timing = self._least
        self._random = np.random.default_rng()
        self._queue: collections.deque = collections.deque()
        if time_in_state:
            self.observation_space = _add_key(
                env.observation_space, "timing", spaces.Box(0, np.inf, (2,))
            )

    def _observation(self, observation: Any) -> Any:
        if not self._time_in_state:
            return observation
        return _with_key(self.env, observation, "timing", self._timing.astype(np.float32))

    def _idle_action(self) -> Any:
        space = self.action_space
        if isinstance(space, spaces.Box):
            return np.clip(np.zeros(space.shape, space.dtype), space.low, space.high)
        return space.sample()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
            self.action_space.seed(seed)
        self._timing = self._random.integers(self._least, self._most, endpoint=True)
        self._queue = collections.deque(self._idle_action() for _ in range(self._timing[0]))
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observation(observation), info

    def step(self, action: Any) -> tuple:
        total, ticks = 0.0, 0
        while True:
            self._queue.append(action)
            observation, reward, terminated, truncated, info = self.env.step(self._queue.popleft())
            total, ticks = total + float(reward), ticks + 1
            if terminated or truncated or ticks == self._timing[1]:
                return self._observation(observation), total, terminated, truncated, info


def atari(env: gymnasium.Env) -> gymnasium.Env:
    """No-op starts, four frames an action, and 84 x 84 grey pixels (Machado et al. 2018)."""
    if env.spec and env.spec.kwargs.get("frameskip") != 1:
        raise UsageError(
            """The atari wrapper skips frames itself. Add --env_kwargs='{"frameskip": 1}'."""
        )
    return gymnasium.wrappers.AtariPreprocessing(env)


WRAPPERS: dict[str, Callable[[gymnasium.Env], gymnasium.Env]] = {"atari": atari}
"""The names that `--wrapper` takes besides `module:callable`."""
