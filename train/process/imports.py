"""Importing TensorFlow without the large libraries that it and Keras import just in case."""

import contextlib
import gc
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Iterator
from typing import Any

_SELDOM_USED = (
    *("cv2", "fsspec", "h5py", "IPython", "pandas", "requests"),
    *("matplotlib.patches", "matplotlib.pyplot", "scipy.signal", "scipy.io.wavfile"),
)


class _Deferred(types.ModuleType):
    """Stands in for a module, which it imports when it is first used."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__spec__ = importlib.machinery.ModuleSpec(name, None)

    def __getattr__(self, name: str) -> Any:
        _withdraw(self.__name__)
        return getattr(importlib.import_module(self.__name__), name)


def _withdraw(name: str) -> None:
    if isinstance(sys.modules.get(name), _Deferred):
        del sys.modules[name]


@contextlib.contextmanager
def _deferring() -> Iterator[None]:
    for name in _SELDOM_USED:
        if name not in sys.modules and importlib.util.find_spec(name.partition(".")[0]):
            sys.modules[name] = _Deferred(name)
    try:
        yield
    finally:
        for name in _SELDOM_USED:
            _withdraw(name)


def load_tensorflow(*, for_good: bool = False) -> None:
    """Imports it with garbage collection held off, which saves a sixth of the time.

    With `for_good`, all that exists by then is never scanned again, which also shortens the exit.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        if "tensorflow" not in sys.modules:
            with _deferring():
                importlib.import_module("tensorflow")
    finally:
        if for_good:
            gc.freeze()
        if collecting:
            gc.enable()
