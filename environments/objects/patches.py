"""Carrying to workers what the user has changed in an environment's modules and classes.

A worker imports them anew, and so would train on the environment as its package ships it.
"""

import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium

from ..wrappers import layers

Patch = tuple[object, str, object]
_SKIPPED = ("__main__", "builtins", "typing", "abc")
_MAX_DEPTH = 8


def _is_constant(value: Any, depth: int = 0) -> bool:
    if type(value) in (tuple, list, dict):
        items = [*value, *value.values()] if type(value) is dict else value
        is_small = 0 < len(items) < 1000 and depth < _MAX_DEPTH
        return is_small and all(_is_constant(item, depth + 1) for item in items)
    return type(value) in (bool, int, float, str)


def _is_planted(value: object, module: str) -> bool:
    """Whether this is a function that a script has put into the module."""
    if not isinstance(value, types.FunctionType):
        return False
    origin = value.__globals__.get("__name__")
    return origin != module and (origin == "__main__" or "<" in value.__qualname__)


def _in(owner: object, module: str) -> Iterator[Patch]:
    for name, value in vars(owner).items():
        is_public = not name.startswith(("__", "_abc", "_is_"))
        if (is_public and _is_constant(value)) or _is_planted(value, module):
            yield owner, name, value


def _patches(kinds: Iterable[type]) -> Iterator[Patch]:
    for kind in dict.fromkeys(base for each in kinds for base in each.__mro__):
        module = sys.modules.get(kind.__module__)
        # The others are Python's own, or travel whole.
        if getattr(module, kind.__qualname__, None) is kind and kind.__module__ not in _SKIPPED:
            for owner in (module, kind):
                yield from _in(owner, kind.__module__)


def _descendants(kind: type) -> list[type]:
    return [kind, *(found for child in type.__subclasses__(kind) for found in _descendants(child))]


def _is_users(name: str, module: object) -> bool:
    """Whether a module is neither Python's, nor an installed package's, nor the script."""
    file = vars(module).get("__file__") if type(module) is types.ModuleType else None
    is_apart = name.partition(".")[0] in (*_SKIPPED, "__mp_main__", "lockstep")
    installed = (sys.prefix, sys.base_prefix)
    return bool(file) and not (is_apart or "-packages" in file or file.startswith(installed))


def in_process() -> dict[str, list[Patch]]:
    """By module: those of all imported environments, and the constants of the user's modules."""
    found = {
        name: list(_in(module, name))
        for name, module in sys.modules.copy().items()
        if _is_users(name, module)
    }
    for patch in _patches(_descendants(gymnasium.Env)):
        owner: Any = patch[0]
        name = owner.__module__ if isinstance(owner, type) else owner.__name__
        found.setdefault(name, []).append(patch)
    return found


def is_patched(env: gymnasium.Env) -> bool:
    """Whether a script has replaced a method of the environment's class."""
    kind = type(env.unwrapped)
    return any(_is_planted(value, kind.__module__) for value in vars(kind).values())


def apply(patches: list[Patch], result: object = None) -> object:
    """Makes the changes here, and returns `result`."""
    for owner, name, value in patches:
        if isinstance(present := vars(owner).get(name), dict) and isinstance(value, dict):
            present.update(value)  # Other modules may have imported it by name.
        else:
            setattr(owner, name, value)
    return result


class WithPatches:
    """Pickles as `factory`, having first set the constants of `env`'s code as they are here."""

    def __init__(self, factory: object, env: object) -> None:
        self._arguments = (list(_patches(map(type, layers(env)))), factory)

    def __reduce__(self) -> tuple:
        return apply, self._arguments
