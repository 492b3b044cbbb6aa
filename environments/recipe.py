"""How to make one environment from whatever the user gave."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from ..data.errors import UsageError
from ..data.spaces import field_name, leaves
from . import lookup
from .failures import failure
from .masks import ActionMask
from .tf_agents_env import TfAgentsEnv, is_tf_agents
from .wrappers import Latency


def check_space(kind: str, space: Any) -> None:
    """Refuses an observation or action space that cannot be batched, or saved with a run."""
    if not isinstance(space, spaces.Space):
        raise UsageError(f"its {kind}_space is {space!r:.80}, which is not a gymnasium space.")
    found = list(leaves(space))
    if not found:
        raise UsageError(f"its {kind}_space is empty. Discrete(1) stands for nothing.")
    for path, leaf in found:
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
        source: A spec, a function, an instance to copy, or a list of instances to use as they are.
        kwargs: For the spec or the function.
        wrappers: Applied in order.
        max_episode_steps: Replaces a spec's step limit, or adds one.
        timing: The arguments of `Latency`, if it applies.
        mask_source: See `masks.mask_source`.
        render_mode: Passed on where the source takes one, and else set on what it gives.
        count: How many indices the user's function knows. Higher ones wrap around.
    """

    name: str
    source: Any
    kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    wrappers: Sequence[Callable] = ()
    max_episode_steps: int | None = None
    timing: Mapping[str, Any] | None = None
    mask_source: str | None = None
    render_mode: str | None = None
    count: int | None = None

    def _call(self, index: int) -> Any:
        parameters = inspect.signature(self.source).parameters
        kwargs = dict(self.kwargs)
        if self.render_mode and "render_mode" in parameters:
            kwargs["render_mode"] = self.render_mode
        if "index" in parameters:
            return self.source(**{"index": index} | kwargs)
        first = next(iter(parameters.values()), None)
        positional = first and first.kind <= first.POSITIONAL_OR_KEYWORD
        if first and positional and first.default is first.empty and first.name not in kwargs:
            return self.source(index, **kwargs)
        return self.source(**kwargs)

    def _unwrapped(self, index: int) -> Any:
        source = self.source
        if isinstance(source, EnvSpec):
            drawing = {"render_mode": self.render_mode} if self.render_mode else {}
            limit = {"max_episode_steps": self.max_episode_steps} if self.max_episode_steps else {}
            return lookup.make(source, **{**self.kwargs, **drawing, **limit})
        if isinstance(source, list):
            return source[index]
        if isinstance(source, gymnasium.Env) or is_tf_agents(source):
            return copy.deepcopy(source)
        if not callable(source):
            return source  # For `_wrap` to refuse.
        return self._call(index % self.count if self.count else index)

    def _wrap(self, env: Any) -> gymnasium.Env:
        if is_tf_agents(env):
            env = TfAgentsEnv(env, owns=not isinstance(self.source, list))
        if not isinstance(env, gymnasium.Env):
            raise UsageError(
                f"it gave {env!r:.80}, which is not a gymnasium or TF-Agents environment."
            )
        if self.render_mode and env.render_mode is None:
            env.unwrapped.render_mode = self.render_mode
        if self.max_episode_steps and not isinstance(self.source, EnvSpec):
            env = gymnasium.wrappers.TimeLimit(env, self.max_episode_steps)
        for wrapper in self.wrappers:
            env = wrapper(env)
            if not isinstance(env, gymnasium.Env):
                raise UsageError(f"a wrapper gave {env!r:.80}, which is not an environment.")
        for kind in ("observation", "action"):
            check_space(kind, getattr(env, f"{kind}_space", None))
        if self.timing:
            env = Latency(env, **self.timing)
        return ActionMask(env, self.mask_source) if self.mask_source else env

    def __call__(self, index: int) -> Any:
        try:
            env = self._unwrapped(index)
            return env if isinstance(env, VectorEnv) else self._wrap(env)
        except (Exception, SystemExit) as error:
            raise failure(f"Could not make {self.name}", error) from error
