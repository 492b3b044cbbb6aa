"""What tells one environment from another of the same name: its wrappers, values and code.

Nothing is stepped for this, since an environment may be a machine.
"""

import operator
import os
import re
import sys
import types
from collections.abc import Iterator, Mapping

import gymnasium
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv, VectorEnv

from ...data.files.fingerprints import digest, fingerprint
from ...data.functions import parameters_of
from ..host.masks import ActionMask
from ..host.tf_agents_env import TfAgentsEnv
from ..host.vectors.envpool import Pool
from ..wrappers import Borrowed, Latency, StepLimit, layers

CODE = f" code (Python {sys.version_info.major}.{sys.version_info.minor})"
"""Ends the key of a class's code, which only one version of Python compiles alike."""
LABEL = " (a label)"
"""Ends the key of text that no constructor takes, which may be no more than a name or a date."""

# These only watch, or follow from a setting.
_PASSIVE = (
    *(wrappers.PassiveEnvChecker, wrappers.OrderEnforcing, wrappers.TimeLimit),
    *(wrappers.RecordEpisodeStatistics, wrappers.vector.RecordEpisodeStatistics),
    *(wrappers.RecordVideo, wrappers.RenderCollection, wrappers.HumanRendering),
    *(ActionMask, Borrowed, Latency, StepLimit, TfAgentsEnv),
)
# Attributes that say where or when an environment runs, or how it looks, and not what it is.
_CIRCUMSTANCE = re.compile(
    r"(^|_)(pid|port|seed|verbose|debug|device|closed|metadata|spec|space)$|"
    r"^_*(render|screen|window_(width|height)|ezpickle|saved|cached)|log_level"
)
_WHEREABOUTS = re.compile(
    r"(^|_)(host|url|address|path|dir|folder|file|filename|token|password|key)s?$"
)
_PHYSICS = (
    *("opt.gravity", "opt.timestep", "opt.wind", "opt.density", "opt.viscosity"),
    *("body_mass", "geom_friction", "geom_size", "dof_damping", "actuator_gear"),
)
_LIBRARIES = ("gymnasium", "ale_py", "tf_agents", "builtins", "typing", "abc")


def is_library(module: str) -> bool:
    """Whether code in this module is identified by its name."""
    return module.partition(".")[0] in _LIBRARIES


def is_soft(key: str) -> bool:
    """Whether another value for this key may well leave the task as it was."""
    return key.endswith((CODE, LABEL))


def _all_layers(env: gymnasium.Env | VectorEnv) -> Iterator[object]:
    for layer in layers(env):
        if not isinstance(layer, _PASSIVE):
            yield layer
        if isinstance(layer, SyncVectorEnv):
            yield from _all_layers(layer.envs[0])


def _instructions(code: types.CodeType) -> bytes:
    constants = (
        _instructions(value)
        if isinstance(value, types.CodeType)
        else str(fingerprint(value)).encode()
        for value in code.co_consts
    )
    return b"".join([code.co_code, repr(code.co_names).encode(), *constants])


def _attributes(layer: object, only_arguments: bool) -> Iterator[tuple[str, str | None]]:
    if isinstance(layer, Pool):
        yield from ((f".{name}", fingerprint(value)) for name, value in layer.arguments.items())
        return
    classes = [kind for kind in type(layer).__mro__[::-1] if not is_library(kind.__module__)]
    values = {name: value for kind in classes for name, value in vars(kind).items()}
    methods = [value for value in values.values() if isinstance(value, types.FunctionType)]
    if methods:
        yield CODE, digest(*(_instructions(method.__code__) for method in methods))
    values = {name: value for name, value in values.items() if not callable(value)}
    arguments = parameters_of(type(layer).__init__)
    for name, value in (values | getattr(layer, "__dict__", {})).items():
        if name.startswith("__") or name == "env" or _CIRCUMSTANCE.search(name.lower()):
            continue
        if type(value).__name__ == "MjModel":
            for part in _PHYSICS:
                yield f".{name}.{part}", fingerprint(operator.attrgetter(part)(value))
        elif name.lstrip("_") in arguments or not only_arguments:
            is_text = isinstance(value, str | os.PathLike)
            is_a_time = isinstance(value, int | float) and 1e9 < value < 1e19 and value % 1000
            if not (is_a_time or (is_text and _WHEREABOUTS.search(name.lower()))):
                is_label = is_text and name.lstrip("_") not in arguments
                yield f".{name}{LABEL if is_label else ''}", fingerprint(value)


def describe(env: gymnasium.Env | VectorEnv, *, only_arguments: bool = False) -> dict[str, str]:
    """The environment's plain values by name. Text shows only as a digest, as it may be a secret.

    Args:
        only_arguments: Keep to what constructors take, since the rest may be the state of play.
    """
    found = list(_all_layers(env))
    described = {"layers": " < ".join(type(layer).__name__ for layer in found)}
    for layer in found:
        for suffix, value in _attributes(layer, only_arguments):
            if value is not None:
                described.setdefault(type(layer).__name__ + suffix, value)
    return described


def differences(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    """The keys that both have, with other values."""
    return [key for key, value in first.items() if second.get(key, value) != value]
