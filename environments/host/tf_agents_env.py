"""A TF-Agents environment as a gymnasium one. This needs no import of TF-Agents."""

import contextlib
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...data.boxes import Utf8
from ...data.errors import UsageError
from ...data.spaces import map_space
from ...data.transition import Nest

_LAST = 2


def is_tf_agents(env: object) -> bool:
    """Whether this is a `PyEnvironment` or a `TFEnvironment`."""
    return hasattr(env, "time_step_spec") and not isinstance(env, type)


def members(env: Any) -> list[Any]:
    """The single environments inside a `TFPyEnvironment` or `BatchedPyEnvironment`, or `[env]`."""
    env = getattr(env, "pyenv", env)
    return list(env.envs) if env.batched and hasattr(env, "envs") else [env]


def spec_to_space(spec: Nest) -> spaces.Space:
    """The gymnasium space for a nest of TF-Agents specs."""
    if isinstance(spec, Mapping):
        return spaces.Dict({key: spec_to_space(part) for key, part in spec.items()})
    if isinstance(spec, tuple | list):
        return spaces.Tuple(spec_to_space(part) for part in spec)
    dtype, shape = np.dtype(getattr(spec.dtype, "as_numpy_dtype", spec.dtype)), tuple(spec.shape)
    if dtype.kind in "OSU" and not shape:
        return Utf8()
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


def _action_space(spec: Nest) -> spaces.Space:
    """Integers between bounds are choices."""
    space = spec_to_space(spec)
    if isinstance(space, spaces.Box) and space.dtype.kind == "i":
        counts = space.high.astype(float) - space.low + 1
        if counts.max() <= np.iinfo(space.dtype).max:
            return spaces.MultiDiscrete(counts, space.dtype, start=space.low)
    return space


def _like(spec: Nest, value: Nest) -> Nest:
    """Dicts and tuples as the kinds of container that the specs are in, such as named tuples."""
    if isinstance(spec, Mapping):
        return {key: _like(part, value[key]) for key, part in spec.items()}
    if not isinstance(spec, tuple | list):
        return value
    return getattr(spec, "_make", type(spec))(map(_like, spec, value, strict=True))


class TfAgentsEnv(gymnasium.Env):
    """A last step with a discount of 0 terminated. With any other, it was truncated.

    It closes the environment if it `owns` it.
    """

    render_mode = "rgb_array"

    def __init__(self, env: Any, owns: bool = False) -> None:
        self.tf_agents_env, self._owns, self._batched = env, owns, env.batched
        if self._batched and env.batch_size != 1:
            raise UsageError(
                f"{type(env).__name__} is a batch whose members cannot be reset apart. "
                "Pass a function that makes one environment."
            )
        self._action_spec = env.action_spec()
        self.observation_space = spec_to_space(env.observation_spec())
        self.action_space = _action_space(self._action_spec)

    def _observation(self, time_step: Any) -> Nest:
        if not self._batched:
            return time_step.observation
        return map_space(
            lambda _, value: np.asarray(value)[0], self.observation_space, time_step.observation
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Nest, dict]:
        if seed is not None:
            with contextlib.suppress(NotImplementedError, AttributeError):
                self.tf_agents_env.seed(seed)
        return self._observation(self.tf_agents_env.reset()), {}

    def step(self, action: Nest) -> tuple[Nest, float, bool, bool, dict]:
        axes = (None, ...) if self._batched else ...
        action = map_space(
            lambda leaf, value: np.asarray(value, leaf.dtype)[axes], self.action_space, action
        )
        time_step = self.tf_agents_env.step(_like(self._action_spec, action))
        fields = (time_step.step_type, time_step.reward, time_step.discount)
        step_type, reward, discount = (np.asarray(field).item() for field in fields)
        last = step_type == _LAST
        return (
            self._observation(time_step),
            reward,
            last and discount == 0,
            last and discount != 0,
            {},
        )

    def render(self) -> np.ndarray | None:
        try:
            frame = self.tf_agents_env.render()
        except NotImplementedError:
            return None
        return frame[0] if np.ndim(frame) == 4 else frame

    def close(self) -> None:
        if self._owns and hasattr(self.tf_agents_env, "close"):
            self.tf_agents_env.close()
