"""What a batch changes in its environments for a while: the step limit, and whose rewards count."""

from collections.abc import Iterator

from gymnasium import Env, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from ..wrappers import StepLimit, layers
from .vectors.envpool import Pool

# They exist to help learning. Any other wrapper of rewards may be what defines the task.
_REWARD_SCALERS = (
    *(wrappers.NormalizeReward, wrappers.ClipReward),
    *(wrappers.vector.NormalizeReward, wrappers.vector.ClipReward),
)
_OBSERVATION_SCALERS = (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation)


def _every_layer(env: Env | VectorEnv) -> Iterator[object]:
    for layer in layers(env):
        yield layer
        for member in layer.envs if isinstance(layer, SyncVectorEnv) else ():
            yield from layers(member)


def set_step_limit(env: Env | VectorEnv, limit: int | None) -> None:
    """None brings back the environment's own."""
    for layer in layers(env):
        if isinstance(layer, StepLimit):
            layer.limit = limit


def show_own_rewards(env: Env | VectorEnv, shown: bool) -> None:
    """While `shown`, steps pass by the wrappers that normalise or clip rewards."""
    for layer in _every_layer(env):
        if isinstance(layer, Pool):
            layer.shows_own_scores = shown
        if isinstance(layer, _REWARD_SCALERS):
            vars(layer).pop("step", None)
            if shown:
                vars(layer)["step"] = lambda action, inner=layer.env: inner.step(action)


def _workers_have(env: Env | VectorEnv, attribute: str) -> bool:
    inner = env.unwrapped
    return isinstance(inner, AsyncVectorEnv) and any(inner.call("has_wrapper_attr", attribute))


def hides_own_rewards(env: Env | VectorEnv) -> bool:
    """Whether rewards are normalised in another process, where `show_own_rewards` cannot reach."""
    return _workers_have(env, "return_rms")


def normalizes_observations(env: Env | VectorEnv) -> bool:
    """Whether it keeps statistics of its own, which no evaluation or export would have."""
    return _workers_have(env, "obs_rms") or any(
        isinstance(layer, _OBSERVATION_SCALERS) and layer.update_running_mean
        for layer in _every_layer(env)
    )
