"""How to make one environment from whatever the user gave."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from ...data.boxes import Utf8
from ...data.errors import UsageError
from ...data.functions import parameters_of
from ...data.spaces import field_name, leaves
from ..failures import failure
from ..wrappers import Borrowed, Latency, StepLimit
from . import lookup
from .masks import ActionMask
from .tf_agents_env import TfAgentsEnv, is_tf_agents
from .vectors.envpool import Pool, is_envpool

NO_LIMIT = 2**62
ATARI_LIMIT = "max_num_frames_per_episode"


def check_space(kind: str, space: object) -> None:
    """Refuses an observation or action space that cannot be batched, or saved with a run."""
    if not isinstance(space, spaces.Space):
        raise UsageError(f"its {kind}_space is {space!r:.80}, which is not a gymnasium space.")
    found = list(leaves(space))
    if not found:
        raise UsageError(f"its {kind}_space is empty. Discrete(1) stands for nothing.")
    for path, leaf in found:
        if kind == "action" and isinstance(leaf, Utf8):
            raise UsageError(
                f"{field_name(kind, path)} is text, which an agent can read but not write. Wrap "
                "the environment so that a Discrete action picks from a list."
            )
        if 0 in leaf.shape:
            raise UsageError(f"{field_name(kind, path)} is empty: {leaf}. Leave it out.")
        part: Any = space
        for key in path:
            if isinstance(part, spaces.Dict) and not isinstance(key, str):
                raise UsageError(f"the keys of its {kind}_space must be strings, not {key!r}.")
            part = part[key]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A factory that workers can be sent. Calling it with an index gives a wrapped environment.

    Attributes:
        name: For messages.
        source: A spec, a function, a `Template`, or a list of instances to use as they are.
        kwargs: For the spec or the function.
        wrappers: Applied in order.
        max_episode_steps: Replaces the step limit, or adds one. It counts the wrappers' steps.
        varies_limit: Whether `controls.set_step_limit` will be used.
        timing: The arguments of `Latency`, if it applies.
        mask_source: See `masks.mask_source`.
        render_mode: Passed on where the source takes one, and else set on what it gives.
        reseeds: Whether the generators in each environment are its own, for a batch to seed.
    """

    name: str
    source: Any
    kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    wrappers: Sequence[Callable] = ()
    max_episode_steps: int | None = None
    timing: Mapping[str, Any] | None = None
    mask_source: str | None = None
    render_mode: str | None = None
    varies_limit: bool = False
    reseeds: bool = False

    def _index_parameter(self) -> inspect.Parameter | None:
        if not callable(self.source):
            return None
        parameters = parameters_of(self.source)
        first = next(iter(parameters.values()), None)
        required = (
            first and first.kind <= first.POSITIONAL_OR_KEYWORD and first.default is first.empty
        )
        found = parameters.get("index") or (first if required else None)
        return found if found and found.name not in self.kwargs else None

    @property
    def is_indexed(self) -> bool:
        """Whether the user's function is told which environment to make."""
        return self._index_parameter() is not None

    @property
    def _spec_holds_limit(self) -> bool:
        return isinstance(self.source, EnvSpec) and not (self.wrappers or self.varies_limit)

    def _call(self, index: int) -> object:
        kwargs = dict(self.kwargs)
        if self.render_mode and "render_mode" in parameters_of(self.source):
            kwargs["render_mode"] = self.render_mode
        if (parameter := self._index_parameter()) is None:
            return self.source(**kwargs)
        if parameter.name == "index":
            return self.source(index=index, **kwargs)
        return self.source(index, **kwargs)

    def _unwrapped(self, index: int) -> object:
        source = self.source
        if isinstance(source, EnvSpec):
            arguments = dict(self.kwargs)
            if self.render_mode:
                arguments["render_mode"] = self.render_mode
            if self.max_episode_steps and self._spec_holds_limit:
                arguments["max_episode_steps"] = self.max_episode_steps
            if self.max_episode_steps and ATARI_LIMIT in source.kwargs:
                arguments.setdefault(ATARI_LIMIT, 0)
            return lookup.make(source, **arguments)
        if isinstance(source, list):
            env = source[index]
            return Borrowed(env) if isinstance(env, gymnasium.Env) else env
        return self._call(index) if callable(source) else source  # For `_wrap` to refuse.

    def _wrap(self, env: object) -> gymnasium.Env:
        if is_tf_agents(env):
            env = TfAgentsEnv(env, owns=not isinstance(self.source, list))
        if not isinstance(env, gymnasium.Env):
            raise lookup.not_an_environment(env)
        if self.render_mode and env.render_mode is None:
            env.unwrapped.render_mode = self.render_mode
        is_limited = (self.max_episode_steps or self.varies_limit) and not self._spec_holds_limit
        if is_limited and self.wrappers:  # For `StepLimit` to tell the wrappers of the end.
            env = gymnasium.wrappers.TimeLimit(env, NO_LIMIT)
        for wrapper in self.wrappers:
            env = wrapper(env)
            if not isinstance(env, gymnasium.Env):
                raise UsageError(f"a wrapper gave {env!r:.80}, which is not an environment.")
        for kind in ("observation", "action"):
            check_space(kind, getattr(env, f"{kind}_space", None))
        if is_limited:
            env = StepLimit(env, self.max_episode_steps)
        if self.timing:
            env = Latency(env, **self.timing)
        return ActionMask(env, self.mask_source) if self.mask_source else env

    def __call__(self, index: int) -> Any:
        try:
            env = self._unwrapped(index)
            if is_envpool(env):
                env = Pool(env, self.max_episode_steps, self.render_mode)
            return env if isinstance(env, VectorEnv) else self._wrap(env)
        except (Exception, SystemExit) as error:
            raise failure(f"Could not make {self.name}", error) from error
