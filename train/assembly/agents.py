"""Building a run's agent from its config."""

import dataclasses
from typing import Any

import keras

from ...agents.agent import Agent, Context
from ...agents.registry import AGENTS, check_action_space
from ...agents.wrappers.frame_stack import FrameStack
from ...agents.wrappers.two_trunk import TwoTrunk
from ...data import seeds
from ...data.errors import UsageError
from ...data.functions import parameters_of
from ...environments.environment import Spaces
from ...environments.registry import TASKS
from ..config.config import Config
from ..process.convolutions import has_kernels
from ..storage.folder import RunFolder
from .networks import Networks, saved_builder


def require_code(config: Config, stored: RunFolder | None, *names: str) -> None:
    """Asks at once for all the code that making the environments and the agent will take."""
    config.require_environment(*([] if saved_builder(config, stored) else ["network"]), *names)


def make_agent(
    config: Config, spaces: Spaces, stored: RunFolder | None, **context: Any
) -> tuple[Agent, Networks]:
    """The agent, and the models that it built.

    Args:
        stored: The run's folder, from which networks are rebuilt without the user's code.
        **context: Further fields of its `Context`.
    """
    run, settings = config.run, config.agent
    networks = Networks(config, stored, training=context.get("training", True))
    check_action_space(run.agent, spaces.action)
    whole = Context(
        spaces.observation,
        spaces.action,
        builder=networks.builders.pop("network"),
        builders=networks.builders,
        max_episode_steps=spaces.max_episode_steps,
        frame_stack=run.frame_stack,
        seed=run.seed,
    )
    whole = dataclasses.replace(whole, **context)
    sides = TASKS[run.env].sides(config.task) if config.task and settings.uses_rewards else {}

    def make_one(context: Context) -> Agent:
        return AGENTS[run.agent].acting_in(context.action_space).load()(settings, context)

    def make(context: Context) -> Agent:
        return TwoTrunk(make_one, context, sides) if sides else make_one(context)

    with seeds.LOCK:  # Keras takes its seeds from generators that all threads share.
        keras.utils.set_random_seed(run.seed)
        agent = FrameStack(make, whole) if run.frame_stack > 1 else make(whole)
    if not networks.built["network"] and run.network != "standard":
        raise UsageError(f"{run.agent} has networks of its own. Leave out --network.")
    return agent, networks


def facts(config: Config, agent: Agent) -> dict[str, Any]:
    """What the needs of settings may ask about, beyond other settings. See `data.settings.Need`."""
    takes: dict[str, set[str]] = {}
    for name in config.code.keys() & {"network", *config.agent.builder_names()}:
        if isinstance(builder := config.load(name), keras.Layer):
            takes[name] = set()
        elif callable(builder):
            takes[name] = set(parameters_of(builder))
    if "network" in takes:
        takes["network"] |= set(config.agent.shapes_own_layers)
    return {
        "action_space": agent.context.action_space,
        "encoders": set(agent.encoder.kinds.values()),
        "takes": takes,
        "has_kernels": has_kernels(agent),
    }
