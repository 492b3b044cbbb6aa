"""Setting a run up for training: new, from other runs' weights, or resumed."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..agents.agent import Agent
from ..data.errors import UsageError
from ..data.spaces import leaves
from ..environments.environment import Environment
from ..environments.graph import GraphEnvironment
from ..networks.naming import named_variables
from . import assembly, patterns, startup, trunks
from .checkpoints import Checkpoints
from .collectors import Collector, GraphCollector, HostCollector
from .config import Config, changes, resolve
from .console import Console
from .drivers import Driver, FusedDriver, StepwiseDriver
from .folder import RunFolder
from .hyper import HyperFile
from .saver import Saver
from .settings import LaunchSettings
from .team import Team
from .world import make_world

# What differs between replicas. The rest of the chief's state is copied to the others.
_OWN_STATE = ("environment", "replay", "unfinished", "random")
_SMALL_WORK = 2**23


def derive_seed(*parts: int) -> int:
    """A seed that is unrelated to those from any other numbers."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0] >> 1)


def _is_small(config: Config, source: Any) -> bool:
    """Whether one thread is as fast as several."""
    agent = config.agent
    batch = getattr(agent, "batch_size", agent.unroll_steps // getattr(agent, "num_minibatches", 1))
    inputs = sum(math.prod(leaf.shape) for _, leaf in leaves(source.observation_space))
    width = max(agent.hidden_sizes, default=1)
    return (
        config.run.network in ("standard", "dense")
        and inputs < 1000
        and batch * width * width <= _SMALL_WORK
    )


def _fit_batch(config: Config, given: Mapping[str, Any], size: int | None) -> Config:
    """The config for an environment that is itself a batch of `size`."""
    if size in (None, config.agent.num_envs):
        return config
    if "num_envs" in given:
        raise UsageError(
            f"num_envs={given['num_envs']}, but {config.run.env} is a batch of {size}."
        )
    return dataclasses.replace(config, agent=dataclasses.replace(config.agent, num_envs=size))


class Session:
    """The parts of a run in training. `resources` closes them.

    Attributes:
        step: Environment steps so far, over all replicas.
        seconds: Time spent training before this launch.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        launch: LaunchSettings,
        team: Team,
        resources: contextlib.ExitStack,
    ) -> None:
        self.launch, self.team, self.folder = launch, team, RunFolder(launch.logdir)
        self.console = Console(launch.quiet or team.rank > 0)
        resources.callback(self.console.close)
        self.step, self.seconds = 0, 0.0
        saved = None
        if team.rank == 0:
            # Settings are checked before the folder is made, and read again once it is ours.
            resolve(given, launch, self.folder.resumable_config())
            resources.callback(self.folder.lock().release)
            saved = self.folder.resumable_config()
        saved = team.from_chief(saved)
        config = resolve(given, launch, saved)
        self._changes = changes(saved["settings"], config) if saved else {}
        if launch.debug and not tf.config.functions_run_eagerly():
            tf.config.run_functions_eagerly(True)
            resources.callback(tf.config.run_functions_eagerly, False)
        self._build(config, given, resources, resuming=saved is not None)
        self._start(resuming=saved is not None)

    def _build(
        self,
        config: Config,
        given: Mapping[str, Any],
        resources: contextlib.ExitStack,
        resuming: bool,
    ) -> None:
        launch, team, console = self.launch, self.team, self.console
        self.world = make_world(
            config, self.folder, console.say, console.warn, timeout=not launch.debug
        )
        resources.callback(self.world.close)
        self.config = config = _fit_batch(config, given, self.world.fixed_size)
        if not launch.threads and config.task is None and _is_small(config, self.world.source):  # type: ignore
            startup.use_threads(1)
        team.join(config)
        self.device = startup.find_device("auto" if launch.strategy else launch.device)
        acting_device = launch.acting_device and startup.find_device(launch.acting_device)
        simulator = config.run.simulator
        if launch.debug and config.task is None and simulator in ("auto", "processes"):
            simulator = "gymnasium"
        with tf.device(acting_device or self.device):
            self.environment = resources.enter_context(
                self.world.make_environment(config.agent.num_envs, simulator)
            )
        self.spaces = assembly.spaces_of(self.environment)
        old_folder = self.folder if resuming and team.rank == 0 else None
        if old_folder:
            assembly.check_spaces(old_folder.read_spaces(), self.spaces, self.environment.name)
        with tf.device(self.device):
            self.agent, self._trunks = assembly.make_agent(
                config,
                self.spaces,
                assembly.find_builder(config, old_folder),
                dataclasses.replace(config.agent, steps=-(-config.agent.steps // team.size)),
                seed=derive_seed(config.run.seed, team.rank),
                all_mean=team.all_mean,
            )
            with tf.device(acting_device or self.device):
                collector = self._make_collector(self.agent, self.environment, acting_device)
            self.driver = self._make_driver(collector, acting_device)
        resources.callback(self.driver.close)

    def _make_collector(
        self, agent: Agent, environment: Environment, device: str | None
    ) -> Collector:
        in_graph, on_host = GraphCollector, HostCollector
        if self.config.run.driver == "tf_agents":
            from .tf_agents_collectors import DynamicStepCollector as in_graph
            from .tf_agents_collectors import PyDriverCollector as on_host
        return (
            in_graph(agent, environment)
            if isinstance(environment, GraphEnvironment)
            else on_host(agent, environment, device)
        )

    def _make_driver(self, collector: Collector, acting_device: str | None) -> Driver:
        alone = self.team.size == 1
        if collector.in_graph and alone and not self.agent.acts_on_host and not acting_device:
            return FusedDriver(self.agent, collector)
        return StepwiseDriver(self.agent, collector, xla=alone, acting_device=acting_device)

    def reset_environments(self) -> None:
        """Starts new episodes everywhere."""
        self.driver.collector.reset(derive_seed(self.config.run.seed, self.team.rank, self.step, 1))
        self.driver.episodes.abandon()
        self.agent.abandon_episodes()

    def _start(self, resuming: bool) -> None:
        agent, run, console, team = self.agent, self.config.run, self.console, self.team
        variables = named_variables(
            {"": agent.variables(), "live": agent.live, **self.driver.variables()}
        )
        self.saver = Saver(
            Checkpoints(self.folder.checkpoints), run, variables, agent.model_variables()
        )
        self.hyper = HyperFile(self.folder.hyper, agent, console.say, console.warn)
        self._introduce()
        fresh = list(variables)
        if team.rank == 0:
            restored = self.saver.restore(console.warn) if resuming else None
            if restored:
                fresh = self._resume(*restored)
            else:
                if self.folder.metrics.exists():
                    console.say(
                        f"{self.folder.path} has no checkpoint to resume from. Starting at step 0."
                    )
                patterns.initialize(
                    agent.model_variables(), run.init_from, run.init_exclude, console.say
                )
            if any(name.startswith("target/") for name in fresh) or not restored:
                agent.on_initialized()
            if any(name.startswith("acting_weights/") for name in fresh):
                self.driver.catch_up()
            self.folder.write(
                self.config, self.spaces, [trunks.describe(trunk) for trunk in self._trunks]
            )
            if resuming:
                self.hyper.poll(self.step)
            live = {name: new for name, (_, new) in self._changes.items() if name in agent.live}
            if live or not resuming or not self.folder.hyper.exists():
                self.hyper.write(live)
        self.step = team.from_chief(self.step)
        team.copy_from_chief(
            {name: own for name, own in variables.items() if name.split("/")[0] not in _OWN_STATE}
        )
        self.world.page(self.step)
        if not self.driver.collector.variables() or any(
            name.startswith("environment/") for name in fresh
        ):
            self.reset_environments()

    def _resume(self, checkpoint: Any, fresh: list[str]) -> list[str]:
        say, record = self.console.say, checkpoint.record()
        self.step, self.seconds = checkpoint.step, float(record.get("seconds", 0))
        say(f"Resuming {self.folder.path} from step {self.step:,}.")
        if fresh:
            say(f"Fresh, since the checkpoint left them out: {patterns.summarize(fresh)}.")
        if "step" not in fresh and record.get("replicas", 1) != self.team.size:
            self.agent.step.assign(self.step // self.team.size)
        for name, (old, new) in self._changes.items():
            say(
                f"Changed {name} from {old} to {new}."
                + (" Schedules are rescaled to the new length." if name == "steps" else "")
            )
        return fresh

    def _introduce(self) -> None:
        config, environment = self.config, self.environment
        presets = f"preset {', '.join(config.presets)}" if config.presets else "no preset"
        replicas = f" on each of {self.team.size} replicas" if self.team.size > 1 else ""
        self.console.say(
            f"{config.run.agent} on {environment.name} ({presets}): {config.agent.steps:,} steps, "
            f"{environment.num_envs} environments{replicas}, {environment.simulator} simulator, "
            f"{self.device.removeprefix('/device:')}."
        )
        kinds = ", ".join(
            f"{name or 'observation'}: {kind}" for name, kind in self.agent.encoder.kinds.items()
        )
        self.console.say(f"Encoders: {kinds}. Network: {config.run.network}.")
