"""Choosing variables by regular expression: what to leave out of saves, and what to start from."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ...data.errors import UsageError
from .checkpoints import Checkpoints


def compile_pattern(pattern: str, setting: str) -> re.Pattern:
    """The regular expression, or an error that quotes it."""
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f"{setting}={pattern!r} is not a regular expression: {error}.") from None


def summarize(names: Iterable[str]) -> str:
    """The names in brief: each layer or part once."""
    parts = [name.rpartition("/")[0] or name for name in names]
    return ", ".join(dict.fromkeys("/".join(part.split("/")[:3]) for part in parts)) or "nothing"


def matching(names: Collection[str], patterns: Sequence[str], setting: str) -> set[str]:
    """The names that hold any of the patterns. A pattern that matches nothing is an error."""
    found: set[str] = set()
    for pattern in patterns:
        matches = set(filter(compile_pattern(pattern, setting).search, names))
        if not matches:
            raise UsageError(
                f"{setting}={pattern!r} matches no variable. There are: {summarize(names)}."
            )
        found |= matches
    return found


def list_variables(
    checkpoints: Checkpoints, which: str | int, pattern: str | None
) -> list[dict[str, Any]]:
    """Each saved variable's `name` and `shape`, and whether it `matches` the pattern."""
    shapes = checkpoints.candidates(which)[0].noted_shapes()
    if pattern is None:
        return [{"name": name, "shape": list(shape)} for name, shape in shapes.items()]
    # A pattern for --checkpoint_exclude may name training state, which only the last one holds.
    if which == "best":
        shapes |= checkpoints.candidates("last")[0].noted_shapes()
    found = matching(shapes, [pattern], "pattern")
    return [
        {"name": name, "shape": list(shape), "matches": name in found}
        for name, shape in shapes.items()
    ]
