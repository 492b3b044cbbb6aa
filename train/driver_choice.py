"""Choosing the fastest collector and driver that a run can use."""

import tensorflow as tf

from ..agents.agent import Agent
from ..agents.imitation_settings import CloningSettings
from ..environments.environment import Environment
from ..environments.graph import GraphEnvironment
from .collectors import Collector, GraphCollector, HostCollector
from .config import Config
from .drivers import Driver, FusedDriver, StepwiseDriver
from .replay_driver import ReplayDriver


def _make_collector(
    config: Config, agent: Agent, environment: Environment, device: str | None
) -> Collector:
    in_graph, on_host = GraphCollector, HostCollector
    if config.run.driver == "tf_agents":
        from .tf_agents_collectors import DynamicStepCollector as in_graph
        from .tf_agents_collectors import PyDriverCollector as on_host
    if isinstance(environment, GraphEnvironment):
        return in_graph(agent, environment)
    return on_host(agent, environment, device)


def make_driver(
    config: Config,
    agent: Agent,
    environment: Environment,
    acting_device: str | None,
    *,
    alone: bool,
) -> Driver:
    """The run's driver. `alone` says that there are no other replicas."""
    if isinstance(config.agent, CloningSettings):
        return ReplayDriver(agent, environment, xla=alone)
    with tf.device(acting_device or agent.step.device):
        collector = _make_collector(config, agent, environment, acting_device)
    import os

    forks = bool(os.environ.get("FORK"))
    if collector.in_graph and alone and not agent.acts_on_host and not acting_device:
        return FusedDriver(agent, collector, forks=forks)
    return StepwiseDriver(agent, collector, xla=alone, acting_device=acting_device, forks=forks)
