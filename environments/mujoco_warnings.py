"""MuJoCo's warnings, each once, and not in a `MUJOCO_LOG.TXT` in the working directory."""

import re
from types import ModuleType

import wrapt

from .failures import warn_once


def _warn(text: str) -> None:
    # It repeats a warning with each new time and index.
    warn_once(f"MuJoCo: {text}", key=re.sub(r"[\d.]+", "", text))


def _take_over(mujoco: ModuleType) -> None:
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_warn)


def redirect() -> None:
    """Takes effect whenever MuJoCo is imported, unless the user has a handler of their own."""
    wrapt.register_post_import_hook(_take_over, "mujoco")
