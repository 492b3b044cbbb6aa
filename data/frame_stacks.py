"""Frame stacks: every leaf of an observation, except the action mask, gains an axis of frames."""

from collections.abc import Callable, Mapping

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from .boxes import MARKED
from .spaces import MASK_KEY, leaves
from .transition import Nest


def except_mask(function: Callable[..., Nest], observation: Nest, *others: Nest) -> Nest:
    """`function(observation, *others)` with the action mask, if any, passed around it."""
    if not (isinstance(observation, Mapping) and MASK_KEY in observation):
        return function(observation, *others)
    rest = [without_mask(nest) for nest in (observation, *others)]
    return {**function(*rest), MASK_KEY: observation[MASK_KEY]}


def without_mask(observation: Nest) -> Nest:
    """The observation less its action mask."""
    if not isinstance(observation, Mapping):
        return observation
    return {key: value for key, value in observation.items() if key != MASK_KEY}


def stacked_space(space: spaces.Space, frames: int) -> spaces.Space:
    """The space of `frames` observations, oldest first."""
    if isinstance(space, spaces.Dict):
        parts = {
            key: stacked_space(part, frames) for key, part in without_mask(space.spaces).items()
        }
        return spaces.Dict({**space.spaces, **parts})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(stacked_space(part, frames) for part in space.spaces)
    ((_, leaf),) = leaves(space)
    if isinstance(leaf, spaces.MultiBinary):
        return spaces.MultiBinary([frames, *leaf.shape])
    if isinstance(leaf, spaces.MultiDiscrete):
        counts, starts = (np.stack([values] * frames) for values in (leaf.nvec, leaf.start))
        return spaces.MultiDiscrete(counts, leaf.dtype, start=starts)
    if isinstance(leaf, MARKED):
        low, high = (np.stack([side] * frames) for side in (leaf.low, leaf.high))
        return type(leaf)(low, high, dtype=leaf.dtype)
    return batch_space(leaf, frames)
