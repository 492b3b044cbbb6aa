"""Opening `.npy`, `.npz` and HDF5 files without running code or reading other files."""

import contextlib
import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .errors import UsageError

_DAMAGE = (OSError, ValueError, OverflowError, EOFError, KeyError, RuntimeError)
_DAMAGE += (tokenize.TokenError, zipfile.BadZipFile, zlib.error)


@contextlib.contextmanager
def reading(what: object) -> Iterator[None]:
    """Turns what the libraries raise on a damaged file into `Cannot read <what>: ...`."""
    try:
        yield
    except UsageError:
        raise
    except _DAMAGE as error:
        raise UsageError(f"Cannot read {what}: {error}") from None


def map_npy(path: Path) -> np.ndarray:
    """The array, mapped and not yet read. One of pickled objects raises `ValueError`."""
    return np.lib.format.open_memmap(path, "r")


def map_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """An array of an `.npz`, unpacked to a temporary file that lasts as long as the array."""
    size, free = archive.getinfo(name).file_size, shutil.disk_usage(tempfile.gettempdir()).free
    if size > free / 2:
        raise UsageError(
            f"{archive.filename}: {name} unpacks to {size / 1e9:,.1f} GB, over half of the free "
            f"space in {tempfile.gettempdir()}. Set TMPDIR to a folder with more."
        )
    with tempfile.NamedTemporaryFile() as copy, archive.open(name) as member:
        shutil.copyfileobj(member, copy)
        copy.flush()
        return map_npy(Path(copy.name))


def load_array(where: object, array: Any, most: int, dtype: Any = None) -> np.ndarray:
    """Reads a mapped array or a dataset, once its header shows 1 to `most` plain numbers."""
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{where} holds values of type {array.dtype}, not plain numbers.")
    if not array.shape or not 0 < math.prod(array.shape) <= most:
        raise UsageError(
            f"{where} has shape {array.shape}. It must be an array of 1 to {most:,} numbers."
        )
    return np.array(array, dtype)


def stored(group: h5py.Group, name: str) -> Any:
    """The group or dataset at a path such as `a/b`, or None if there is none.

    Links count as missing, and external storage is refused: both can name any other file.
    """
    node: Any = group
    for part in name.split("/"):
        if not isinstance(node, h5py.Group) or not isinstance(
            node.get(part, getlink=True), h5py.HardLink
        ):
            return None
        node = node[part]
    if isinstance(node, h5py.Dataset) and (node.external or node.is_virtual):
        raise UsageError(
            f"{group.file.filename} keeps {name} in other files. It must be stored in the file."
        )
    return node
