"""When a vector environment resets its members, and whether we can do that for it."""

import dataclasses

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ....data.errors import UsageError
from ...objects.description import describe, differences
from ...wrappers import layers
from ..masks import VectorActionMask
from ..text import with_utf8
from .envpool import Pool

_STATELESS_MODULES = "gymnasium.wrappers.vector.vectorize_"


def reset_mode(envs: VectorEnv) -> AutoresetMode:
    """How it resets an environment that has ended."""
    # Vector environments of one class can share a `metadata`, so their own attribute comes first.
    declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))


def _is_atari(envs: VectorEnv) -> bool:
    return any(kind.__name__ == "AtariVectorEnv" for kind in type(envs).__mro__)


def _is_stateless(wrapper: VectorEnv) -> bool:
    """Any other wrapper may forget every member's episode when one member is reset."""
    kind = type(wrapper)
    return kind is VectorActionMask or kind.__module__.startswith(_STATELESS_MODULES)


def _resets_members(envs: VectorEnv) -> bool:
    """Whether some of its environments can start anew while the others wait."""
    *wrappers, inner = layers(envs)
    if envs.num_envs > 1 and not all(map(_is_stateless, wrappers)):
        return False
    return _is_atari(inner) or isinstance(inner, SyncVectorEnv | AsyncVectorEnv)


def resets_late(envs: VectorEnv) -> bool:
    """Whether an environment that has ended must spend its next step on resetting."""
    return reset_mode(envs) == AutoresetMode.NEXT_STEP and not _resets_members(envs)


def check_autoreset(name: str, envs: VectorEnv) -> None:
    """Refuses one whose resets cannot be foreseen, since a wrong guess would go unnoticed."""
    inner = envs.unwrapped
    is_async = isinstance(inner, AsyncVectorEnv)
    is_shared = is_async and inner.shared_memory
    resets_twice = is_async and not is_shared and reset_mode(envs) == AutoresetMode.NEXT_STEP
    if (is_shared or resets_twice) and with_utf8(
        space := inner.single_observation_space
    ) is not space:
        raise UsageError(
            f"{name} has text in its observations, which gymnasium's shared memory never updates. "
            'Make it with shared_memory=False and autoreset_mode="SameStep", or pass a function '
            "that makes one environment."
        )
    if resets_twice:
        raise UsageError(
            f"{name} has no shared memory, so its workers would reset twice. "
            "Make it with shared_memory=True, or pass a function that makes one environment."
        )
    if getattr(inner, "batch_size", envs.num_envs) != envs.num_envs and _is_atari(inner):
        raise UsageError(f"{name} is asynchronous. Make it without batch_size.")
    is_declared = "autoreset_mode" in envs.metadata or hasattr(inner, "autoreset_mode")
    if not is_declared and not _resets_members(envs):
        raise UsageError(
            f"{name} does not say when it resets an environment that has ended. "
            'Set its metadata["autoreset_mode"] to a gymnasium.vector.AutoresetMode.'
        )


def single_spec(envs: VectorEnv) -> EnvSpec | None:
    """For gymnasium's natively vectorised CartPole, which resets late: its single environment.

    None if it was edited, since that would be lost.
    """
    is_native = type(envs).__module__.startswith("gymnasium.envs.")
    if not (is_native and resets_late(envs) and envs.spec):
        return None
    edits = differences(describe(envs), describe(gymnasium.make_vec(envs.spec)))
    if any(not key.endswith((".steps", ".prev_done")) for key in edits):
        return None
    vector_only = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers")
    kwargs = {key: value for key, value in envs.spec.kwargs.items() if key not in vector_only}
    limit = kwargs.pop("max_episode_steps", envs.spec.max_episode_steps)
    return dataclasses.replace(envs.spec, kwargs=kwargs, max_episode_steps=limit)


def step_limit(name: str, envs: VectorEnv, wanted: int | None) -> int | None:
    """The limit of its batch. Refuses a `wanted` one that the batch could not keep."""
    if isinstance(envs, Pool):  # It was made with that limit.
        return envs.max_episode_steps
    if not wanted:
        return None
    remedy = "Give it the limit as you make it, or pass a function that makes one environment."
    if not (_resets_members(envs) or reset_mode(envs) == AutoresetMode.DISABLED):
        raise UsageError(f"{name} cannot reset one member alone, as a step limit needs. {remedy}")
    inner = envs.unwrapped
    specs = inner.get_attr("spec") if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) else ()
    own = min((spec.max_episode_steps or wanted for spec in specs if spec), default=wanted)
    if own < wanted:
        raise UsageError(f"{name} ends episodes after {own} steps, before {wanted}. {remedy}")
    return wanted
