"""Drivers, the run loop, checkpoints, export and the commands."""

import lazy_loader

from .. import networks  # noqa: F401 It selects the backend of Keras.
from .process import imports, startup

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_NEED_TENSORFLOW = ("Run", "TrainedPolicy", "Trainer", "evaluate_runs", "fit", "sweep_runs")


def __getattr__(name: str) -> object:
    if name in _NEED_TENSORFLOW:
        imports.load_tensorflow()
    return _load(name)


startup.prepare()
