"""Opening a trained run: call its policy, or evaluate, export, film and record it."""

import contextlib
import functools
import itertools
import numbers
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..agents.agent import Agent
from ..data.boxes import ReadText
from ..data.errors import UsageError
from ..data.files import outputs
from ..data.files.paths import user_path
from ..data.files.pictures import save_chart
from ..data.functions import parameters_of
from ..data.seeds import seeded_globals
from ..environments.task import Policy, Task
from .assembly import agents, tasks
from .config.changes import changes, data_fingerprints, refuse_changes
from .config.config import Config
from .config.resolve import resolve
from .config.user_code import names_code
from .logs.console import note, warn
from .observations.sentences import sentence_reader
from .outputs.export import export
from .outputs.recording import record
from .playing.host_policy import Sampling
from .playing.player import open_player
from .playing.policy_calls import best_policy
from .playing.trained_policy import TrainedPolicy
from .process import devices, programs, startup
from .storage import patterns
from .storage.checkpoints import Checkpoint, Checkpoints, Damaged
from .storage.folder import RunFolder
from .storage.identity import compare_environment, is_same_environment
from .storage.tensors import assign_all

PathLike = str | os.PathLike
_EVALUATION_SEED, _RECORDING_SEED = 1_000_003, 2_000_003
_SCORED = (
    "env",
    "env_kwargs",
    "wrapper",
    "max_episode_steps",
    "eval_max_steps",
    "latency",
    "interval",
)
_LIVE_EPISODES = 3
_FILE_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".pkl", ".csv", ".json", ".zip", ".mp4", ".gif")


def _check_play(episodes: int | None, seed: int = 0) -> None:
    for name, value, least in (
        ("episodes", 1 if episodes is None else episodes, 1),
        ("seed", seed, 0),
    ):
        if not isinstance(value, numbers.Integral) or value < least:
            raise UsageError(f"{name}={value!r} must be a whole number of at least {least}.")


def _task_settings(run: Run) -> dict[str, Any]:
    config = run.config
    names = [*_SCORED, *(config.task.declarations() if config.task else ())]
    values = config.values() | data_fingerprints(config, run.folder.path)
    return {name: values[name] for name in names if not config.declarations()[name].rules.written}


class Run:
    """A run folder. Its methods do what the commands of the same names do.

    Args:
        logdir: The folder.
        checkpoint: "best", "last" or a step.
        device: "auto", "cpu", "gpu" or "gpu:N".
        **settings: Settings to use in place of the saved ones, such as `eval_data`. Opening a run
            imports nothing, so an `env`, `wrapper` or custom `network` that is code goes here.
    """

    def __init__(
        self,
        logdir: PathLike | RunFolder,
        checkpoint: str | int = "best",
        *,
        device: str = "auto",
        **settings: Any,
    ) -> None:
        self.folder = logdir if isinstance(logdir, RunFolder) else RunFolder(logdir)
        self._which, self._given, self._device_name = checkpoint, settings, device
        self._scored_on: dict[str, str] = {}

    @functools.cached_property
    def config(self) -> Config:
        """The run's settings."""
        startup.check_backend()
        saved = self.folder.read_config()
        config = resolve(self._given, saved=saved)
        refused = {}
        for name, (old, new) in changes(saved, config, self.folder.path).items():
            rules = config.declarations()[name].rules
            # Code is known by what it does, and other data or environments may be tried.
            is_network = name == "network" or rules.builder
            is_code = rules.code and (not is_network or names_code(new))
            is_data = rules.path and not rules.built_in
            if rules.fixed and not (is_code or is_data or rules.replaceable):
                refused[name] = (old, new)
        refuse_changes(refused, "be opened", "Leave that out.")
        return config

    @functools.cached_property
    def _device(self) -> str:
        space = None if self.config.task else self.folder.read_spaces().observation
        is_small = tasks.size_of(self.config, space).suits_cpu
        is_ours = startup.owns_process.is_set()
        return devices.choose(self._device_name, is_small=is_small, hide_others=is_ours)[0]

    def _load(self, agent: Agent, checkpoint: Checkpoint) -> None:
        variables, saved = agent.model_variables(), checkpoint.shapes()
        if acting := checkpoint.record().get("acting"):
            variables |= {
                name: value for name, value in agent.variables().items() if name in acting
            }
        if missing := {name: value for name, value in variables.items() if name not in saved}:
            read = set(map(id, best_policy(agent).weights))
            if needed := [name for name, value in missing.items() if id(value) in read]:
                raise UsageError(
                    f"{checkpoint.path} lacks weights that the policy needs: {', '.join(needed)}. "
                    "They were excluded from it, or it is from another network."
                )
        assign_all(
            variables, checkpoint.read(name for name in variables if name in saved), checkpoint.path
        )

    @functools.cached_property
    def agent(self) -> Agent:
        """The agent with the checkpoint's weights, for acting only."""
        *preferred, last_resort = Checkpoints(self.folder.checkpoints).candidates(self._which)
        with seeded_globals(self.config.run.seed), tf.device(self._device):
            agent, networks = agents.make_agent(
                self.config, self.folder.read_spaces(), self.folder, training=False
            )
            networks.check(self.config, self.folder, "Pass the one that it was.")
            for checkpoint in preferred:
                try:
                    self._load(agent, checkpoint)
                    return agent
                except Damaged as error:
                    warn(f"{error} Trying another.")
            self._load(agent, last_resort)
        return agent

    def policy(self, *, stochastic: bool = False, seed: int | None = None) -> TrainedPolicy:
        """The policy as a function from one observation to one action. It needs no environment.

        Args:
            stochastic: Sample actions as at the end of training, instead of acting greedily.
            seed: Seeds those samples. By default each policy draws different ones.
        """
        _check_play(1, seed := secrets.randbits(32) if seed is None else seed)
        agent, read_text = self.agent, self._read_text
        with tf.device(self._device):
            return TrainedPolicy(agent, stochastic=stochastic, seed=seed, read_text=read_text)

    @functools.cached_property
    def _read_text(self) -> ReadText | None:
        if "text" not in self.agent.encoder.kinds.values():
            return None
        with tf.device(self._device):
            return sentence_reader(self.config)

    @contextlib.contextmanager
    def task(self, **settings: Any) -> Iterator[Task]:
        """The run's environment or task, with these settings changed, for a `with` block."""
        saved = self.folder.read_config()
        config = resolve(self._given | settings, saved=saved)
        agents.require_code(config, self.folder)
        # The caller knows of what a setting changes.
        is_as_set = not changes(saved, config, self.folder.path).keys() - {"eval_max_steps"}
        described, name = saved["identity"]["environment"], config.run.env_name
        with (
            seeded_globals(config.run.seed),
            tf.device(self._device),
            programs.one_run(),
            contextlib.closing(tasks.make_task(config, self.folder, note)) as task,
        ):
            if is_as_set and (text := compare_environment(described, task, name)[0]):
                warn(text)
            yield task

    def _playing(self, stochastic: bool, seed: int) -> Policy:
        return Sampling(self.agent, seed) if stochastic else self.agent

    def _check_split(self, split: str | None) -> None:
        if split and self.config.task is None:
            raise UsageError(f"{self.config.run.env} has no splits. Leave out --split.")

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        split: str | None = None,
        stochastic: bool = False,
        render: bool = False,
        seed: int = 0,
    ) -> dict[str, Any]:
        """Plays episodes that training did not see, and returns their scores by name.

        Args:
            episodes: How many to play. By default 20, or a task's whole split.
            split: The split of a task's data. By default its test split.
            stochastic: Sample actions as at the end of training.
            render: Show the episodes live, one after another.
            seed: Seeds the episodes.
        """
        self._check_split(split)
        _check_play(episodes, seed)
        if seed and self.config.task and not stochastic:
            warn(f"The episodes of {self.config.run.env} are fixed, so seed changes only samples.")
        seed += _EVALUATION_SEED
        with self.task() as task:
            self._scored_on, policy = task.identifying_values(), self._playing(stochastic, seed)
            if not render:
                task.seed_episodes(seed)
                return task.evaluate(policy, split=split, episodes=episodes)
            with task.live_environment() as environment:
                player = open_player(policy, environment, self.config.run.eval_max_steps)
                return player.evaluate(episodes or _LIVE_EPISODES, seed, note)

    def has_same_task(self, other: Run) -> bool:
        """Whether the two were last evaluated on the same environment and data."""
        first, second = (_task_settings(run) for run in (self, other))
        return first == second and is_same_environment(self._scored_on, other._scored_on)

    def export(self, output: PathLike, *, format: str = "auto") -> Path:
        """Writes a SavedModel, TFLite or ONNX by the name's ending, or a "tf_agents" policy."""
        agent, wrappers = self.agent, self.config.run.wrapper
        with (
            tf.device(self._device),
            contextlib.closing(tasks.make_task(self.config, self.folder, note)) as task,
        ):
            return export(agent, user_path(output), format, task, wrappers)

    def predict(self, input: PathLike, **options: Any) -> Iterator[dict[str, Any]]:
        """A task's answer for each input in a file or folder. Takes the command's options."""
        with tf.device(self._device):
            task = tasks.make_task(self.config, self.folder, note)
        parameters = parameters_of(task.predict)
        takes_any = any(taken.kind is taken.VAR_KEYWORD for taken in parameters.values())
        if not takes_any and (strays := options.keys() - parameters.keys()):
            raise UsageError(f"{', '.join(strays)} does not apply to {self.config.run.env}.")
        with contextlib.closing(task):
            results = iter(task.predict(self.agent, user_path(input), **options))
            while True:
                # The caller's code, between the results, stays on the caller's device.
                with tf.device(self._device):
                    result = next(results, None)
                if result is None:
                    return
                yield result

    def visualize(
        self, output: PathLike, episodes: int = 1, *, split: str | None = None, seed: int = 0
    ) -> Path:
        """Writes an `.mp4` or `.gif` video. For a `.png`, draws the task's chart of a split."""
        from .outputs.video import check_name, write_video

        self._check_split(split)
        _check_play(episodes, seed)
        path = user_path(output).absolute()
        with self.task() as task:
            if not task.draws_episodes and path.suffix.lower() == ".png":
                outputs.check_file(path)
                save_chart(task.chart(self.agent, split=split), path)
                return path
            check_name(path)
            task.seed_episodes(seed + _EVALUATION_SEED)
            frames = task.frames(self.agent, split=split, episodes=episodes)
            return write_video(
                path, frames, task.frames_per_second, reserved=self.folder.reserves(path)
            )

    def record(
        self, output: PathLike, episodes: int = 100, *, stochastic: bool = False, seed: int = 0
    ) -> Path:
        """Writes episodes as a Minari dataset, in a new folder."""
        _check_play(episodes, seed)
        path = user_path(output).absolute()
        if path.suffix.lower() in _FILE_SUFFIXES:
            raise UsageError(
                f"record writes a Minari dataset, not a {path.suffix} file. Name a folder."
            )
        settings, seed = self.config.run, seed + _RECORDING_SEED
        with self.task() as task:
            policy = self._playing(stochastic, seed)
            environment = task.playing_batch(episodes, settings.max_episode_steps)
            record(policy, environment, path, episodes, seed, settings)
        return path

    def sweep(
        self, latencies: Sequence[int], intervals: Sequence[int], episodes: int = 20
    ) -> list[dict[str, Any]]:
        """An evaluation, with its `latency` and `interval`, for each pair of them."""
        if self.config.task is not None:
            raise UsageError(f"Latency does not apply to {self.config.run.env}.")
        _check_play(episodes)
        results, player = [], None
        for interval, latency in itertools.product(intervals, latencies):
            with (
                self.task(latency=latency, interval=interval) as task,
                task.playing_batch(episodes) as environment,
            ):
                player = player or open_player(
                    self.agent, environment, self.config.run.eval_max_steps
                )
                scores = player.on(environment).evaluate(episodes, _EVALUATION_SEED, note)
            results.append({"latency": latency, "interval": interval, **scores})
        return results

    def inspect(self, pattern: str | None = None) -> list[dict[str, Any]]:
        """Each saved variable's `name` and `shape`, and whether it `matches` the pattern."""
        return patterns.list_variables(Checkpoints(self.folder.checkpoints), self._which, pattern)
