"""Finding a gymnasium id, with the nearest name or the install command when that fails."""

import importlib
import importlib.util
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from ..data.errors import UsageError, unknown

# By the start of the entry point: the extra, and a module that it installs.
_EXTRAS = {
    "gymnasium.envs.box2d": ("box2d", "Box2D"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
    "ale_py": ("atari", "cv2"),
}


def _require(name: str, extra: str, module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UsageError(
            f'{name} needs the {extra} extra. In Lockstep\'s folder, run: pip install ".[{extra}]"'
        )


def _import_atari() -> Any:
    ale_py = importlib.import_module("ale_py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return ale_py


def find_spec(name: str) -> EnvSpec:
    """The registered environment. A name without a version means the newest."""
    if name not in gymnasium.registry and (name.startswith("ALE/") or "NoFrameskip" in name):
        _require(name, "atari", "ale_py")
        _import_atari()
    versions = [spec for spec in gymnasium.registry.values() if spec.id.rpartition("-v")[0] == name]
    spec = gymnasium.registry.get(name) or max(
        versions, key=lambda spec: spec.version or 0, default=None
    )
    if spec is None:
        raise unknown("environment", name, gymnasium.registry)
    for prefix, (extra, module) in _EXTRAS.items():
        if str(spec.entry_point).startswith(prefix):
            _require(name, extra, module)
    return spec


def make(spec: EnvSpec, **arguments: Any) -> gymnasium.Env:
    """`gymnasium.make` without its checker, since the batch checks observations itself."""
    if str(spec.entry_point).startswith("ale_py"):
        _import_atari()
    return gymnasium.make(spec, **arguments | {"disable_env_checker": True})
