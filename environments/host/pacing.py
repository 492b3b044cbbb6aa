"""Whether worker processes would step a batch of environments sooner than this one does."""

import time

import numpy as np
from gymnasium import spaces

from ...data.spaces import action_mask, array_dtype, map_space
from ...data.transition import Nest
from ..environment import Environment
from ..wrappers import idle_action

# What workers cost, in seconds: to start, and to wake them and hear back on each step.
_WORKER_START, _WORKER_ROUND_TRIP = 0.5, 100e-6
_PROBE_STEPS, _PROBE_SECONDS = 30, 0.1


def legal_actions(
    space: spaces.Space, observation: Nest, count: int, *, idles: bool = True
) -> Nest:
    """Idle or random actions for a batch of `count`. None if no legal ones can be told."""
    masks = action_mask(observation)
    if masks is None:
        actions = [idle_action(space) if idles else space.sample() for _ in range(count)]
    elif isinstance(space, spaces.Discrete):
        actions = [space.sample((np.ravel(mask) > 0).astype(np.int8)) for mask in masks]
    else:
        return None
    return map_space(lambda leaf, *values: np.array(values, array_dtype(leaf)), space, *actions)


def seconds_per_step(batch: Environment) -> float:
    """Times a few steps of a batch of one. 0 if no legal action can be told."""
    observation, seconds = batch.reset(0), []
    while len(seconds) < _PROBE_STEPS and sum(seconds) < _PROBE_SECONDS:
        if (action := legal_actions(batch.action_space, observation, 1)) is None:
            return 0.0
        start = time.perf_counter()
        observation = batch.step(action).observation
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def workers_pay(waited: float, num_envs: int, workers: int, steps: int) -> bool:
    """For a run of `steps`, which has `waited` so many seconds for each environment's step."""
    saved = waited * num_envs * (1 - 1 / workers) - _WORKER_ROUND_TRIP
    return saved > _WORKER_ROUND_TRIP / 2 and saved * steps / num_envs > 2 * _WORKER_START
