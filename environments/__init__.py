"""Batched environments, adapters, wrappers and tasks. Importing registers ours with gymnasium."""

import lazy_loader

from . import mujoco_warnings, registry

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

registry.register_tasks()
mujoco_warnings.redirect()
