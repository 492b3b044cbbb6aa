"""gymnasium spaces as nests of arrays, and as JSON."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

import numpy as np
from gymnasium import spaces

from .boxes import MARKED, Utf8, is_text
from .errors import UsageError
from .permutations import Permutation
from .transition import Nest

MASK_KEY = "action_mask"
ACHIEVED_KEY, DESIRED_KEY = "achieved_goal", "desired_goal"
"""The key of a Dict observation that says which actions are legal."""

Leaf = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
"""A space whose values are arrays of one shape."""

MAX_DEPTH = 16
MAX_SAVED_VALUES = 2**27


def map_space(function: Callable[..., object], space: spaces.Space, *nests: Nest) -> Nest:
    """Calls `function(leaf_space, *leaf_values)` for each leaf, keeping dicts and tuples."""
    if isinstance(space, spaces.Dict):
        return {
            key: map_space(function, space[key], *(nest[key] for nest in nests))
            for key in sorted(space.spaces)
        }
    if isinstance(space, spaces.Tuple):
        return tuple(
            map_space(function, part, *(nest[index] for nest in nests))
            for index, part in enumerate(space.spaces)
        )
    return function(space, *nests)


def replace_leaves(
    function: Callable[..., spaces.Space], space: spaces.Space, path: tuple = ()
) -> spaces.Space:
    """A space of the same dicts and tuples, with `function(path, leaf)` in place of each leaf."""
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces)
        return spaces.Dict(
            {key: replace_leaves(function, space[key], (*path, key)) for key in keys}
        )
    if isinstance(space, spaces.Tuple):
        parts = enumerate(space.spaces)
        return spaces.Tuple(replace_leaves(function, part, (*path, index)) for index, part in parts)
    return function(path, space)


def leaves(space: spaces.Space, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Each leaf space with its path of keys and indices, in the order of `tf.nest.flatten`.

    A space of strings gives `Utf8`, which is how a batch holds it.
    """
    if len(path) > MAX_DEPTH:
        raise UsageError(f"The space is nested deeper than the limit of {MAX_DEPTH} levels.")
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces):
            yield from leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    elif isinstance(space, Leaf):
        yield path, space
    elif is_text(space):
        yield path, Utf8()
    else:
        raise UsageError(
            f"The space {space} has no fixed shape. Wrap the environment so that it uses Box, "
            "Discrete, MultiDiscrete, MultiBinary or Text, or a Tuple or Dict of those."
        )


def field_name(root: str, path: tuple) -> str:
    """A leaf's name in messages, such as `observation/camera`."""
    return "/".join(map(str, (root, *path)))


def array_dtype(leaf: spaces.Space) -> np.dtype:
    """The type in which a leaf is batched: its own, except that all floats are float32."""
    dtype = np.dtype(leaf.dtype)
    return np.dtype(np.float32) if dtype.kind == "f" else dtype


def zeros(space: spaces.Space, *batch_shape: int) -> Nest:
    """Zeroed arrays for a batch of the space's values."""
    return map_space(lambda leaf: np.zeros((*batch_shape, *leaf.shape), array_dtype(leaf)), space)


def has_goals(space: spaces.Space) -> bool:
    """Whether it is a goal environment's observation space."""
    return isinstance(space, spaces.Dict) and {ACHIEVED_KEY, DESIRED_KEY} <= space.spaces.keys()


def action_mask(observation: Nest) -> Nest:
    """The observation's mask of legal actions, or None."""
    return observation.get(MASK_KEY) if isinstance(observation, Mapping) else None


def only_mask(observation: Nest) -> dict[str, Nest]:
    """The observation with nothing left but its mask, if it has one."""
    return {} if action_mask(observation) is None else {MASK_KEY: action_mask(observation)}


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    """A description that `space_from_json` reads. Bounds are strings where JSON has no number."""
    if isinstance(space, spaces.Dict):
        return {"Dict": {key: space_to_json(space[key]) for key in sorted(space.spaces)}}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [space_to_json(part) for part in space.spaces]}
    if isinstance(space, Permutation):
        return {"Permutation": {"size": space.size}}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Discrete):
        return {"Discrete": {"n": int(space.n), "start": int(space.start), "dtype": dtype}}
    if isinstance(space, spaces.MultiDiscrete):
        nvec, start = space.nvec.tolist(), space.start.tolist()
        return {"MultiDiscrete": {"nvec": nvec, "start": start, "dtype": dtype}}
    if isinstance(space, spaces.MultiBinary):
        return {"MultiBinary": {"n": list(space.shape)}}
    assert isinstance(space, spaces.Box)

    def bound(values: np.ndarray) -> object:
        values = np.asarray(values.flat[0]) if (values == values.flat[0]).all() else values
        return np.where(np.isinf(values), values.astype(str), values.astype(object)).tolist()

    box = {"low": bound(space.low), "high": bound(space.high)}
    kind = type(space).__name__ if type(space) in MARKED else "Box"
    return {kind: box | {"shape": list(space.shape), "dtype": dtype}}


def space_from_json(description: Mapping[str, Any]) -> spaces.Space:
    """The inverse of `space_to_json`."""
    ((kind, value),) = description.items()
    if kind == "Dict":
        return spaces.Dict({key: space_from_json(part) for key, part in value.items()})
    if kind == "Tuple":
        return spaces.Tuple(space_from_json(part) for part in value)
    sides = np.ravel(value.get("shape", value.get("size", value.get("n", ())))).tolist()
    if math.prod(map(int, sides)) > MAX_SAVED_VALUES:
        raise ValueError(f"a {kind} has more than the limit of {MAX_SAVED_VALUES:,} values")
    boxes = {box.__name__: box for box in (spaces.Box, *MARKED)}
    if kind in boxes:
        low, high = (
            np.broadcast_to(np.array(value[side], object).astype(value["dtype"]), value["shape"])
            for side in ("low", "high")
        )
        return boxes[kind](low.copy(), high.copy(), dtype=value["dtype"])
    return {leaf.__name__: leaf for leaf in (*get_args(Leaf), Permutation)}[kind](**value)
