"""Feature maps on disk, so that a backbone sees each picture once."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np
from filelock import FileLock
from tqdm import tqdm

from .errors import UsageError

_BATCH = 8


class FeatureCache:
    """An HDF5 file of `features` [rows, ...] in half precision, and a key for each row.

    Rows are only appended, and a key is written after its row, so an interrupted fill resumes.
    The file is open only under a lock, so several processes can share it.
    """

    def __init__(self, path: Path, shape: Sequence[int], say: Callable[[str], None]) -> None:
        self.path = path
        self._shape = tuple(shape)
        self._say = say
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path.with_suffix(".lock"))

    @contextlib.contextmanager
    def _open(self, mode: str) -> Iterator[h5py.File]:
        with self._lock, h5py.File(self.path, mode, rdcc_nbytes=0) as file:
            yield file

    def _create(self) -> None:
        with self._open("w") as file:
            file.create_dataset("keys", (0,), "S64", maxshape=(None,), chunks=(256,))
            file.create_dataset(
                "features",
                (0, *self._shape),
                np.float16,
                maxshape=(None, *self._shape),
                chunks=(1, *self._shape),
                fletcher32=True,
            )

    def _rows(self) -> dict[str, int]:
        with self._lock:
            if self.path.exists():
                try:
                    with self._open("r") as file:
                        return {key.decode(): row for row, key in enumerate(file["keys"][:])}
                except (OSError, KeyError):
                    self._say(f"The feature cache {self.path} is damaged: making it again.")
            self._create()
            return {}

    def _append(self, keys: list[str], features: np.ndarray) -> dict[str, int]:
        with self._open("r+") as file:
            start = len(file["keys"])
            for name, values in (("features", features), ("keys", np.array(keys, "S64"))):
                file[name].resize(start + len(keys), axis=0)
                file[name][start:] = values.astype(file[name].dtype)
                file.flush()
        return {key: start + offset for offset, key in enumerate(keys)}

    def fill(self, keys: Sequence[str], compute: Callable[[list[int]], np.ndarray]) -> np.ndarray:
        """The row of each key. `compute(indices)` gives the features of the keys still missing."""
        rows = self._rows()
        missing = list({key: index for index, key in enumerate(keys) if key not in rows}.values())
        if missing:
            self._say(f"Computing features for {len(missing):,} of {len(keys):,} pictures.")
        with tqdm(total=len(missing), desc="Features", disable=None, leave=False) as progress:
            for start in range(0, len(missing), _BATCH):
                batch = missing[start : start + _BATCH]
                rows |= self._append([keys[index] for index in batch], compute(batch))
                progress.update(len(batch))
        return np.array([rows[key] for key in keys])

    def read(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """The features in these rows, in half precision."""
        try:
            with self._open("r") as file:
                features = file["features"]
                return np.stack([features[row] for row in rows])
        except OSError:
            raise UsageError(f"The feature cache {self.path} is damaged. Delete it.") from None
