"""Choosing the fastest collector and driver that a run can use."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from ...agents.agent import Agent
from ...data.errors import UsageError
from ...data.loops import fusing
from ...environments.environment import Environment
from ..config.config import Config
from ..distributed.team import Team
from ..playing.policy_calls import best_policy
from ..process import convolutions, programs, startup
from .collectors import Collector, DatasetCollector, GraphCollector, HostCollector
from .driver import Driver, FusedDriver, StepwiseDriver

_WORTH_FORKING = 2**23


def _collector_type(config: Config, environment: Environment) -> type[Collector]:
    if not config.agent.collects:
        return DatasetCollector
    if config.run.driver == "tf_agents":
        from .tf_agents_collectors import DynamicStepCollector, PyDriverCollector

        return DynamicStepCollector if environment.simulator == "graph" else PyDriverCollector
    return GraphCollector if environment.simulator == "graph" else HostCollector


def _forking_pays(agent: Agent) -> bool:
    """Whether learning is long enough to repay separate calls, on cores that would else be idle."""
    weights = sum(optimizer.gradient.shape[0] for optimizer in agent.optimizers)
    work = weights * agent.settings.uses_of_a_step * agent.settings.unroll_steps
    return (
        not startup.was_given_one_thread() and "CPU" in agent.step.device and work >= _WORTH_FORKING
    )


def make_driver(
    config: Config,
    agent: Agent,
    environment: Environment,
    team: Team,
    models: Sequence[keras.Model],
    acting_device: str | None,
) -> Driver:
    """The run's driver. `models` are the networks that builders made for the agent."""
    name, collects = config.run.agent, config.agent.collects
    if acting_device and not collects:
        raise UsageError(f"{name} does not act in training. Leave out --acting_device.")
    if collects and environment.has_invalid_steps and not agent.honours_valid:
        raise UsageError(
            f"{environment.name} spends a step on each reset, and {name} would learn from it. "
            "Pass an id or a function that makes one environment."
        )
    with tf.device(acting_device or agent.step.device):
        collector = _collector_type(config, environment)(agent, environment, acting_device)
    convolves = convolutions.convolve_on_cpu(agent, models, lambda: best_policy(agent).operations)
    may_compile = team.size == 1 and not convolves  # XLA cannot hold replicas' collectives.
    xla = may_compile and not agent.learns_on_host
    fuses = collector.in_graph and xla and not agent.acts_on_host and not acting_device
    kind = FusedDriver if fuses or not collects else StepwiseDriver
    driver = kind(agent, collector, team, config.run.seed, xla=xla, forks=_forking_pays(agent))
    if convolves:
        driver.around_parts = convolutions.tracing(config.agent.precision, team.size)
    elif may_compile and not xla:
        driver.around_parts = fusing(programs.inner_program, networks=True)
    return driver
