"""Setting a run up for training: new, from other runs' weights, or resumed."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..agents.settings import AgentSettings
from ..data.errors import UsageError
from ..data.loops import compiled
from ..data.randomness import seeded_globals
from ..networks.naming import named_variables
from . import assembly, patterns, startup, trunks
from .checkpoints import Checkpoints
from .config import Config, changes, resolve
from .console import Console
from .curriculum import Curriculum
from .demonstrations import load_pools
from .driver_choice import limit_threads, make_driver, suits_xla
from .folder import RunFolder
from .hyper import HyperFile
from .saver import Saver
from .settings import LaunchSettings
from .team import Team
from .world import make_world

# What differs between replicas. The rest of the chief's state is copied to the others.
_OWN_STATE = ("environment", "replay", "unfinished", "random")


def derive_seed(*parts: int) -> int:
    """A seed that is unrelated to those from any other numbers."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0] >> 1)


def _fit_batch(config: Config, given: Mapping[str, Any], size: int | None) -> Config:
    """The config for an environment that is itself a batch of `size`."""
    if size in (None, config.agent.num_envs):
        return config
    if "num_envs" in given:
        raise UsageError(
            f"num_envs={given['num_envs']}, but {config.run.env} is a batch of {size}."
        )
    return dataclasses.replace(config, agent=dataclasses.replace(config.agent, num_envs=size))


def _share_of(settings: AgentSettings, replicas: int) -> AgentSettings:
    """The settings of one replica, which counts only its own steps."""
    counts = [name for name, own in settings.declarations().items() if own.rules.counts_steps]
    shares = {name: -(-getattr(settings, name) // replicas) for name in {"steps", *counts}}
    return dataclasses.replace(settings, **shares)


class Session:
    """The parts of a run in training. `resources` closes them.

    Attributes:
        step: Environment steps so far, over all replicas.
        seconds: Time spent training before this launch.
        score, score_sign: The result that picks the best checkpoint, and -1 if lower is better.
        latest_is_best: Whether the step picks it instead.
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
        resources.enter_context(seeded_globals(config.run.seed))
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
        # Cloning steps no environment in training, and needs one only for its spaces.
        replays, fixed_size = not config.agent.collects, self.world.fixed_size
        self.config = config = config if replays else _fit_batch(config, given, fixed_size)
        if not launch.threads and config.task is None:
            limit_threads(config, self.world.source.observation_space)  # type: ignore
        startup.tune_xla()
        team.join(config)
        self.device = startup.find_device("auto" if launch.strategy else launch.device)
        acting_device = launch.acting_device and startup.find_device(launch.acting_device)
        simulator = config.run.simulator
        if launch.debug and config.task is None and simulator in ("auto", "processes"):
            simulator = "gymnasium"
        with tf.device(acting_device or self.device):
            count = (fixed_size or 1) if replays else config.agent.num_envs
            self.environment = self.world.make_environment(count, simulator)
        resources.callback(lambda: self.environment.close())
        self.spaces = assembly.spaces_of(self.environment)
        old_folder = self.folder if resuming and team.rank == 0 else None
        if old_folder:
            assembly.check_spaces(old_folder.read_spaces(), self.spaces, self.environment.name)
        with tf.device(self.device):
            self.pools = load_pools(config, self.world, self.spaces, console, resources)
            self.agent, self._trunks = assembly.make_agent(
                config,
                self.spaces,
                assembly.find_builder(config, old_folder),
                _share_of(config.agent, team.size),
                seed=derive_seed(config.run.seed, team.rank),
                all_mean=team.all_mean,
                demonstrations=self.pools,
            )
            # XLA cannot hold the collectives between replicas.
            self._xla = team.size == 1 and suits_xla(self.agent)
            self.driver = make_driver(
                config, self.agent, self.environment, acting_device, xla=self._xla
            )
        resources.callback(self.driver.close)
        self.curriculum = Curriculum(self)
        self.score, self.score_sign = self.world.score, 1 if self.world.higher_is_better else -1
        self.latest_is_best = self.world.latest_is_best
        if self.agent.score and self.world.score_uses_reward:
            self.score, self.score_sign, self.latest_is_best = self.agent.score, -1, False

    def reset_environments(self) -> None:
        """Starts new episodes everywhere."""
        self.driver.collector.reset(derive_seed(self.config.run.seed, self.team.rank, self.step, 1))
        self.driver.episodes.abandon()
        self.agent.abandon_episodes()

    def _start(self, resuming: bool) -> None:
        agent, run, console, team = self.agent, self.config.run, self.console, self.team
        parts = {"": agent.variables(), "live": agent.live, "stage": self.curriculum}
        variables = named_variables(parts | self.driver.variables())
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
        if not self.step:
            with tf.device(self.device):
                agent.warm_up(functools.partial(compiled, xla=self._xla), console.say)
            self.driver.catch_up()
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
        how = f"{environment.num_envs} environments{replicas}, {environment.simulator} simulator"
        if not config.agent.collects:
            how = f"replayed {config.agent.unroll_steps:,} at a time{replicas}"
        self.console.say(
            f"{config.run.agent} on {environment.name} ({presets}): {config.agent.steps:,} steps, "
            f"{how}, {self.device.removeprefix('/device:')}."
        )
        kinds = ", ".join(
            f"{name or 'observation'}: {kind}" for name, kind in self.agent.encoder.kinds.items()
        )
        self.console.say(f"Encoders: {kinds}. Network: {config.run.network}.")
