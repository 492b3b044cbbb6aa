"""Paths as users type them."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ..errors import UsageError

# `Path` turns two slashes into one, so the usual schemes are refused with one too.
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+://|(gs|gcs|s3a?|hdfs|https?|az|abfss?):[/\\]", re.I)


def user_path(name: str | os.PathLike) -> Path:
    """The path with `~` expanded. As in a shell, `~runs` stays as it is unless that is a user."""
    if _ADDRESS.match(os.fspath(name)):
        raise UsageError(
            f"{name} is an address, and Lockstep reads and writes only local paths. "
            "Mount the storage, or use a local folder and copy it."
        )
    return Path(os.path.expanduser(name))  # noqa: PTH111


def model_source(
    setting: str, name: str, is_trusted: bool, local_folder: Callable[[str], Path | None]
) -> str:
    """Where to load a model from. One that only a saved config names is never downloaded."""
    if is_trusted:
        return name
    if folder := local_folder(name):
        return str(folder)
    raise UsageError(
        f"The run's config names {setting}={name}, which is not on this machine, and Lockstep "
        f"downloads nothing on a file's word. If you trust it, pass --{setting}={name} "
        f"(in Python, {setting}=...), or else the folder that holds the model."
    )
