"""More environments from one object: faithful copies, or the reason why there can be none."""

import contextlib
import copy
import functools
import gc
import itertools
import math
import time
import types
from collections.abc import Iterator
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle

from ...data.seeds import seeded_globals
from ...data.spaces import action_mask
from ...data.transition import Nest
from ..host.controls import show_own_rewards
from ..host.masks import ActionMask, mask_source
from ..host.tf_agents_env import TfAgentsEnv, is_tf_agents
from .description import describe, differences
from .generators import generators_among, parts, reseed

_STEPS, _EPISODES, _SECONDS = 48, 32, 0.5
_MAX_NUMBERS, _MAX_PERIOD, _MAX_CLOSURES = 1024, 4, 3


class NotCopyable(Exception):
    """Its text says why, to follow the environment's name."""


def _owns_a_resource(part: object) -> bool:
    """Whether a copy would free what the original still uses, such as a physics server."""
    finaliser = getattr(type(part), "__del__", None)
    return isinstance(finaliser, types.FunctionType) and not isinstance(part, gymnasium.Env)


def _can_copy(value: object, rebuilt: list[EzPickle]) -> bool:
    try:
        memo = {id(whole): whole for whole in rebuilt}
        if any(map(_owns_a_resource, parts(value, stop=memo.keys()))):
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


class _Trial:
    """Plays an environment with actions and luck that follow from a seed."""

    def __init__(self, env: Any, seed: int) -> None:
        self.env = TfAgentsEnv(env, owns=True) if is_tf_agents(env) else env
        self._seed = seed

    def _numbers(self, observation: Nest, reward: Nest = 0) -> np.ndarray:
        flat = np.asarray(spaces.flatten(self.env.observation_space, observation)).ravel()
        return np.append(flat[:: math.ceil(len(flat) / _MAX_NUMBERS)], reward).astype(float)

    def play(self, *, one_step_each: bool = False) -> Iterator[np.ndarray]:
        """What each reset and step shows. With `one_step_each`, the action is always the same."""
        source, actions = mask_source(self.env), copy.deepcopy(self.env.action_space)
        env = ActionMask(self.env, source) if source else self.env
        self.env, seed = env, self._seed
        actions.seed(0)
        reseed(generators_among(parts(env)), seed)
        while True:
            observation, done, seed = env.reset(seed=seed)[0], False, None
            yield self._numbers(observation)
            while not done:
                if one_step_each:
                    actions.seed(0)
                if (mask := action_mask(observation)) is None:
                    action = actions.sample()
                elif isinstance(actions, spaces.Discrete):
                    action = actions.start + np.argmax(np.ravel(mask) > 0)
                else:
                    break
                observation, reward, *ended, _ = env.step(action)
                yield self._numbers(observation, reward)
                done = one_step_each or any(ended)


def _take(rows: Iterator[np.ndarray], count: int, seed: int = 0) -> np.ndarray:
    """The first `count` rows, or those that a slow environment gives in time."""
    taken, deadline = [], time.monotonic() + _SECONDS
    with seeded_globals(seed):
        for row in itertools.islice(rows, count):
            taken.append(row)
            if time.monotonic() > deadline:
                break
    return np.array(taken)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    count = min(len(first), len(second))
    return np.allclose(first[:count], second[:count], equal_nan=True)


def _beside(rows: Iterator[np.ndarray], others: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    for row in rows:
        with seeded_globals(1):
            next(others)
        yield row


def _share_luck(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether some number [episode, number] jumps about, and does so alike under two seeds.

    A counter, a drift or a short cycle is not luck.
    """
    if min(len(first), len(second)) < _EPISODES:
        return False
    suspect = (first == second).all(0) & ((first != np.median(first, 0)).sum(0) >= _EPISODES // 4)
    moves = np.diff(first, axis=0)
    suspect &= np.minimum((moves > 0).sum(0), (moves < 0).sum(0)) >= _EPISODES // 8
    for period in range(1, _MAX_PERIOD + 1):
        suspect &= ~np.isclose(np.diff(first[period:] - first[:-period], axis=0), 0).all(0)
    return bool(suspect.any())


def _check_behaviour(original: gymnasium.Env, is_whole: bool, copies: list[gymnasium.Env]) -> None:
    alone, again, disturbed = (_Trial(env, 1).play() for env in copies[:3])
    before, idle = describe(original), describe(copies[5])
    expected = _take(alone, _STEPS)
    common = differences(idle, describe(copies[5]))
    if set(differences(before, describe(original))).difference(common):
        raise NotCopyable("has copies that act on the object itself")
    if not is_whole and not _agree(expected, _take(_Trial(original, 1).play(), _STEPS)):
        raise NotCopyable(
            "has parts that cannot be copied, and a copy without them behaves otherwise"
        )
    if _agree(expected, _take(again, _STEPS)) and not _agree(
        expected, _take(_beside(disturbed, _Trial(copies[3], 2).play()), _STEPS)
    ):
        raise NotCopyable("has copies that disturb each other, since they share some state")
    episodes = []
    for seed, env in enumerate(copies[4:]):
        show_own_rewards(env, True)
        rows = _Trial(env, seed).play(one_step_each=True)
        episodes.append(_take(map(np.concatenate, zip(rows, rows, strict=False)), _EPISODES, seed))
    if _share_luck(*episodes):
        raise NotCopyable("keeps its luck where no seed reaches, so all copies would play alike")


def faithful_template(env: Any) -> tuple[Template, dict[str, str]]:
    """A template whose copies act as `env` does, apart from each other, and with other luck.

    Also returns the description of `env`, less what playing changes.
    """
    try:
        first = Template(env)
        if any(map(_owns_a_resource, parts(env, stop=set(map(id, first.rebuilt))))):
            raise TypeError("it holds a resource")
        # What happens to the object later reaches neither training nor its evaluations.
        template = Template(first())
        copies = [template() for _ in range(6)]
    except Exception as error:
        raise NotCopyable(f"cannot be copied ({error!s:.100})") from error
    described = describe(env)
    if lost := differences(described, describe(copies[0])):
        raise NotCopyable(f"differs from its copies in {', '.join(lost)}")
    # An environment that fails here will fail in training too, which can say where and why.
    try:
        _check_behaviour(env, first.is_whole, copies)
    except NotCopyable, TimeoutError:
        raise
    except Exception, SystemExit:
        pass
    played = {key for duplicate in copies for key in differences(described, describe(duplicate))}
    # Not sooner: closing a copy that shares a simulator with `env` would close that.
    for duplicate in copies:
        with contextlib.suppress(Exception):
            duplicate.close()
    return template, {key: value for key, value in described.items() if key not in played}
