"""More environments from one object, by copying it with its edits and its lambdas."""

import contextlib
import copy
import functools
import gc
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.utils import EzPickle

from .generators import parts

_MAX_CLOSURES = 3


def owns_a_resource(part: object) -> bool:
    """Whether a copy would free what the original still uses, such as a physics server."""
    finaliser = getattr(type(part), "__del__", None)
    return isinstance(finaliser, types.FunctionType) and not isinstance(part, gymnasium.Env)


def _can_copy(value: object, rebuilt: list[EzPickle]) -> bool:
    try:
        memo = {id(whole): whole for whole in rebuilt}
        if any(map(owns_a_resource, parts(value, stop=memo.keys()))):
            return False
        copy.deepcopy(value, memo)
    except Exception:
        return False
    return True


def _edits(holder: object, path: tuple, rebuilt: list[EzPickle]) -> Iterator[tuple[tuple, object]]:
    """The attributes that can be copied, by path. Of one that cannot, those that it holds."""
    for name, value in vars(holder).items():
        if _can_copy(value, rebuilt):
            yield (*path, name), value
        elif not path and type(value).__module__.startswith("gymnasium"):
            yield from _edits(value, (name,), rebuilt)


def _referents(function: types.FunctionType) -> list[object]:
    """What a function refers to: in its closure, its defaults and its module."""
    scope = function.__globals__
    named = [scope[name] for name in function.__code__.co_names if name in scope]
    return [
        *gc.get_referents(*(function.__closure__ or ())),
        *(function.__defaults__ or ()),
        *named,
    ]


def _leads_to(value: object, ours: set[int], depth: int = _MAX_CLOSURES) -> bool:
    """Whether the value is one of `ours`, or something to call that works on one."""
    if isinstance(value, types.FunctionType):
        return depth > 0 and any(_leads_to(part, ours, depth - 1) for part in _referents(value))
    if isinstance(value, types.MethodType):
        return id(value.__self__) in ours
    if isinstance(value, functools.partial):
        return any(_leads_to(part, ours, depth) for part in (value.func, *value.args))
    return id(value) in ours


def _rebind(
    function: types.FunctionType, twin: types.FunctionType, memo: dict, ours: set[int]
) -> None:
    """Points a function's copy at the copies of whatever the function refers to."""

    def counterpart(value: object) -> object:
        return copy.deepcopy(value, memo) if _leads_to(value, ours) else value

    for cell, new in zip(function.__closure__ or (), twin.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is empty.
            new.cell_contents = counterpart(cell.cell_contents)
    twin.__defaults__ = tuple(map(counterpart, function.__defaults__ or ()))
    twin.__kwdefaults__ = function.__kwdefaults__
    if twin.__globals__ is not function.__globals__:
        for name in twin.__globals__.keys() & function.__code__.co_names:
            twin.__globals__[name] = counterpart(twin.__globals__[name])


def _blank_twins(
    roots: list[object], ours: set[int]
) -> dict[types.FunctionType, types.FunctionType]:
    """A function for `_rebind` to fill in, for each that leads to one of `ours`."""
    twins, waiting = {}, list(roots)
    while waiting:
        function = waiting.pop()
        if (
            isinstance(function, types.FunctionType)
            and function not in twins
            and _leads_to(function, ours)
        ):
            waiting += _referents(function)
            scope = function.__globals__
            names = scope.keys() & function.__code__.co_names
            twins[function] = types.FunctionType(
                function.__code__,
                dict(scope) if any(_leads_to(scope[name], ours) for name in names) else scope,
                closure=tuple(types.CellType() for _ in function.__closure__ or ()),
            )
    return twins


@contextlib.contextmanager
def _functions_from_memo() -> Iterator[None]:
    """Makes `deepcopy` look functions up in its memo, which it has no public way to do."""
    from unittest import mock  # It is slow to import, and few environments need it.

    internals: Any = copy
    atomic = internals._atomic_types - {types.FunctionType}
    otherwise = {types.FunctionType: lambda function, memo: function}
    with (
        mock.patch.dict(internals._deepcopy_dispatch, otherwise),
        mock.patch.object(copy, "_atomic_types", atomic),
    ):
        yield


class Template:
    """Copies an environment as it is now, also in a worker that this was pickled for.

    `deepcopy` alone falls short twice. It rebuilds an `EzPickle`, as are all of gymnasium's MuJoCo,
    Box2D and Atari environments, from its constructor's arguments, so later edits are laid over
    it here. And it leaves a lambda that refers to the environment pointing at the original.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.rebuilt = [part for part in parts(env) if isinstance(part, EzPickle)]
        self._edits = [(whole, list(_edits(whole, (), self.rebuilt))) for whole in self.rebuilt]
        self.is_whole = all(
            len(vars(whole)) == sum(len(path) == 1 for path, _ in edits)
            for whole, edits in self._edits
        )

    def _apply_edits(self, edits: list) -> None:
        for whole, attributes in edits:
            for (*path, name), value in attributes:
                vars(functools.reduce(getattr, path, whole))[name] = value

    def __setstate__(self, state: dict) -> None:
        vars(self).update(state)
        self._apply_edits(self._edits)

    def __call__(self) -> Any:
        found = list(parts(self.env))
        ours = {id(part) for part in found if not isinstance(part, tuple | types.FunctionType)}
        twins = _blank_twins(found, ours)
        memo: dict[int, object] = {id(function): twin for function, twin in twins.items()}
        with _functions_from_memo() if twins else contextlib.nullcontext():
            env, edits = copy.deepcopy((self.env, self._edits), memo)
            self._apply_edits(edits)
            for function, twin in twins.items():
                _rebind(function, twin, memo, ours)
        return env
