"""From an id, instance, vector environment or factory to a batch on the right simulator."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from ...data.errors import UsageError
from ...data.machine import available_cores, has_posix
from ...data.seeds import seeded_globals
from ..environment import Environment
from ..failures import close_all, failure, same_object
from ..objects.copies import Template
from ..objects.description import describe, differences, is_library
from ..objects.patches import WithPatches
from ..objects.trials import NotCopyable, faithful_template
from ..wrappers import WRAPPERS, StepLimit, atari, layers
from . import controls, lookup, pacing
from .batch import GymnasiumBatch, own_generators
from .goals import GoalRules
from .identity import Identity
from .masks import ActionMask, VectorActionMask, mask_source, single_spaces
from .processes import Layout, ProcessBatch
from .recipe import NO_LIMIT, Recipe, check_space
from .text import with_utf8
from .tf_agents_env import is_tf_agents, members
from .vectors import resets
from .vectors.batch import VectorBatch, close_vector
from .vectors.envpool import is_envpool
from .watchdog import Watchdog

_TRIES_FOR_CHANCE = 8
_MAX_FRAME_RATE = 50

AnyEnv = gymnasium.Env | VectorEnv


def _step_limit(env: gymnasium.Env) -> int | None:
    limits = []
    for layer in layers(env):
        if isinstance(layer, StepLimit) and layer.limit:
            return layer.limit
        if isinstance(layer, gymnasium.wrappers.TimeLimit) and layer._max_episode_steps < NO_LIMIT:
            limits.append(layer._max_episode_steps)
    return min(limits, default=None)


class EnvironmentSource:
    """Makes batches of the user's environment.

    Args:
        env: A gymnasium id; a gymnasium, vector or TF-Agents environment; or a function that makes
            one, which is given the environment's index if it takes an argument.
        name: For messages.
        kwargs: For the id or the function.
        wrappers: Functions from one gymnasium environment to another.
        max_episode_steps: A step limit.
        varies_limit: Whether batches must take `set_step_limit`.
        timing: The arguments of `wrappers.Latency`.
        action_masks: Whether to look for a mask of legal actions.
        timeout: Seconds that a call to an environment may take; 0 for no limit.

    Attributes:
        fixed_size: The only batch size there is, if `env` is itself a batch.
        shared: Whether all batches step the same objects, so that one disturbs the others.
        why_alone: For an object that has no faithful copies, and so is used itself, the reason.
        identity: What tells it from another environment of the same name.
        members_differ: Whether the environments of a batch may be unlike.
        ends_by_itself: Whether every episode ends, through a step limit or as Atari's do.
        normalizes_observations: See `controls.normalizes_observations`.
    """

    def __init__(
        self,
        env: Any,
        name: str | None = None,
        *,
        kwargs: Mapping[str, Any] | None = None,
        wrappers: Sequence[Callable] = (),
        max_episode_steps: int | None = None,
        varies_limit: bool = False,
        timing: Mapping[str, Any] | None = None,
        action_masks: bool = True,
        timeout: float = 0,
    ) -> None:
        self.name = name or str(env)
        self._timeout = timeout
        self.fixed_size: int | None = None
        self.why_alone: str | None = None
        self._unplayed: dict[str, str] = {}
        if kwargs and not (isinstance(env, str) or callable(env)):
            raise UsageError(
                "env_kwargs needs an id or a function, but env is an environment already."
            )
        env = self._multiply(env)
        self.shared = isinstance(env, VectorEnv | list)
        self.recipe = Recipe(
            self.name,
            env,
            kwargs or {},
            wrappers,
            max_episode_steps,
            timing,
            varies_limit=varies_limit,
        )
        first: Any = env if isinstance(env, VectorEnv) else self.recipe(0)
        if isinstance(first, VectorEnv):
            self.fixed_size = first.num_envs
            if spec := resets.single_spec(first):
                self._close(first)
                self.recipe = dataclasses.replace(self.recipe, source=spec, kwargs={})
                self.shared, first = False, self.recipe(0)
        self._first: Any = first
        self._is_vector = isinstance(first, VectorEnv)
        try:
            self._examine(first)
            description = self._describe(first)
            if action_masks:
                first = self._find_mask(first)
        except BaseException:
            self._close(first, failed=True)
            raise
        observation_space, self.action_space = single_spaces(first)
        self.observation_space = with_utf8(observation_space)
        self._close(first)
        self.members_differ = self.recipe.is_indexed or (self.fixed_size or 1) > 1
        self.identity = Identity(description, self._first)
        if description and not (self.shared or self._is_vector):
            self._compare_with_another()
        self.identity.settle()

    def _multiply(self, env: Any) -> Any:
        """What a recipe can make environments from."""
        if isinstance(env, str):
            return lookup.find_spec(env)
        if is_envpool(env):
            return lambda: env  # The recipe makes new pools like it.
        if is_tf_agents(env):
            singles = members(env)
            if len(singles) > 1 or singles[0].batched:
                self.fixed_size = len(singles)
                return singles
            env = singles[0]
        elif not isinstance(env, gymnasium.Env):
            return env
        with contextlib.closing(Watchdog(self._timeout)) as watchdog:
            watchdog.task = "trial"
            try:
                template, self._unplayed = faithful_template(env)
            except NotCopyable as reason:
                self.why_alone, self.fixed_size = str(reason), 1
                return [env]
            except TimeoutError as error:
                raise failure(f"{self.name} failed in a trial", error) from error
        return template

    def _examine(self, env: AnyEnv) -> None:
        """Notes what the first environment shows before it is played."""
        if isinstance(env, VectorEnv):
            self._check_vector(env)
            limit = resets.step_limit(self.name, env, self.recipe.max_episode_steps)
        else:
            limit = _step_limit(env)
        self.max_episode_steps = limit
        is_atari = type(env.unwrapped).__module__.startswith("ale_py")
        self.ends_by_itself = bool(self.max_episode_steps) or is_atari
        self.normalizes_observations = controls.normalizes_observations(env)
        self.frames_per_second = min(env.metadata.get("render_fps") or 10, _MAX_FRAME_RATE)

    def _describe(self, env: AnyEnv) -> dict[str, str]:
        """Nothing where the id says it all."""
        recipe = self.recipe
        is_named = isinstance(recipe.source, EnvSpec) and is_library(type(env.unwrapped).__module__)
        if is_named and all(wrapper in WRAPPERS.values() for wrapper in recipe.wrappers):
            return {}
        found = describe(env, only_arguments=self.shared or self._is_vector)
        if isinstance(recipe.source, Template):
            played = describe(recipe.source.env).keys() - self._unplayed.keys()
            found = {key: value for key, value in found.items() if key not in played}
        return found | {"step limit": str(self.max_episode_steps)}

    def _compare_with_another(self) -> None:
        """Tells the first environment's values and generators from what is common to all."""
        other = self.recipe(0)
        try:
            if other.unwrapped is self._first.unwrapped:
                raise same_object(self.name)
            self.identity.drop_chance(other)
            common = set(map(id, own_generators(other))) & set(map(id, own_generators(self._first)))
            self.recipe = dataclasses.replace(self.recipe, reseeds=not common)
        finally:
            self._close(other)

    def describe_indices(self, count: int) -> None:
        """Adds the second and the last of a function's environments to `identity`."""
        if not self.recipe.is_indexed or self._is_vector:
            return
        for index in sorted(index for index in {1, count - 1} if 0 < index < count):
            env = self.recipe(index)
            self.identity.add_index(index, env)
            self._close(env)

    def differs_from(self, described: Mapping[str, str]) -> list[str]:
        """The keys of its `identity` that have another value there, and not by chance."""
        can_make_more = not (self.shared or self._is_vector)
        for _ in range(_TRIES_FOR_CHANCE):
            if not (can_make_more and differences(self.identity.lasting(), described)):
                break
            self._compare_with_another()
        return differences(self.identity.lasting(), described)

    def _close(self, env: AnyEnv, failed: bool = False) -> None:
        if self.shared:
            return
        if isinstance(env, VectorEnv):
            close_vector(self.name, env, failed=failed)
        else:
            close_all(self.name, [env.close])

    def _check_vector(self, envs: VectorEnv) -> None:
        recipe = self.recipe
        if recipe.wrappers or recipe.varies_limit or recipe.timing:
            raise UsageError(
                "Wrappers, latency and the step limits of stages apply to single environments, "
                "not to a vector one."
            )
        resets.check_autoreset(self.name, envs)
        if controls.hides_own_rewards(envs):
            raise UsageError(
                f"{self.name} normalises rewards inside its workers, so no score would be true. "
                "Leave out NormalizeReward: --scale_rewards does the same for learning alone."
            )
        try:
            for kind, space in zip(("observation", "action"), single_spaces(envs), strict=True):
                check_space(kind, space)
        except UsageError as error:
            raise failure(f"Could not use {self.name}", error) from None

    def _find_mask(self, env: AnyEnv) -> AnyEnv:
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
        return (
            VectorActionMask(env, source) if isinstance(env, VectorEnv) else ActionMask(env, source)
        )

    def _graph(self, num_envs: int) -> Environment | None:
        recipe = self.recipe
        if not isinstance(recipe.source, EnvSpec) or recipe.wrappers or recipe.timing:
            return None
        from ..classic import find_twin
        from ..graph import GraphEnvironment

        twin = find_twin(self._first.env if isinstance(self._first, StepLimit) else self._first)
        return GraphEnvironment(self.name, twin, num_envs, self.max_episode_steps) if twin else None

    def _native(self, num_envs: int, threads: int) -> Environment | None:
        recipe = self.recipe
        is_plain = not (self.max_episode_steps or recipe.varies_limit or recipe.timing)
        if not (is_plain and isinstance(recipe.source, EnvSpec) and recipe.wrappers == [atari]):
            return None
        from .vectors.atari import NativeAtari, native_arguments

        if (arguments := native_arguments(self._first)) is None:
            return None
        batch = VectorBatch(self.name, NativeAtari(num_envs, threads, **arguments), owns=True)
        batch.simulator = "native"
        return batch

    def _workers_pay(self, num_envs: int, workers: int, steps: int, hidden: float) -> bool:
        if workers < 2 or self.shared or not has_posix():
            return False
        with GymnasiumBatch(self.name, self.recipe, [0], self._timeout) as batch:
            waited = pacing.seconds_per_step(batch) - hidden
        return pacing.workers_pay(waited, num_envs, workers, steps)

    def _vector(self, recipe: Recipe) -> VectorBatch:
        envs = recipe.source if self.shared else recipe(0)
        if not self.shared and envs is self._first:
            raise same_object(self.name)
        return VectorBatch(self.name, envs, self._timeout, not self.shared, recipe.mask_source)

    def _host(
        self, num_envs: int, simulator: str, workers: int, steps: int, hidden: float
    ) -> Environment:
        if self._is_vector:
            return self._vector(self.recipe)
        layout = Layout(self.observation_space, self.action_space, num_envs)
        sent = WithPatches(self.recipe, self._first)
        if simulator == "processes":
            return ProcessBatch(self.name, sent, layout, workers, self._timeout)
        if simulator == "auto" and self._workers_pay(num_envs, workers, steps, hidden):
            # An environment that workers cannot make still runs here.
            with contextlib.suppress(UsageError):
                return ProcessBatch(self.name, sent, layout, workers, self._timeout)
        return self._batch(self.recipe, num_envs)

    def make(
        self,
        num_envs: int,
        simulator: str = "gymnasium",
        *,
        workers: int | None = None,
        steps: int = 0,
        hidden_seconds: float = 0,
    ) -> Environment:
        """A new batch. "auto" picks the fastest simulator for a run of `steps` steps.

        The first `hidden_seconds` of each step cost the run nothing, since it learns meanwhile.
        """
        if simulator == "processes" and (self._is_vector or self.why_alone):
            raise UsageError(f"{self.name} runs as it is. Leave out --simulator=processes.")
        workers = min(workers or available_cores(), num_envs)
        environment = self._graph(num_envs) if simulator in ("auto", "graph") else None
        if simulator in ("auto", "native"):
            environment = environment or self._native(num_envs, workers)
        if environment is None:
            if simulator in ("graph", "native"):
                raise UsageError(
                    f"{self.name} has no {simulator} twin with these arguments and wrappers. "
                    "Use --simulator=auto."
                )
            environment = self._host(num_envs, simulator, workers, steps, hidden_seconds)
        return self._noted(environment)

    def _noted[Batch: Environment](self, batch: Batch) -> Batch:
        """The batch, told what only its source knows."""
        batch.max_episode_steps, batch.ends_by_itself = self.max_episode_steps, self.ends_by_itself
        batch.members_differ = self.members_differ
        return batch

    def goal_rules(self) -> GoalRules:
        """Those of a goal environment, tried on a few steps."""
        with seeded_globals(0), self.make(self.fixed_size or 1) as batch:
            return GoalRules(self._first, batch)

    def check_viewable(self, render_mode: str = "rgb_array") -> None:
        """Refuses a source that `for_viewing` would."""
        if self._is_vector and render_mode == "rgb_array":
            return
        if self._is_vector or (self.shared and not self.why_alone):
            raise UsageError(
                f"{self.name} is a batch, which cannot be shown. Pass one environment as env."
            )

    def for_viewing(self, render_mode: str) -> Environment:
        """A batch whose first environment renders in that mode, if it takes one."""
        self.check_viewable(render_mode)
        if self._is_vector:
            return self._noted(
                self._vector(dataclasses.replace(self.recipe, render_mode=render_mode))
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
        return self._noted(GymnasiumBatch(self.name, recipe, range(num_envs), self._timeout))
