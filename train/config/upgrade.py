"""Bringing the `config.json` of an earlier release up to date, as it is read.

Checkpoints need no upgrade: their variables keep their names, and are cast as they load.
"""

from collections.abc import Mapping
from typing import Any

from . import env_kwargs

# What a run had that was saved before these settings existed.
_BEFORE_THEY_EXISTED = {
    "reward_scale_floor": 0.0,
    "agent_version": 1,
    "precision": "float32",
    "policy_batch_share": 1.0,
    "box_regressor": False,
    "unseen_share": 0.0,
    "recolour": False,
    "initial_value_gain": 1.0,
}


def upgrade_meanings(saved: dict[str, Any]) -> None:
    """Rewrites the settings whose meaning has changed. That is enough to start a new run from."""
    if saved["format"] == 1 and saved["settings"].get("eval_max_steps") == 10_000:
        saved["settings"]["eval_max_steps"] = None  # That was the default.


def upgrade_run(saved: dict[str, Any]) -> None:
    """Rewrites a run's config so that the run stays what it was."""
    upgrade_meanings(saved)
    saved["settings"] = _BEFORE_THEY_EXISTED | saved["settings"]
    if saved["format"] == 1:
        saved["identity"] = {"environment": {}, "networks": {}, "data": {}}


def stored_as(saved: Mapping[str, Any], name: str, value: Any) -> bool:
    """Whether the run's format would have stored a setting's value as the one that it holds."""
    is_lossy = saved["format"] == 1 and name == "env_kwargs"
    return is_lossy and env_kwargs.as_format_1(value) == saved["settings"][name]
