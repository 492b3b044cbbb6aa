"""Features that users computed themselves, in an HDF5 file.

images/names [N] strings        images/features [N, height, width, channels]
sentences/names [M] strings     sentences/features [M, width]
"""

import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import h5py
import numpy as np

from .arrays import stored
from .errors import UsageError

MAX_ROWS = 5_000_000
MAX_ROW_VALUES = 2**24
_RANKS = {"images": 4, "sentences": 2}


class FeatureTable:
    """One group of the file: `images` or `sentences`.

    Attributes:
        shape: Of one row.
        version: Changes when the file does.
    """

    def __init__(self, path: Path, group: str) -> None:
        self._path, self._group = path, group
        with _open(path) as file:
            names, features = (_dataset(file, f"{group}/{key}") for key in ("names", "features"))
            if not h5py.check_string_dtype(names.dtype) or names.ndim != 1:
                raise UsageError(f"{path}: {group}/names must be a list of strings.")
            if (
                features.ndim != _RANKS[group]
                or len(features) != len(names)
                or features.dtype.kind not in "fiu"
            ):
                raise UsageError(
                    f"{path}: {group}/features is {features.dtype} {features.shape}, but must hold "
                    f"numbers on {_RANKS[group]} axes, a row for each of the {len(names)} names."
                )
            self.shape: tuple[int, ...] = features.shape[1:]
            if len(names) > MAX_ROWS or not 0 < math.prod(self.shape) <= MAX_ROW_VALUES:
                raise UsageError(
                    f"{path}: {group}/features is {features.shape}. The limits are {MAX_ROWS:,} "
                    f"rows of 1 to {MAX_ROW_VALUES:,} values."
                )
            listed = names.asstr("utf-8", "replace")[:]
        self._rows = {self._plain(name): row for row, name in enumerate(listed)}
        self.version = f"{path.stat().st_size} {path.stat().st_mtime_ns}"

    def _plain(self, name: str) -> str:
        if self._group == "images":
            return str(PurePosixPath(name.replace("\\", "/")))
        return " ".join(name.lower().split())

    def _row(self, name: str) -> int:
        endings = [self._plain(name)]
        if self._group == "images":
            parts = PurePosixPath(endings[0]).parts
            endings += ["/".join(parts[start:]) for start in range(1, len(parts))]
        for ending in endings:
            if ending in self._rows:
                return self._rows[ending]
        raise UsageError(f"{self._path} has no row for {name!r} in {self._group}/names.")

    def read(self, names: Sequence[str]) -> np.ndarray:
        """The float32 rows for these sentences, or for the images whose paths end in a name."""
        with _open(self._path) as file:
            features = file[f"{self._group}/features"]
            rows = np.stack([features[self._row(name)] for name in names]).astype(np.float32)
        for name, row in zip(names, rows, strict=True):
            if not np.isfinite(row).all():
                raise UsageError(f"{self._path}: the features of {name!r} hold NaN or infinity.")
        return rows


def read_feature_file(path: Path) -> dict[str, FeatureTable]:
    """The groups that the file has."""
    with _open(path) as file:
        groups = [group for group in _RANKS if group in list(file)]
    if not groups:
        raise UsageError(f"{path} has neither an 'images' nor a 'sentences' group.")
    return {group: FeatureTable(path, group) for group in groups}


def _open(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r")
    except OSError:
        raise UsageError(f"{path} is missing, or is not an HDF5 file.") from None


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    dataset = stored(file, name)
    if not isinstance(dataset, h5py.Dataset):
        raise UsageError(f"{file.filename} must hold a dataset named {name}, stored in the file.")
    return dataset
