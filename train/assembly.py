"""Building a run's environments and agent from its config."""

import dataclasses
from typing import Any

import keras
import numpy as np
from gymnasium import spaces

from ..agents.agent import Agent, Context
from ..agents.frame_stack import FrameStack
from ..agents.registry import AGENTS, check_action_space
from ..agents.settings import AgentSettings
from ..data.errors import UsageError, unknown
from ..data.spaces import leaves
from ..environments.source import EnvironmentSource
from ..environments.wrappers import WRAPPERS
from ..networks import critics
from ..networks.builders import Builder
from . import tasks, trunks
from .config import Config
from .folder import RunFolder, Spaces
from .user_code import names_code


def _wrapper(wrapper: Any) -> Any:
    if isinstance(wrapper, str) and wrapper not in WRAPPERS:
        raise unknown("wrapper", wrapper, WRAPPERS)
    return WRAPPERS[wrapper] if isinstance(wrapper, str) else wrapper


def make_source(config: Config, *, timeout: bool = True) -> EnvironmentSource:
    """What makes the environments of a run that has no task."""
    run = config.run
    return EnvironmentSource(
        config.load("env"),
        run.env.removeprefix("instance:"),
        kwargs=run.env_kwargs,
        wrappers=[_wrapper(wrapper) for wrapper in config.load("wrapper")],
        max_episode_steps=run.max_episode_steps,
        timing=run.timing,
        action_masks=run.action_masks,
        timeout=run.env_timeout if timeout else 0,
    )


def spaces_of(environment: Any) -> Spaces:
    """The spaces of an environment or of a source."""
    return Spaces(
        environment.observation_space, environment.action_space, environment.max_episode_steps
    )


def _choices(leaf: Any) -> list:
    if isinstance(leaf, spaces.Discrete):
        return [leaf.n, leaf.start]
    counted = isinstance(leaf, spaces.MultiDiscrete)
    return np.ravel([leaf.nvec, leaf.start]).tolist() if counted else []


def check_spaces(saved: Spaces, found: Spaces, name: str) -> None:
    """Refuses an environment that the run's policy does not fit."""
    for kind in ("observation", "action"):
        old, new = getattr(saved, kind), getattr(found, kind)
        layouts = [
            [(path, leaf.shape, _choices(leaf)) for path, leaf in leaves(own)] for own in (old, new)
        ]
        if layouts[0] != layouts[1]:
            raise UsageError(
                f"The run was trained with the {kind} space {old}, but {name} has {new}."
            )


def find_builder(config: Config, folder: RunFolder | None) -> Builder:
    """The run's builder. Without the user's code, it rebuilds the trunks saved in `folder`."""
    needs_code = names_code(config.run.network) and "network" not in config.code
    saved = trunks.saved_builder(folder.read_networks()) if needs_code and folder else None
    return saved or trunks.make_builder(config.load("network"))


def _critic_builder(config: Config, training: bool) -> Builder | None:
    """None if the agent has no such critic, or can act without the user's code for it."""
    name = getattr(config.agent, "critic_network", None)
    if not name or (names_code(name) and "critic_network" not in config.code and not training):
        return None
    if name == "frames":
        return critics.frames
    return trunks.make_builder(config.load("critic_network"))


def make_agent(
    config: Config,
    own: Spaces,
    builder: Builder,
    settings: AgentSettings | None = None,
    **context: Any,
) -> tuple[Agent, list[keras.Model]]:
    """The agent, and the trunks that it built. `context` holds further fields of its `Context`."""
    run, built = config.run, []
    check_action_space(run.agent, own.action)

    def build(*arguments: Any) -> keras.Model:
        trunk = builder(*arguments)
        # As from `lambda: model`. A target network would else be the very one that it follows.
        own = list(map(id, trunk.trainable_weights))
        if own and any(own == list(map(id, other.trainable_weights)) for other in built):
            trunk = trunks.make_builder(trunk)(*arguments)
        built.append(trunk)
        return trunk

    def make_one(context: Context) -> Agent:
        return AGENTS[run.agent].load()(settings or config.agent, context)

    make = tasks.for_sides(config, make_one)
    whole = Context(
        own.observation, own.action, run.seed, build, own.max_episode_steps, run.frame_stack
    )
    critic_builder = _critic_builder(config, context.get("training", True))
    whole = dataclasses.replace(whole, critic_builder=critic_builder, **context)
    keras.utils.set_random_seed(run.seed)
    try:
        agent = FrameStack(make, whole) if run.frame_stack > 1 else make(whole)
    except UsageError:
        raise
    except ValueError as error:
        # The networks package knows nothing of ours, so it refuses spaces with ValueError.
        raise UsageError(str(error)) from error
    if not built and run.network != "standard":
        raise UsageError(f"{run.agent} has networks of its own. Leave out --network.")
    return agent, built
