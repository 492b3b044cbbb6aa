"""Boxes that say what their numbers stand for: text, token ids or codes."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from .errors import UsageError

MAX_TEXT_BYTES = 8192
MAX_WORDS = 1024
USUAL_WORDS = 64
WORD_IDS = 1021 * 1019
"""A word's id is from 1 to this."""

ReadText = Callable[[Sequence[bytes]], np.ndarray]
"""From UTF-8 strings to the batch of arrays that an agent takes for them."""


class Utf8(spaces.Box):
    """A string. Between processes it travels as its bytes, padded with zeros."""

    def __init__(self) -> None:
        super().__init__(0, 255, (MAX_TEXT_BYTES,), np.uint8)

    def __repr__(self) -> str:
        return "Text"


class _Marked(spaces.Box):
    def __repr__(self) -> str:
        return type(self).__name__ + super().__repr__().removeprefix("Box")


class Tokens(_Marked):
    """Token ids along the last axis."""


class Words(Tokens):
    """A string, as the ids of its first words and then zeros."""

    @classmethod
    def up_to(cls, count: int) -> Self:
        return cls(0, WORD_IDS, (count,), np.int32)

    def __repr__(self) -> str:
        return f"Text(up to {self.shape[-1]} words)"


class SentenceVector(spaces.Box):
    """A string, as the direction of a pretrained encoder's vector in one byte a number."""

    @classmethod
    def of_width(cls, width: int) -> Self:
        return cls(-127, 127, (width,), np.int8)

    def __repr__(self) -> str:
        return f"Text(as a vector of {self.shape[-1]})"


class Codes(_Marked):
    """A grid of small codes, with narrower bounds than its environment declares."""

    def refusal(self, name: str, path: tuple, value: object) -> str:
        """What to say when the part with this name and path holds a value out of range."""
        key = "".join(f"{part}/" for part in path).removesuffix("/") + ":" * bool(path)
        return (
            f"{name} holds {value}, but the run took it for a grid of codes from 0 to "
            f"{self.high.max()}. Train anew with --encoder={key}one_hot for larger codes, or "
            f"--encoder={key}image or --encoder={key}vector for numbers."
        )


MARKED = (Tokens, Words, SentenceVector, Codes)
"""Those that an agent takes, and that a run stores."""


def is_text(space: spaces.Space) -> bool:
    """Whether an environment gives strings for this space, or else token ids of any length."""
    if isinstance(space, spaces.Sequence):
        return isinstance(space.feature_space, spaces.Discrete)
    is_string = getattr(space.dtype, "kind", "") in ("U", "S")  # As MiniGrid's missions are.
    return is_string or isinstance(space, Utf8 | Words | SentenceVector)


def to_utf8(value: Any, name: str) -> bytes:
    """A string as its bytes. Token ids become words of digits."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, str):
        return value.encode(errors="replace")
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 1:
        return value.tobytes().rstrip(b"\0")
    is_list = isinstance(value, Sequence | np.ndarray)
    if is_list and all(isinstance(item, int | np.integer) for item in value):
        return " ".join(map(str, value)).encode()
    raise UsageError(f"{name} must be a string, but is {value!r:.80}.")


def from_utf8(texts: Sequence[bytes]) -> list[str]:
    """The strings, less any character that was cut in two."""
    return [text.decode(errors="ignore") for text in texts]
