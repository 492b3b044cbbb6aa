"""A TF-Agents environment as a gymnasium one. This needs no import of TF-Agents."""

import contextlib
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..data.errors import UsageError
from ..data.spaces import map_space

_LAST = 2


def is_tf_agents(env: object) -> bool:
    """Whether this is a `PyEnvironment` or a `TFEnvironment`."""
    return hasattr(env, "time_step_spec") and not isinstance(env, type)


def members(env: Any) -> list[Any]:
    """The single environments inside a `TFPyEnvironment` or `BatchedPyEnvironment`, or `[env]`."""
    env = getattr(env, "pyenv", env)
    return list(env.envs) if env.batched and hasattr(env, "envs") else [env]


def spec_to_space(spec: Any) -> spaces.Space:
    """The gymnasium space for a nest of TF-Agents specs."""
    if isinstance(spec, Mapping):
        return spaces.Dict({key: spec_to_space(part) for key, part in spec.items()})
    if isinstance(spec, tuple | list):
        return spaces.Tuple(spec_to_space(part) for part in spec)
    dtype, shape = np.dtype(getattr(spec.dtype, "as_numpy_dtype", spec.dtype)), tuple(spec.shape)
    if dtype.kind == "b":
        return spaces.Box(0, 1, shape, np.bool_)  # type: ignore
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low, high = (
        np.broadcast_to(getattr(spec, side, default), shape).astype(dtype)
        for side, default in (("minimum", limits.min), ("maximum", limits.max))
    )
    if dtype.kind == "i" and not shape and high < limits.max:
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype)
    return spaces.Box(low, high, shape, dtype)


class TfAgentsEnv(gymnasium.Env):
    """A last step with a discount of 0 terminated. With any other, it was truncated."""

    def __init__(self, env: Any) -> None:
        if env.batched and env.batch_size != 1:
            raise UsageError(
                f"{type(env).__name__} is a batch whose members cannot be reset apart. "
                "Pass a function that makes one environment."
            )
        self._env = env
        self.observation_space = spec_to_space(env.observation_spec())
        self.action_space = spec_to_space(env.action_spec())
        if isinstance(self.action_space, spaces.Box) and self.action_space.dtype.kind == "i":
            box = self.action_space
            self.action_space = spaces.MultiDiscrete(
                box.high - box.low + 1, box.dtype, start=box.low
            )

    def _observation(self, time_step: Any) -> Any:
        return map_space(
            lambda leaf, value: np.reshape(value, leaf.shape) if self._env.batched else value,
            self.observation_space,
            time_step.observation,
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            with contextlib.suppress(NotImplementedError, AttributeError):
                self._env.seed(seed)
        return self._observation(self._env.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        axes = (None, ...) if self._env.batched else ...
        action = map_space(
            lambda leaf, value: np.asarray(value, leaf.dtype)[axes], self.action_space, action
        )
        time_step = self._env.step(action)
        step_type, reward, discount = (np.asarray(field).item() for field in time_step[:3])
        last = step_type == _LAST
        return (
            self._observation(time_step),
            reward,
            last and discount == 0,
            last and discount != 0,
            {},
        )

    def render(self) -> Any:
        return self._env.render()
