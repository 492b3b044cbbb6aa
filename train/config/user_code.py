"""Settings that name or hold the user's code. It is loaded only on the caller's word."""

import functools
import importlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...data.errors import UsageError, unknown
from ...environments.failures import failure
from ...environments.host.lookup import check_not_old_gym


def names_code(value: str) -> bool:
    """Whether a setting's text stands for code, and not for something built in."""
    return ":" in value and "://" not in value


def label(value: Any) -> Any:
    """The text that stands for a Python object in the saved config."""
    if isinstance(value, list | tuple):
        return [label(item) for item in value]
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, functools.partial):
        return label(value.func)
    inner = value if isinstance(value, type) else getattr(value, "unwrapped", value)
    if name := getattr(getattr(inner, "__dict__", {}).get("spec"), "id", None):
        return f"instance:{name}"
    named = inner if hasattr(inner, "__qualname__") else type(inner)
    return f"{named.__module__}:{named.__qualname__}"


def load(setting: str, value: Any) -> Any:
    """The object that `module:name` stands for. Any other value is returned as it is.

    For `env`, a name that is no attribute is returned as text: the import registered that id.
    """
    if not isinstance(value, str) or not names_code(value):
        return value
    module_name, _, name = value.partition(":")
    module_name = module_name.removesuffix(".py")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise failure(f"Could not import {module_name} for {setting}={value}", error) from error
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        import gymnasium

        if setting == "env" and any(id.startswith(name) for id in gymnasium.registry if name):
            return name
        check_not_old_gym(name)
        names = [found for found in dir(module) if not found.startswith("_")]
        raise unknown(f"name in {module_name}:", name, names) from None


def refuse(named: Sequence[tuple[str, str]], arguments: Sequence[str]) -> UsageError:
    """The error for code that only a file names, and for `env_kwargs` that none could hold."""
    # What was a Python object has no name that a flag could give. EnvPool's classes claim `abc`.
    flags = " ".join(
        f"--{setting}={'MODULE:NAME' if re.search('^(instance|__main__|abc):|<', value) else value}"
        for setting, value in named
    )
    settings = dict.fromkeys(
        [*(setting for setting, _ in named), *["env_kwargs"] * bool(arguments)]
    )
    in_python = ", ".join(f"{setting}=..." for setting in settings)
    sentences = []
    if named:
        listed = ", ".join(f"{setting}={value}" for setting, value in named)
        sentences.append(
            f"The run's config names code ({listed}), and Lockstep does not import code that is "
            "named in a file."
        )
    if arguments:
        sentences.append(f"The run could not store {', '.join(arguments)} of its env_kwargs.")
        return UsageError(" ".join([*sentences, f"Give these again from Python: {in_python}"]))
    return UsageError(f"{sentences[0]} If you trust it, pass {flags} (in Python, {in_python}).")
