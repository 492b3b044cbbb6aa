"""Finding a gymnasium id, with the nearest name or the install command when that fails."""

import importlib
import importlib.util
import sys
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from ...data.errors import UsageError, unknown

_MUJOCO = "gymnasium.envs.mujoco"
# By the start of the entry point: the extra, and a module that it installs.
_EXTRAS = {
    "gymnasium.envs.box2d": ("box2d", "Box2D"),
    _MUJOCO: ("mujoco", "mujoco"),
    "ale_py": ("atari", "cv2"),
}
_MINIGRID_IDS = ("MiniGrid-", "BabyAI-")
_OTHER_LIBRARIES = {
    "gym": "It is written for the old gym API. Port it to gymnasium, or pass a function that wraps "
    "it in shimmy's GymV21CompatibilityV0, or GymV26CompatibilityV0 if its step gives five values.",
    "dm_env": "Wrap it in shimmy's DmControlCompatibilityV0.",
    "stable_baselines3": "In place of a VecEnv, pass the function that makes one of its members.",
    "pettingzoo": "It has several players, and Lockstep needs an environment with one.",
}


def _require(name: str, extra: str, module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UsageError(
            f'{name} needs the {extra} extra. In Lockstep\'s folder, run: pip install ".[{extra}]"'
        )


def _import_atari() -> None:
    ale_py = importlib.import_module("ale_py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def _registered(name: str) -> EnvSpec | None:
    versions = [spec for spec in gymnasium.registry.values() if spec.id.rpartition("-v")[0] == name]
    return gymnasium.registry.get(name) or max(
        versions, key=lambda spec: spec.version or 0, default=None
    )


def _find(name: str) -> EnvSpec | None:
    if not _registered(name) and name.startswith(_MINIGRID_IDS):
        _require(name, "minigrid", "minigrid")
        importlib.import_module("minigrid")
    if not _registered(name) and ":" not in name and importlib.util.find_spec("ale_py"):
        _import_atari()
    return _registered(name)


def is_atari(name: str) -> bool:
    """Whether an id is one of ale-py's, of any generation."""
    if name.startswith("ALE/") or "NoFrameskip" in name:
        return True
    spec = _find(name)
    return spec is not None and str(spec.entry_point).startswith("ale_py")


def family_name(name: str) -> str:
    """The id, with `ALE/` before any Atari game's and `MuJoCo/` before gymnasium's bodies'."""
    if is_atari(name):
        return name if name.startswith("ALE/") else f"ALE/{name}"
    spec = _find(name)
    return f"MuJoCo/{spec.id}" if spec and str(spec.entry_point).startswith(_MUJOCO) else name


def check_not_old_gym(name: str) -> None:
    """Refuses an id that only the old `gym` package knows."""
    registry = getattr(getattr(sys.modules.get("gym"), "envs", None), "registry", {})
    if name in getattr(registry, "env_specs", registry):
        raise UsageError(f"{name} is registered with gym, not gymnasium. {_OTHER_LIBRARIES['gym']}")


def not_an_environment(thing: object) -> UsageError:
    """The error for what a function gave, with the remedy if it is another library's."""
    packages = (kind.__module__.partition(".")[0] for kind in type(thing).__mro__)
    remedy = next((_OTHER_LIBRARIES[name] for name in packages if name in _OTHER_LIBRARIES), "")
    text = f"it gave {thing!r:.80}, which is not a gymnasium or TF-Agents environment. {remedy}"
    return UsageError(text.strip())


def find_spec(name: str) -> EnvSpec:
    """The registered environment. A name without a version means the newest."""
    spec = _find(name)
    if spec is None:
        if is_atari(name):
            _require(name, "atari", "ale_py")
        check_not_old_gym(name)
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
