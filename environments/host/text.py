"""Strings in observations, as the rows of bytes in which batches hold them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from ...data.boxes import MAX_TEXT_BYTES, Utf8, to_utf8
from ...data.spaces import leaves, replace_leaves
from ..failures import warn_once


def with_utf8(space: spaces.Space) -> spaces.Space:
    """The space of a batch's rows: the same, except that its strings are `Utf8`."""
    found = dict(leaves(space))
    if not any(isinstance(leaf, Utf8) for leaf in found.values()):
        return space
    return replace_leaves(lambda path, _: found[path], space)


def limited(text: bytes) -> bytes:
    """As much of a string as is ever read."""
    if len(text) > MAX_TEXT_BYTES:
        warn_once(f"A text in the observation was cut at the limit of {MAX_TEXT_BYTES:,} bytes.")
    return text[:MAX_TEXT_BYTES]


def text_writer(name: str, rows: np.ndarray) -> Callable[[int | slice, Any], None]:
    """A function that puts a string in one of the `rows`, or a batch of them in all."""
    strings = rows.view(f"S{MAX_TEXT_BYTES}")[:, 0]

    def write(row: int | slice, value: Any) -> None:
        if isinstance(row, slice):
            strings[row] = [limited(to_utf8(item, name)) for item in value]
        else:
            strings[row] = limited(to_utf8(value, name))

    return write


def texts_in(rows: np.ndarray) -> list[bytes]:
    """The string in each row of bytes."""
    # Nearly all of a row is padding, which NumPy would strip one byte at a time.
    used = np.flatnonzero(rows.max(0) > 0)
    width = used[-1] + 1 if len(used) else 1
    return np.array(rows[:, :width]).view(f"S{width}")[:, 0].tolist()
