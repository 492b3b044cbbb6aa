"""Short texts that change when a value or a file does."""

import dataclasses
import enum
import functools
import hashlib
import numbers
import os
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..functions import numbers_held

_MAX_DEPTH, _MAX_ITEMS, _MAX_SHOWN = 4, 1000, 4
_MAX_NUMBERS, _SAMPLE_BYTES, _SAMPLES = 2**20, 2**16, 16


def digest(*parts: bytes) -> str:
    """A short hash."""
    return "#" + hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def _of_array(array: np.ndarray) -> str | None:
    if array.dtype.kind not in "biuf":
        return None
    if array.size <= _MAX_SHOWN:
        return " ".join(f"{value:.6g}" for value in array.ravel().tolist())
    sample = np.asarray(array.flat[:: -(-array.size // _MAX_NUMBERS)], float)
    # Machines may differ in the last digits.
    with np.errstate(all="ignore"):
        fractions, exponents = np.frexp(sample.astype(np.float32))
        total = np.nansum(array, dtype=float) if sample.size < array.size else 0
    return digest(
        f"{array.shape} {total:.9g}".encode(), fractions.round(4).tobytes(), exponents.tobytes()
    )


def _pieces(value: object) -> list | None:
    """What a container or a function consists of."""
    if isinstance(value, Mapping):
        return [
            piece
            for pair, _ in zip(value.items(), range(_MAX_ITEMS), strict=False)
            for piece in pair
        ]
    if isinstance(value, list | tuple):
        return list(value[:_MAX_ITEMS])
    if isinstance(value, set | frozenset):
        return sorted(str(fingerprint(item, 1)) for item in value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.FunctionType):
        return [value.__name__, *numbers_held(value)]
    is_record = dataclasses.is_dataclass(value) or type(value).__name__.endswith("Namespace")
    return [getattr(value, "__dict__", {})] if is_record and not isinstance(value, type) else None


def fingerprint(value: object, depth: int = _MAX_DEPTH) -> str | None:
    """A few numbers as they are, other plain data as a digest, and None for anything else."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, bool | np.bool_ | numbers.Integral):
        return str(value)
    if isinstance(value, str):
        return digest(value.encode(errors="replace"))
    if isinstance(value, numbers.Real | np.ndarray):
        return _of_array(np.asarray(value))
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy"):
        table: Any = value
        return _of_array(np.asarray(table.select_dtypes("number") if table.ndim == 2 else table))
    if not depth or (pieces := _pieces(value)) is None:
        return None
    texts = [str(fingerprint(piece, depth - 1)) for piece in pieces]
    is_short = len(pieces) <= _MAX_SHOWN and all(
        isinstance(piece, numbers.Real) for piece in pieces
    )
    return " ".join(texts) if is_short else digest(*map(str.encode, texts))


def _listing(folder: Path, leave_out: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name[0] not in "._" and Path(parent, name) != leave_out
        )
        for file in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            if file.is_file():
                yield f"{file.relative_to(folder).as_posix()} {file.stat().st_size}"


def of_files(path: Path, leave_out: Path) -> str | None:
    """Of a file's size and samples of its bytes, or of the names and sizes of a folder's files."""
    if path.is_dir():
        return digest(*(line.encode(errors="replace") for line in _listing(path, leave_out)))
    if not path.is_file():
        return None
    size, samples = path.stat().st_size, []
    with path.open("rb") as file:
        for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(start)
            samples.append(file.read(_SAMPLE_BYTES))
    return digest(str(size).encode(), *samples)
