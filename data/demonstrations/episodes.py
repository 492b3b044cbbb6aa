"""Recorded episodes, split for training and validation, and checked against an environment."""

import contextlib
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ..boxes import Codes
from ..errors import UsageError
from ..files.arrays import Stored, is_array, load_array, reading
from ..problems import Problems
from ..spaces import MASK_KEY, array_dtype, field_name, leaves, map_space
from ..transition import Nest, Transition

MAX_EPISODES = 1_000_000
MAX_EPISODE_NUMBERS = 2**30
"""In one field of one episode, which is read whole."""

FLAG = spaces.Discrete(2)
_ACTION_SLACK = 0.01


class LazyEpisodes(Sequence[Transition]):
    """`count` episodes, each made by `load(index)` whenever it is asked for."""

    def __init__(self, count: int, load: Callable[[int], Transition]) -> None:
        self._indices, self._load = range(count), load

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> Transition:  # type: ignore[override]
        return self._load(self._indices[index])

    def __iter__(self) -> Iterator[Transition]:
        # The inherited one would take an IndexError in `load` for the last episode.
        return map(self._load, self._indices)


@dataclasses.dataclass(frozen=True)
class Demonstrations:
    """Episodes, each a `Transition` of arrays [time, ...] in the environment's spaces.

    An episode's `extras` may mark, as booleans [time], the steps whose next observation is known.

    Attributes:
        name: Names the demonstrations in messages.
        train: The episodes to learn from.
        validation: The held-out episodes. Pass `train` itself to hold none out.
    """

    name: str
    train: Sequence[Transition]
    validation: Sequence[Transition]


def split_episodes(
    name: str, parts: Sequence[Sequence[Transition]], share: float
) -> Demonstrations:
    """Holds out a `share` of all the parts' episodes, the same ones in every run.

    Both sides get at least one. With a single episode, or a share of 0, they are the same.
    """
    places = [(part, index) for part in parts for index in range(len(part))]
    order = np.random.default_rng(0).permutation(len(places))
    held = max(1, min(round(share * len(order)), len(order) - 1)) if share else len(order)

    def choose(chosen: np.ndarray) -> LazyEpisodes:
        def load(index: int) -> Transition:
            part, place = places[chosen[index]]
            return part[place]

        return LazyEpisodes(len(chosen), load)

    validation = choose(order[:held])
    return Demonstrations(name, choose(order[held:]) or validation, validation)


def check_episodes(parts: Sequence[Sequence[Transition]]) -> None:
    """Reads every episode, and refuses all the bad ones in one message."""
    with Problems("episodes") as problems:
        for number, part in enumerate(parts, 1):
            for index in range(len(part)):
                with problems.noting(f"{index} of set {number}" if len(parts) > 1 else index):
                    _ = part[index]


def _limits(leaf: spaces.Space, is_action: bool) -> tuple[ArrayLike, ArrayLike]:
    if isinstance(leaf, spaces.MultiBinary):
        return 0, 1
    if isinstance(leaf, spaces.Discrete):
        return leaf.start, leaf.start + leaf.n - 1
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start, leaf.start + leaf.nvec - 1
    assert isinstance(leaf, spaces.Box)
    if array_dtype(leaf).kind != "f":
        return leaf.low, leaf.high
    if not is_action:  # Environments often step over the bounds that they declare.
        return -np.finfo(np.float32).max, np.finfo(np.float32).max
    low, high = leaf.low.astype(float), leaf.high.astype(float)
    slack = _ACTION_SLACK * np.where(high - low < 1e30, high - low, 1)
    return low - slack, high + slack


def _fit_leaf(
    where: str, path: tuple, leaf: Any, stored: Stored | None, rows: int, is_action: bool
) -> np.ndarray:
    if not is_array(stored):
        remedy = (
            " To learn without masks, pass --noaction_masks." if where.endswith(MASK_KEY) else ""
        )
        raise UsageError(
            f"{where} is missing, or is not an array. The environment has {leaf}.{remedy}"
        )
    if [size for size in stored.shape[1:] if size != 1] != [n for n in leaf.shape if n != 1]:
        raise UsageError(
            f"{where} has shape {tuple(stored.shape[1:])} at each step, but the environment's "
            f"{leaf} needs {leaf.shape}."
        )
    if stored.shape[0] != rows:
        found = stored.shape[0]
        raise UsageError(
            f"{where} has {found:,} rows where {rows:,} are needed. Is the file cut short?"
            if found < rows
            else f"{where} has more rows than the {rows:,} that the other fields call for."
        )
    with reading(where):
        values = load_array(where, stored, MAX_EPISODE_NUMBERS).reshape(rows, *leaf.shape)
    low, high = _limits(leaf, is_action)
    fits = np.isfinite(values) & (values >= low) & (values <= high)
    if values.dtype.kind == "f" and array_dtype(leaf).kind != "f":
        fits &= values == np.round(values)
    if not fits.all():
        place = tuple(np.argwhere(~fits)[0])
        value = values[place]
        if isinstance(leaf, Codes):
            raise UsageError(leaf.refusal(where, path, value))
        reason = f"outside the environment's {leaf}" if math.isfinite(value) else "not finite"
        shown = "NaN" if math.isnan(value) else value
        raise UsageError(f"{where} holds {shown} at step {place[0]}, which is {reason}.")
    return values.astype(array_dtype(leaf), copy=False)


def fit_field(
    where: str,
    field: str,
    space: spaces.Space,
    find: Callable[[tuple], Stored | None],
    rows: int,
    *,
    is_action: bool = False,
) -> Nest:
    """One field of an episode as arrays [rows, ...] of the space's shapes and types.

    Args:
        where: The file and the episode, for errors.
        find: Gives the stored array for a leaf's path of keys, or None.
    """
    fitted = (
        _fit_leaf(f"{where}: {field_name(field, path)}", path, leaf, find(path), rows, is_action)
        for path, leaf in leaves(space)
    )
    return map_space(lambda _: next(fitted), space)


def fit_episode(
    where: str,
    episode: Transition,
    observation_space: spaces.Space,
    action_space: spaces.Space,
    *,
    with_next: bool,
) -> Transition:
    """An episode that code made, checked and converted as one from a file is."""
    if not isinstance(episode, Transition) or np.ndim(episode.reward) != 1:
        raise UsageError(f"{where} must be a Transition, with a reward for each step.")

    def fit(field: str, space: spaces.Space) -> Nest:
        def find(path: tuple) -> np.ndarray | None:
            with contextlib.suppress(LookupError, TypeError, ValueError):
                return np.asarray(functools.reduce(operator.getitem, path, getattr(episode, field)))

        rows = len(episode.reward)
        return fit_field(where, field, space, find, rows, is_action=field == "action")

    wanted = {"observation": observation_space, "action": action_space}
    wanted |= {"next_observation": observation_space} if with_next else {}
    flags = ["terminated", "extras"] if len(episode.extras) else ["terminated"]
    return episode._replace(
        **{field: fit(field, space) for field, space in wanted.items()},
        **{field: fit(field, FLAG) > 0 for field in flags},
    )
