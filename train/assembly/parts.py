"""From settings to the parts of a run: its task, agent and driver."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from ...agents.agent import Agent
from ...data.buffers.pool import Pools
from ...data.seeds import derive_seed, seeded_globals
from ...environments.environment import Spaces
from ...environments.task import Task
from ..config.config import Config
from ..config.effects import check_effects
from ..config.settings import LaunchSettings
from ..distributed.team import Team
from ..drivers.choice import make_driver
from ..drivers.driver import Driver
from ..logs.console import Console
from ..process import devices
from ..storage.folder import RunFolder
from . import agents, tasks
from .datasets import load_datasets
from .records import Records
from .shelf import Shelf


class Parts(NamedTuple):
    """What a run in training consists of."""

    launch: LaunchSettings
    config: Config
    team: Team
    folder: RunFolder
    console: Console
    records: Records
    device: str
    task: Task
    datasets: Pools | None
    agent: Agent
    driver: Driver

    @property
    def is_chief(self) -> bool:
        return self.team.rank == 0


def build(
    given: Mapping[str, Any],
    launch: LaunchSettings,
    team: Team,
    resources: contextlib.ExitStack,
    shelf: Shelf | None = None,
) -> Parts:
    """Builds the parts with fresh weights. `resources` closes them. A `shelf` saves compiling."""
    folder, console = RunFolder(launch.logdir), Console(launch.quiet or team.rank > 0)
    resources.callback(console.close)
    records = resources.enter_context(Records(given, launch, team, folder, console))
    config = records.config
    check_effects(config, records.earlier_settings)
    agents.require_code(config, records.stored, *config.agent.builder_names())
    resources.enter_context(seeded_globals(config.run.seed))

    task = tasks.make_task(config, folder, console.say, debug=launch.debug)
    resources.callback(task.close)
    config = tasks.fit_batch(records.config_for(task), task)
    size = tasks.size_of(config, task.observation_space)
    device, acting_device = resources.enter_context(
        devices.for_training(launch, size, config.agent.branches, console.say)
    )
    devices.share_cores(size, device, task.shares_environments)
    team.join(config)
    with tf.device(acting_device or device):
        environment = tasks.training_batch(config, task, launch.debug)
    until_driver = resources.enter_context(contextlib.ExitStack())
    until_driver.callback(environment.close)
    records.check_task(task, spaces := Spaces.of(environment))

    with tf.device(device):
        datasets = load_datasets(config, task, spaces, console, resources)
        share = dataclasses.replace(config, agent=config.agent.share_of(team.size))
        replica = {"seed": derive_seed(config.run.seed, team.rank), "all_mean": team.all_mean}
        agent, networks = agents.make_agent(
            share, spaces, records.stored, demonstrations=datasets, goals=task.goals, **replica
        )
        records.check_networks(config, networks)
        check_effects(config, records.earlier_settings, **agents.facts(config, agent))
        run = (config, agent, environment)
        make = functools.partial(make_driver, *run, team, networks.models(), acting_device)
        driver = shelf.driver_for(*run, task, networks, make) if shelf else make()
    until_driver.pop_all()
    resources.callback(lambda: driver.collector.environment.close())
    return Parts(
        launch, config, team, folder, console, records, device, task, datasets, driver.agent, driver
    )
