"""Telling from a little play whether whole numbers are codes, token ids or the bytes of a text.

Spaces cannot say: MiniGrid declares its grid of small codes as a picture from 0 to 255.
"""

import contextlib
import copy
import functools
import itertools
import math
import operator
import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping

import numpy as np
from gymnasium import spaces

from ...data.boxes import MARKED, Codes, Tokens, Utf8, is_text
from ...data.errors import UsageError
from ...data.seeds import seeded_globals
from ...data.spaces import MASK_KEY, field_name, leaves, map_space, replace_leaves
from ...data.transition import Nest
from ...environments.environment import Environment
from ...environments.host.pacing import legal_actions
from ...networks.encoders import MAX_CODES, leaf_name, wanted_kind
from ...networks.leaf_encoders import code_count, grid_axes

Episodes = Callable[[], Iterator[np.ndarray]]
"""Gives the first values [time, ...] of one leaf in each episode, which is played when needed."""

_EPISODES, _STEPS, _SECONDS = 16, 16, 5.0
_MAX_CELLS, _SPARE_CODES, _MAX_RECORDS = 1600, 4, 4
_LARGE_VOCABULARY = 100
_TEXT_KEY = re.compile(
    r"(^|_)(tokens?|(token|input|word)_ids|words|text|sentence|language|mission|instruction|"
    r"command|query|question|prompt|caption)s?(_ids)?$",
    re.IGNORECASE,
)
_PADDED_TEXT = re.compile(rb"[\t\n\r -\xff]*\0*")


def _play(make_batch: Callable[[], Environment]) -> Generator[list[Nest]]:
    """The first observations of some episodes of a new batch's first environment."""
    with seeded_globals(0), make_batch() as batch:
        space, actions = batch.observation_space, copy.deepcopy(batch.action_space)
        actions.seed(0)
        deadline = time.monotonic() + _SECONDS
        for seed in range(_EPISODES):
            observation, episode = batch.reset(seed), []
            while observation is not None and len(episode) < _STEPS:
                episode.append(map_space(lambda _, rows: rows[0].copy(), space, observation))
                action = legal_actions(actions, observation, batch.num_envs)
                if action is None or time.monotonic() > deadline:
                    break
                step = batch.step(action)
                observation = None if step.done[0] else step.observation
            yield episode
            if time.monotonic() > deadline:
                return


def _as_codes(leaf: spaces.Box, episodes: Episodes) -> Codes | None:
    """With room for the codes that have not shown yet."""
    if any(steps.min() < 0 or steps.max() >= MAX_CODES for steps in episodes()):
        return None
    are_few = max(map(np.max, episodes())) + _SPARE_CODES < MAX_CODES // 2
    return Codes(0, (MAX_CODES // 2 if are_few else MAX_CODES) - 1, leaf.shape, leaf.dtype)


def _are_codes(episodes: Episodes) -> bool:
    """A blank picture is none, nor is a map of counts, whose maximum goes on rising."""
    values = np.concatenate(list(episodes()))
    records = np.maximum.accumulate(values.reshape(len(values), -1).max(1))
    return values.min() < values.max() and len(set(records.tolist())) <= _MAX_RECORDS


def _are_tokens(leaf: spaces.Box, episodes: Episodes) -> bool:
    """Rows that hold for an episode, and are padded, or reuse a few ids of a large vocabulary."""
    if any((steps != steps[0]).any() for steps in episodes()):
        return False
    rows = np.array([steps[0] for steps in episodes()])
    is_padding, distinct = rows == rows[0, -1], len(np.unique(rows))
    ends_in_padding = (np.diff(is_padding.astype(int)) >= 0).all() and is_padding[:, -2:].all()
    are_reused = code_count(leaf) >= _LARGE_VOCABULARY and 3 * distinct <= rows.size
    return (rows != rows[0]).any() and ((ends_in_padding and distinct > 3) or are_reused)


def _whole_numbers(leaf: spaces.Space) -> spaces.Box | None:
    """The leaf as a Box, if all its entries have the same range."""
    if isinstance(leaf, spaces.MultiDiscrete):
        leaf = spaces.Box(leaf.start, leaf.start + leaf.nvec - 1, dtype=leaf.dtype)
    if not isinstance(leaf, spaces.Box) or leaf.dtype.kind not in "iu":
        return None
    return leaf if np.ptp(leaf.low) == np.ptp(leaf.high) == 0 else None


def _recognise(path: tuple, leaf: spaces.Space, episodes: Episodes) -> spaces.Space:
    """The marked leaf that it turns out to be, or else itself."""
    box = _whole_numbers(leaf)
    if box is None or code_count(box) <= 2 or path[-1:] == (MASK_KEY,):
        return leaf
    if len(box.shape) == 1 and box.shape[0] > 2:
        is_named = bool(path and _TEXT_KEY.search(str(path[-1])))
        is_bytes = is_named and box.dtype == np.uint8
        if is_bytes and all(_PADDED_TEXT.fullmatch(steps[0].tobytes()) for steps in episodes()):
            return Utf8()
        if is_named or (code_count(box) > MAX_CODES // 2 and _are_tokens(box, episodes)):
            return Tokens(box.low, box.high, dtype=box.dtype)
    elif len(box.shape) in (2, 3) and box is leaf and code_count(box) > MAX_CODES:
        cells = math.prod(box.shape[axis] for axis in grid_axes(box.shape))
        if cells <= _MAX_CELLS and (codes := _as_codes(box, episodes)) and _are_codes(episodes):
            return codes
    return leaf


def _as_asked(path: tuple, leaf: spaces.Space, kind: str, episodes: Episodes) -> spaces.Space:
    name, box = field_name("observation", path), _whole_numbers(leaf)
    if kind == "text" and not (box and box.dtype == np.uint8 and len(box.shape) == 1):
        raise UsageError(f"The text encoder needs a string or its bytes, but {name} is {leaf}.")
    if kind == "codes":
        if codes := box and _as_codes(box, episodes):
            return codes
        raise UsageError(
            f"The codes encoder needs whole numbers from 0 to {MAX_CODES - 1}, which {name} does "
            "not hold. Try --encoder=one_hot."
        )
    return Utf8() if kind == "text" else leaf


def survey(
    space: spaces.Space,
    make_batch: Callable[[], Environment],
    wanted: Mapping[str, str],
    *,
    guesses: bool = True,
) -> spaces.Space:
    """The space with its text, token ids and codes marked. It plays only if that could tell.

    Args:
        wanted: The user's encoders. See `ObservationEncoder`.
        guesses: Whether to examine the leaves for which they name none.
    """
    playing = _play(make_batch)
    (played,) = itertools.tee(playing, 1)

    def mark(path: tuple, leaf: spaces.Space) -> spaces.Space:
        def episodes() -> Iterator[np.ndarray]:
            for steps in itertools.tee(played, 1)[0]:
                yield np.array([functools.reduce(operator.getitem, path, step) for step in steps])

        if is_text(leaf):
            return leaf
        if kind := wanted_kind(wanted, leaf_name(path), leaf):
            return _as_asked(path, leaf, kind, episodes)
        return _recognise(path, leaf, episodes) if guesses else leaf

    with contextlib.closing(playing):
        return _replaced(space, mark)


def as_trained(space: spaces.Space, trained: spaces.Space) -> spaces.Space:
    """The space with the marks of a stored run, on the leaves that they fit."""
    marked = {path: leaf for path, leaf in leaves(trained) if isinstance(leaf, MARKED)}

    def mark(path: tuple, leaf: spaces.Space) -> spaces.Space:
        if (old := marked.get(path)) is None:
            return leaf
        if is_text(old):
            return old if leaf.dtype == np.uint8 and len(leaf.shape or ()) == 1 else leaf
        return old if (old.shape, old.dtype) == (leaf.shape, leaf.dtype) else leaf

    return _replaced(space, mark)


def with_text_as(space: spaces.Space, text: Callable[[], spaces.Space]) -> spaces.Space:
    """The space with that leaf in place of each string."""
    return _replaced(space, lambda _, leaf: text() if isinstance(leaf, Utf8) else leaf)


def _replaced(space: spaces.Space, mark: Callable[..., spaces.Space]) -> spaces.Space:
    """The very same space if no leaf changes."""
    old = dict(leaves(space))
    new = {path: mark(path, leaf) for path, leaf in old.items()}
    if all(new[path] is leaf for path, leaf in old.items()):
        return space
    return replace_leaves(lambda path, _: new[path], space)
