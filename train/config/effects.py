"""Refusing a setting that the user gave, where it could have no effect."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ...data.errors import UsageError
from ...data.settings import Declaration
from .config import Config


def unmet_needs(config: Config, **known: Any) -> dict[str, str]:
    """Why each setting that has no effect in this run has none.

    Args:
        **known: Other values, and what else the needs may ask about. See `data.settings.Need`.
    """
    built = {"action_space": None, "encoders": None, "takes": {}, "has_kernels": True}
    run = SimpleNamespace(**config.values() | built | known, is_task=config.task is not None)
    reasons = dict.fromkeys(config.agent.unused, f"on {config.run.agent}")
    for name, declaration in config.declarations().items():
        need = declaration.rules.needs
        if need and name not in reasons and not need.is_met(run):
            reasons[name] = f"here: it needs {need.words}"
    return reasons


def _is_usual(declaration: Declaration, value: Any) -> bool:
    """Turning off what does nothing is no mistake. Where None is off, 0 is a value."""
    is_off = value is None if declaration.default is None else not value
    return is_off or declaration.parse(value) == declaration.parse(declaration.default)


def check_effects(config: Config, before: Mapping[str, Any], **known: Any) -> None:
    """Raises for those that the user chose, unless a run had the same value `before`."""
    declarations, values, before = (
        config.declarations(),
        config.values(),
        {**config.inherited, **before},
    )
    idle = [
        f"{name}={values[name]} has no effect {reason}."
        for name, reason in unmet_needs(config, **known).items()
        if name in config.given
        and not _is_usual(declarations[name], values[name])
        and (name, values[name]) not in before.items()
    ]
    if idle:
        raise UsageError(" ".join([*idle, f"Leave {'them' if len(idle) > 1 else 'it'} out."]))
