"""What a run acts in: a user's environment or a task, behind one interface."""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation

from ..agents.agent import Agent
from ..data.demonstrations import Demonstrations
from ..data.errors import UsageError
from ..environments.environment import Environment
from ..environments.masks import has_mask
from ..environments.task import Task
from . import assembly
from .config import Config
from .evaluation import Player, Sampling
from .folder import RunFolder
from .tasks import make_task

Say = Callable[[str], None]
DEFAULT_EPISODES = 20
_MAX_BATCH = 32


class World(abc.ABC):
    """Makes the training batch, scores a policy and films it.

    Attributes:
        score, higher_is_better: The result of `evaluate` that picks the best checkpoint.
        latest_is_best, score_uses_reward: See `Task`.
        fixed_size: The only `num_envs` there is, if any.
        shared: Whether evaluating disturbs the training batch.
    """

    score, higher_is_better = "return_mean", True
    latest_is_best, score_uses_reward = False, True
    fixed_size: int | None = None
    shared = False
    _config: Config

    @abc.abstractmethod
    def make_environment(self, num_envs: int, simulator: str) -> Environment: ...

    @abc.abstractmethod
    def make_limited(self, num_envs: int, simulator: str, limit: int) -> Environment:
        """The training batch with another step limit."""

    def demonstrations(self) -> Demonstrations | None:
        """See `Task.demonstrations`."""
        return None

    def player(self, agent: Agent, environment: Environment, stochastic: bool = False) -> Player:
        """A player of a batch that the agent must fit."""
        try:
            own = assembly.Spaces(agent.context.observation_space, agent.context.action_space, None)
            assembly.check_spaces(own, assembly.spaces_of(environment), environment.name)
            return Player(
                agent, environment, max_steps=self._config.run.eval_max_steps, stochastic=stochastic
            )
        except BaseException:
            environment.close()
            raise

    @abc.abstractmethod
    def evaluate(
        self,
        agent: Agent,
        *,
        split: str | None,
        episodes: int | None,
        seed: int,
        stochastic: bool = False,
    ) -> dict[str, Any]: ...

    @abc.abstractmethod
    def frames(
        self, agent: Agent, *, split: str | None, episodes: int, seed: int
    ) -> tuple[Iterator[np.ndarray], float]:
        """A video's pictures, and how many to show each second."""

    def page(self, step: int) -> None:  # noqa: B027
        """See `Task.page`."""

    @abc.abstractmethod
    def close(self) -> None: ...


def _trained_without_mask(folder: RunFolder) -> bool:
    return any(folder.checkpoints.glob("[!.]*")) and not has_mask(folder.read_spaces().observation)


class UserWorld(World):
    """Any environment that is not one of our tasks."""

    def __init__(
        self, config: Config, folder: RunFolder, warn: Say, *, timeout: bool = True
    ) -> None:
        source = assembly.make_source(config, timeout=timeout)
        if source.recipe.mask_source in ("info", "method") and _trained_without_mask(folder):
            warn(f"The run was trained without the action mask of {source.name}, and ignores it.")
            run = dataclasses.replace(config.run, action_masks=False)
            config = dataclasses.replace(config, run=run)
            source = assembly.make_source(config, timeout=timeout)
        if source.has_wrapper(NormalizeObservation):
            warn(
                "Leave out NormalizeObservation: its statistics are not saved, evaluated with or "
                "exported. The agent normalises observations itself."
            )
        self._config, self._warn, self._timeout, self.source = config, warn, timeout, source
        self.fixed_size, self.shared = source.fixed_size, source.shared
        self._players: dict[tuple, Player] = {}
        self._warned = False

    def make_environment(self, num_envs: int, simulator: str) -> Environment:
        return self.source.make(
            num_envs,
            simulator,
            workers=self._config.run.num_workers,
            steps=self._config.agent.steps,
        )

    def make_limited(self, num_envs: int, simulator: str, limit: int) -> Environment:
        run = dataclasses.replace(self._config.run, max_episode_steps=limit)
        source = assembly.make_source(
            dataclasses.replace(self._config, run=run), timeout=self._timeout
        )
        return source.make(num_envs, simulator, workers=run.num_workers)

    def batch_for(self, episodes: int) -> Environment:
        """The smallest batch of real environments that plays the episodes in the fewest rounds."""
        rounds = -(-episodes // _MAX_BATCH)
        return self.source.for_play(
            self.fixed_size or -(-episodes // rounds), self._config.agent.num_envs
        )

    def _warn_once(self, line: str) -> None:
        if not self._warned:
            self._warn(line)
        self._warned = True

    def evaluate(
        self,
        agent: Agent,
        *,
        split: str | None,
        episodes: int | None,
        seed: int,
        stochastic: bool = False,
    ) -> dict[str, Any]:
        episodes = episodes or DEFAULT_EPISODES
        key = (episodes, stochastic)
        if key not in self._players:
            self._players[key] = self.player(agent, self.batch_for(episodes), stochastic)
        return self._players[key].evaluate(episodes, seed, self._warn_once)

    def frames(
        self, agent: Agent, *, split: str | None, episodes: int, seed: int
    ) -> tuple[Iterator[np.ndarray], float]:
        from .panels import film

        return film(
            self.player(agent, self.source.for_viewing("rgb_array")),
            episodes,
            seed,
            self._warn_once,
        )

    def close(self) -> None:
        for player in self._players.values():
            player.environment.close()
        self._players = {}


class TaskWorld(World):
    """One of our tasks, which brings its own scores and pictures."""

    def __init__(self, config: Config, task: Task) -> None:
        run = config.run
        if run.wrapper or run.timing:
            raise UsageError(
                f"{run.env} is batched as a whole, so wrappers and latency do not apply to it."
            )
        self.task, self._config = task, config
        self.score, self.higher_is_better = task.score, task.higher_is_better
        self.latest_is_best, self.score_uses_reward = task.latest_is_best, task.score_uses_reward

    def make_limited(self, num_envs: int, simulator: str, limit: int) -> Environment:
        return self.task.make_environment(num_envs, limit)

    def demonstrations(self) -> Demonstrations | None:
        return self.task.demonstrations()

    def make_environment(self, num_envs: int, simulator: str) -> Environment:
        environment = self.task.make_environment(num_envs, self._config.run.max_episode_steps)
        if simulator not in ("auto", environment.simulator):
            environment.close()
            raise UsageError(
                f"{environment.name} runs on the {environment.simulator} simulator. "
                "Leave out --simulator."
            )
        return environment

    def evaluate(
        self,
        agent: Agent,
        *,
        split: str | None,
        episodes: int | None,
        seed: int,
        stochastic: bool = False,
    ) -> dict[str, Any]:
        return self.task.evaluate(
            Sampling(agent, seed) if stochastic else agent, split=split, episodes=episodes
        )

    def frames(
        self, agent: Agent, *, split: str | None, episodes: int, seed: int
    ) -> tuple[Iterator[np.ndarray], float]:
        return self.task.frames(agent, split=split, episodes=episodes), self.task.frames_per_second

    def page(self, step: int) -> None:
        self.task.page(step)

    def close(self) -> None:
        self.task.close()


def make_world(
    config: Config, folder: RunFolder, say: Say, warn: Say, *, timeout: bool = True
) -> World:
    """The run's world. Without `timeout`, an environment may take any time, as under a debugger."""
    task = make_task(config, folder, say)
    return TaskWorld(config, task) if task else UserWorld(config, folder, warn, timeout=timeout)
