"""From an id, instance, vector environment or factory to a batch on the right simulator."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from ..data.errors import UsageError
from ..data.machine import available_cores
from ..data.spaces import action_mask, array_dtype, map_space
from . import lookup
from .environment import Environment
from .failures import close_all, failure, same_object
from .host import GymnasiumBatch
from .masks import ActionMask, VectorActionMask, mask_source, single_spaces
from .processes import Layout, ProcessBatch
from .recipe import Recipe, check_space
from .tf_agents_env import is_tf_agents, members
from .vector import VectorBatch, close_vector, obstacle
from .watchdog import Watchdog
from .wrappers import idle_action, layers

# What workers cost, in seconds: to start, and to wake them and hear back on each step.
_WORKER_START, _WORKER_ROUND_TRIP = 0.5, 100e-6
_PROBE_STEPS, _PROBE_SECONDS = 30, 0.1


def _step_limit(env: Any) -> int | None:
    timed = [own for own in layers(env) if isinstance(own, gymnasium.wrappers.TimeLimit)]
    return min((own._max_episode_steps for own in timed), default=None)


def _single_spec(envs: VectorEnv) -> EnvSpec | None:
    """For a natively vectorised id that resets late, such as CartPole's: its single environment."""
    native = not isinstance(envs, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv)
    if not (native and obstacle(envs) and envs is envs.unwrapped and envs.spec):
        return None
    vector_only = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers")
    kwargs = {key: value for key, value in envs.spec.kwargs.items() if key not in vector_only}
    limit = kwargs.pop("max_episode_steps", envs.spec.max_episode_steps)
    single = dataclasses.replace(envs.spec, kwargs=kwargs, max_episode_steps=limit)
    return single if single.entry_point else None


class EnvironmentSource:
    """Makes batches of the user's environment.

    Args:
        env: A gymnasium id; a gymnasium, vector or TF-Agents environment; or a function that makes
            one, which is given the environment's index if it takes an argument.
        name: For messages.
        kwargs: For the id or the function.
        wrappers: Functions from one gymnasium environment to another.
        max_episode_steps: A step limit.
        timing: The arguments of `wrappers.Latency`.
        action_masks: Whether to look for a mask of legal actions.
        timeout: Seconds that a call to an environment may take; 0 for no limit.

    Attributes:
        fixed_size: The only batch size there is, if `env` is itself a batch.
        shared: Whether all batches step the same objects, so that one disturbs the others.
    """

    def __init__(
        self,
        env: Any,
        name: str | None = None,
        *,
        kwargs: Mapping[str, Any] | None = None,
        wrappers: Sequence[Callable] = (),
        max_episode_steps: int | None = None,
        timing: Mapping[str, Any] | None = None,
        action_masks: bool = True,
        timeout: float = 0,
    ) -> None:
        self.name = name or str(env)
        self._timeout = timeout
        self.fixed_size: int | None = None
        if kwargs and not (isinstance(env, str) or callable(env)):
            raise UsageError(
                "env_kwargs needs an id or a function, but env is an environment already."
            )
        if isinstance(env, str):
            env = lookup.find_spec(env)
        elif is_tf_agents(env):
            singles = members(env)
            is_batch = len(singles) > 1 or singles[0].batched
            self.fixed_size, env = (len(singles), singles) if is_batch else (None, singles[0])
        self.shared = isinstance(env, VectorEnv | list)
        self.recipe = Recipe(self.name, env, kwargs or {}, wrappers, max_episode_steps, timing)
        first: Any = env if isinstance(env, VectorEnv) else self.recipe(0)
        if isinstance(first, VectorEnv):
            self.fixed_size = first.num_envs
            if spec := _single_spec(first):
                self._close(first)
                self.recipe = dataclasses.replace(self.recipe, source=spec, kwargs={})
                self.shared, first = False, self.recipe(0)
        self._first, self._is_vector = first, isinstance(first, VectorEnv)
        self.max_episode_steps = _step_limit(first)
        try:
            if isinstance(first, VectorEnv):
                self._check_vector(first)
            if action_masks:
                first = self._find_mask(first)
        except BaseException:
            self._close(first, failed=True)
            raise
        self.observation_space, self.action_space = single_spaces(first)
        self._close(first)

    def _close(self, env: Any, failed: bool = False) -> None:
        if self.shared:
            return
        if isinstance(env, VectorEnv):
            close_vector(self.name, env, failed=failed)
        else:
            close_all(self.name, [env.close])

    def _check_vector(self, envs: VectorEnv) -> None:
        if self.recipe.wrappers or self.recipe.max_episode_steps or self.recipe.timing:
            raise UsageError(
                "Wrappers, step limits and latency apply to single environments, "
                "not to a vector one."
            )
        if remedy := obstacle(envs):
            raise UsageError(
                f"{self.name} resets a step late and cannot reset one environment alone. "
                f"{remedy}, or pass an id or a function that makes one environment."
            )
        try:
            for kind, space in zip(("observation", "action"), single_spaces(envs), strict=True):
                check_space(kind, space)
        except UsageError as error:
            raise failure(f"Could not use {self.name}", error) from None

    def _find_mask(self, env: Any) -> Any:
        """The environment with its mask, if any, in its observations."""
        with contextlib.closing(Watchdog(self._timeout)) as watchdog:
            watchdog.task = "reset"
            try:
                source = mask_source(env)
            except (Exception, SystemExit) as error:
                raise failure(f"{self.name} failed to reset", error) from error
        if not source:
            return env
        self.recipe = dataclasses.replace(self.recipe, mask_source=source)
        return VectorActionMask(env, source) if self._is_vector else ActionMask(env, source)

    def has_wrapper(self, kind: type) -> bool:
        """Whether the environment is inside a wrapper of this class."""
        return any(isinstance(own, kind) for own in layers(self._first))

    def _graph(self, num_envs: int) -> Environment | None:
        recipe = self.recipe
        if not isinstance(recipe.source, EnvSpec) or recipe.wrappers or recipe.timing:
            return None
        from .classic import find_twin
        from .graph import GraphEnvironment

        twin = find_twin(self._first)  # type: ignore
        return GraphEnvironment(self.name, twin, num_envs, self.max_episode_steps) if twin else None

    def _seconds_per_step(self) -> float:
        """Times a few steps of one more environment."""
        with GymnasiumBatch(self.name, self.recipe, [0], self._timeout) as batch:
            observation, seconds, space = batch.reset(0), [], batch.action_space
            while len(seconds) < _PROBE_STEPS and sum(seconds) < _PROBE_SECONDS:
                mask = action_mask(observation)
                if mask is None:
                    action = idle_action(space)
                elif isinstance(space, spaces.Discrete):
                    action = space.sample((np.ravel(mask) > 0).astype(np.int8))
                else:
                    return 0.0
                action = map_space(
                    lambda leaf, one: np.array([one], array_dtype(leaf)), space, action
                )
                start = time.perf_counter()
                observation = batch.step(action).observation
                seconds.append(time.perf_counter() - start)
        return float(np.median(seconds))

    def _workers_pay(self, num_envs: int, workers: int, steps: int) -> bool:
        if workers < 2 or self.shared:
            return False
        saved = self._seconds_per_step() * num_envs * (1 - 1 / workers) - _WORKER_ROUND_TRIP
        return saved > _WORKER_ROUND_TRIP / 2 and saved * steps / num_envs > 2 * _WORKER_START

    def _host(self, num_envs: int, simulator: str, workers: int, steps: int) -> Environment:
        if self._is_vector:
            envs = self.recipe.source if self.shared else self.recipe(0)
            if not self.shared and envs is self._first:
                raise same_object(self.name)
            return VectorBatch(
                self.name, envs, self._timeout, not self.shared, self.recipe.mask_source
            )
        layout = Layout(self.observation_space, self.action_space, num_envs)
        if simulator == "processes":
            return ProcessBatch(self.name, self.recipe, layout, workers, self._timeout)
        if simulator == "auto" and self._workers_pay(num_envs, workers, steps):
            # An environment that workers cannot make still runs here.
            with contextlib.suppress(UsageError):
                return ProcessBatch(self.name, self.recipe, layout, workers, self._timeout)
        return self._batch(self.recipe, num_envs)

    def make(
        self,
        num_envs: int,
        simulator: str = "gymnasium",
        *,
        workers: int | None = None,
        steps: int = 0,
    ) -> Environment:
        """A new batch. "auto" picks the fastest simulator for a run of `steps` steps."""
        if simulator == "processes" and self._is_vector:
            raise UsageError("A vector environment runs as it is. Leave out --simulator=processes.")
        environment = self._graph(num_envs) if simulator in ("auto", "graph") else None
        if environment is None:
            if simulator == "graph":
                raise UsageError(
                    f"{self.name} has no graph twin with these arguments and wrappers. "
                    "Use --simulator=auto."
                )
            environment = self._host(
                num_envs, simulator, min(workers or available_cores(), num_envs), steps
            )
        environment.max_episode_steps = self.max_episode_steps
        return environment

    def for_play(self, num_envs: int, trained_with: int) -> Environment:
        """A batch for evaluation. A factory only gets the indices that it got in training."""
        if self._is_vector:
            return self.make(num_envs)
        return self._batch(dataclasses.replace(self.recipe, count=trained_with), num_envs)

    def for_viewing(self, render_mode: str) -> GymnasiumBatch:
        """One environment that renders in that mode, if it takes one."""
        if self._is_vector or self.shared:
            raise UsageError(
                f"{self.name} is a batch, which cannot be drawn. Pass one environment as env."
            )
        modes = self._first.metadata.get("render_modes") or ()
        if render_mode == "human" and not {"human", "rgb_array"} & set(modes):
            raise UsageError(f"{self.name} cannot draw itself: its render_modes are {list(modes)}.")
        recipe = self.recipe
        if render_mode == "human" and render_mode not in modes:
            wrappers = [*recipe.wrappers, gymnasium.wrappers.HumanRendering]
            render_mode, recipe = "rgb_array", dataclasses.replace(recipe, wrappers=wrappers)
        drawn = render_mode if render_mode in modes else None
        return self._batch(dataclasses.replace(recipe, render_mode=drawn), 1)

    def _batch(self, recipe: Recipe, num_envs: int) -> GymnasiumBatch:
        batch = GymnasiumBatch(self.name, recipe, range(num_envs), self._timeout)
        batch.max_episode_steps = self.max_episode_steps
        return batch
