"""Paths as users type them."""

import os
from pathlib import Path


def user_path(name: str | os.PathLike) -> Path:
    """The path with `~` expanded. As in a shell, `~runs` stays as it is unless that is a user."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
