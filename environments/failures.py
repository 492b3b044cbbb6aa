"""Reporting what went wrong in the user's code, without frames of ours."""

import importlib.util
import os
import traceback
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..data.errors import UsageError


def _folders_to_hide() -> tuple[str, ...]:
    """Ours and our frameworks', whose frames in a traceback are of no use to the user."""
    parts = ("agents", "data", "environments", "networks", "train")
    folders = [Path(__file__).parents[1] / part for part in parts]
    for package in ("gymnasium", "importlib", "keras", "tensorflow"):
        if (spec := importlib.util.find_spec(package)) and spec.origin:
            folders.append(Path(spec.origin).parent)
    return (*(f"{folder}{os.sep}" for folder in folders), "<frozen ")


class EnvironmentFailure(UsageError):
    """The user's environment raised, exited, hung or broke its own spaces."""


def failure(where: str, error: BaseException) -> EnvironmentFailure:
    """Says `where` the error arose, with the frames of the traceback that are the user's."""
    if isinstance(error, UsageError):
        return EnvironmentFailure(f"{where}: {error}")
    hidden, frames = _folders_to_hide(), traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in frames if not frame.filename.startswith(hidden)]
    lines = "".join(traceback.format_list(frames[-5:]))
    return EnvironmentFailure(f"{where}: {type(error).__name__}: {error}\n{lines}".rstrip())


WARNED: set[str] = set()
"""The keys of the warnings so far. Workers start with their parent's."""


def warn_once(text: str, key: str | None = None) -> None:
    """A Python warning, once for each text or `key`, that shows no line of ours."""
    if (key or text) not in WARNED:
        WARNED.add(key or text)
        warnings.warn_explicit(text, UserWarning, "lockstep", 0)


def close_all(name: str, closers: Iterable[Callable[[], Any]]) -> None:
    """Calls each. An error is only a warning, since it would hide the one that ended the run."""
    for close in closers:
        try:
            close()
        except Exception as error:
            warn_once(str(failure(f"{name} failed to close", error)))


def same_object(name: str) -> UsageError:
    """The error for a function such as `lambda: env`."""
    return UsageError(
        f"{name} returns the same environment each time it is called. "
        "Make a new one in each call, or pass the environment itself."
    )
