"""Drivers, the run loop, checkpoints, export and the commands."""

import lazy_loader

from . import startup

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

startup.prepare()
