"""Asking a goal environment what other goals would have paid."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from ...data.boxes import is_text
from ...data.buffers.goals import are_alike
from ...data.errors import UsageError
from ...data.spaces import ACHIEVED_KEY, DESIRED_KEY, has_goals, leaves, map_space
from ...data.transition import Nest
from ..environment import Environment
from ..failures import failure, warn_once
from ..wrappers import layers
from .batch import in_own_type, split_actions
from .pacing import legal_actions

_TRIAL_STEPS = 23


def _goal_space(name: str, space: Any) -> spaces.Space:
    if not has_goals(space):
        raise UsageError(
            f"hindsight needs a Dict observation with {ACHIEVED_KEY} and {DESIRED_KEY}, "
            f"but {name} has {space!s:.200}."
        )
    achieved, desired = (list(leaves(space[key])) for key in (ACHIEVED_KEY, DESIRED_KEY))
    shapes = [[(path, leaf.shape) for path, leaf in goal] for goal in (achieved, desired)]
    if shapes[0] != shapes[1] or any(is_text(leaf) for _, leaf in achieved):
        raise UsageError(
            f"hindsight needs an {ACHIEVED_KEY} and a {DESIRED_KEY} that are numbers of one "
            f"shape, but {name} has {space[ACHIEVED_KEY]} and {space[DESIRED_KEY]}."
        )
    return space[ACHIEVED_KEY]


def _method(env: Any, name: str) -> Callable | None:
    """That of the outermost layer that has it, or of a vector environment's first member."""
    for layer in layers(env):
        if callable(method := getattr(layer, name, None)):
            return method
    if isinstance(layer, SyncVectorEnv):
        return _method(layer.envs[0], name)
    if isinstance(layer, AsyncVectorEnv):
        with layer.env_fns[0]() as member:
            return _method(member, name)
    return None


def _joined(space: spaces.Space, *batches: Nest) -> Nest:
    return map_space(lambda _, *rows: np.concatenate(rows), space, *batches)


def _play(batch: Environment, space: spaces.Space) -> tuple[Nest, Nest, np.ndarray]:
    """The achieved and desired goals after some random steps, and their rewards."""
    actions, observation, steps, rewards = copy.deepcopy(batch.action_space), batch.reset(0), [], []
    actions.seed(0)
    for _ in range(_TRIAL_STEPS):
        action = legal_actions(actions, observation, batch.num_envs, idles=False)
        step = copy.deepcopy(batch.step(action))
        observation = step.observation
        steps.append(step.next_observation)
        rewards.append(step.reward)
    achieved, desired = (
        _joined(space, *(step[key] for step in steps)) for key in (ACHIEVED_KEY, DESIRED_KEY)
    )
    return achieved, desired, np.concatenate(rewards)


class _Rule:
    """One method of `(achieved, desired, info)`, called on whole batches if it is fit for them."""

    def __init__(self, what: str, method: Callable, space: spaces.Space, *trial: Nest) -> None:
        self._what, self._method, self._space = what, method, space
        expected = self._checked(*trial, at_once=False)
        try:
            found = self._checked(*trial, at_once=True)
            self.takes_batches = bool(np.allclose(found, expected, atol=1e-5))
        except UsageError:
            self.takes_batches = False

    def __call__(self, achieved: Nest, desired: Nest) -> np.ndarray:
        return self._checked(achieved, desired, at_once=self.takes_batches)

    def _call(self, achieved: Nest, desired: Nest, at_once: bool) -> np.ndarray:
        space, counts = self._space, []
        map_space(lambda _, rows: counts.append(len(rows)), space, achieved)
        if at_once:
            goals = (map_space(in_own_type, space, goal) for goal in (achieved, desired))
            results = self._method(*goals, np.full(counts[0], {}))
        else:
            rows = zip(split_actions(space, achieved), split_actions(space, desired), strict=True)
            results = [self._method(*row, {}) for row in rows]
        return np.asarray(results, np.float32).reshape(counts[0])

    def _checked(self, achieved: Nest, desired: Nest, *, at_once: bool) -> np.ndarray:
        try:
            results = self._call(achieved, desired, at_once)
            if not np.isfinite(results).all():
                raise UsageError("it gave NaN or an infinite value.")
        except Exception as error:
            raise failure(
                f"{self._what} failed on other goals, with an empty info", error
            ) from None
        return results


class GoalRules:
    """An environment's `compute_reward`, and its `compute_terminated` if it has one.

    Args:
        env: Has those methods. It is never stepped, and may have been closed.
        batch: Of the same environment, to try them on.

    Attributes:
        rewards: Gives the reward for each pair of goals.
    """

    def __init__(self, env: Any, batch: Environment) -> None:
        name, space = batch.name, _goal_space(batch.name, batch.observation_space)
        if not (compute_reward := _method(env, "compute_reward")):
            raise UsageError(f"hindsight needs a compute_reward method, which {name} lacks.")
        achieved, desired, paid = _play(batch, space)
        # Random steps seldom reach a goal, so half of the trial is of goals that were reached.
        trial = [_joined(space, achieved, goal) for goal in (achieved, desired)]

        def rule(what: str, method: Callable) -> _Rule:
            return _Rule(f"The {what} of {name}", method, space, *trial)

        self.rewards = rule("compute_reward", compute_reward)
        compute_terminated = _method(env, "compute_terminated")
        self._terminated = compute_terminated and rule("compute_terminated", compute_terminated)
        computed = self.rewards(achieved, desired)
        if (differs := ~are_alike(computed, paid)).mean() > 0.5:
            raise UsageError(
                f"A step of {name} paid {paid[differs][0]:g}, where its compute_reward gives "
                f"{computed[differs][0]:g}. hindsight needs them to agree. If a wrapper changes "
                "the rewards or the goals, give it a compute_reward too."
            )
        if not self.rewards.takes_batches:
            warn_once(f"The compute_reward of {name} takes no batches, so hindsight is slow.")

    def endings(self, achieved: Nest, desired: Nest) -> np.ndarray:
        """Whether each pair of goals would terminate its episode."""
        return self._terminated(achieved, desired) > 0 if self._terminated else np.array(False)
