"""Playing an object's copies, to learn whether they are faithful, or why they cannot be."""

import contextlib
import copy
import itertools
import math
import time
import zlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...data.boxes import is_text, to_utf8
from ...data.seeds import seeded_globals
from ...data.spaces import action_mask, map_space
from ...data.transition import Nest
from ..host.controls import show_own_rewards
from ..host.masks import ActionMask, mask_source
from ..host.tf_agents_env import TfAgentsEnv, is_tf_agents
from .copies import Template, owns_a_resource
from .description import describe, differences
from .generators import generators_among, parts, reseed

_STEPS, _EPISODES, _SECONDS = 48, 32, 0.5
_MAX_NUMBERS, _MAX_PERIOD = 1024, 4


class NotCopyable(Exception):
    """Its text says why, to follow the environment's name."""


class _Trial:
    """Plays an environment with actions and luck that follow from a seed."""

    def __init__(self, env: Any, seed: int) -> None:
        self.env = TfAgentsEnv(env, owns=True) if is_tf_agents(env) else env
        self._seed = seed

    def _numbers(self, observation: Nest, reward: Nest = 0) -> np.ndarray:
        found: list[np.ndarray] = []

        def add(leaf: spaces.Space, value: Nest) -> None:
            if is_text(leaf):
                found.append(np.array([zlib.crc32(to_utf8(value, "observation")) % 1000]))
            else:
                found.append(np.asarray(spaces.flatten(leaf, value)).ravel())

        map_space(add, self.env.observation_space, observation)
        flat = np.concatenate(found)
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
        if any(map(owns_a_resource, parts(env, stop=set(map(id, first.rebuilt))))):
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
