"""Reading pickles and `.npy` files into plain containers, without running anything they name.

Even NumPy's constructors can be made to read arbitrary memory, so stand-ins take their place.
"""

import io
import math
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from .records import parsing, read_bytes

MAX_VALUES = 20_000_000


class _Type:
    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple) -> None:
        self.code = state[1] + self.code


def _nest(values: Any, code: Any, shape: Any, is_fortran: bool) -> Any:
    """Nested lists from an array's raw bytes, or from the list of its objects."""
    if math.prod(max(int(side), 1) for side in shape) > MAX_VALUES:
        raise ValueError(f"an array has more than the limit of {MAX_VALUES:,} values")
    if isinstance(values, list):
        return np.fromiter(values, object, len(values)).reshape(shape).tolist()
    if np.dtype(code).kind not in "biufU":
        raise ValueError(f"it holds an array of {np.dtype(code)}")
    raw = values.encode("latin1") if isinstance(values, str) else values
    flat = np.frombuffer(raw, code, math.prod(shape))
    return flat.reshape(shape, order="F" if is_fortran else "C").tolist()


class _Array(list):
    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, state: tuple) -> None:
        shape, kind, is_fortran, values = state[-4:]
        self[:] = _nest(values, kind.code, shape or (1,), is_fortran)


_STAND_INS = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda kind, raw: _nest(raw, kind.code, (), False),
    ("numpy.core.numeric", "_frombuffer"): lambda raw, kind, shape, order: _nest(
        raw, kind.code, shape, order == "F"
    ),
    # Protocol 2 spells bytes and sets as calls.
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
    ("builtins", "bytes"): lambda: b"",
    ("builtins", "set"): lambda items=(): set(items),
    ("collections", "OrderedDict"): lambda items=(): dict(items),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        usual = module.replace("._core", ".core").replace("__builtin__", "builtins")
        if (usual, name) not in _STAND_INS:
            raise pickle.UnpicklingError(
                f"it names {f'{module}.{name}'!r:.80}, which could run code. "
                "Only lists, dicts, text, numbers and NumPy arrays are read"
            )
        return _STAND_INS[usual, name]


def _unpickle(file: io.BytesIO, path: Path) -> Any:
    try:
        return _Unpickler(file, encoding="latin1").load()
    except Exception as error:  # The pickle module documents no closed list of errors.
        raise UsageError(f"Cannot load the pickle {path}: {error!s:.300}.") from None


def read_pickle(path: Path) -> Any:
    """A Python 2 or 3 pickle, with arrays as nested lists."""
    content = read_bytes(path)
    # A text pickle that passed through Windows has CRLF, which no binary one starts with.
    if content.partition(b"\n")[0].endswith(b"\r") and content.startswith(b"(l"):
        content = content.replace(b"\r\n", b"\n")
    return _unpickle(io.BytesIO(content), path)


def read_array(path: Path) -> Any:
    """A numeric or pickled `.npy` file, as nested lists."""
    file = io.BytesIO(read_bytes(path))
    formats = np.lib.format
    with parsing(path, "NumPy data"):
        is_first = formats.read_magic(file) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.hasobject:
            return _unpickle(file, path)
        return _nest(file.read(), dtype, shape, is_fortran)
