"""A gymnasium id, object or factory as a task."""

import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ...data.boxes import is_text
from ...data.errors import UsageError, unknown
from ...data.spaces import leaves
from ...environments.environment import Environment
from ...environments.failures import EnvironmentFailure
from ...environments.graph import GraphEnvironment
from ...environments.host.masks import has_mask
from ...environments.host.source import EnvironmentSource
from ...environments.task import Policy, Task
from ...environments.wrappers import WRAPPERS
from ..config.config import Config
from ..logs.console import warn
from ..observations.batch import ReadBatch
from ..observations.sentences import SentenceReader, sentence_reader
from ..observations.survey import as_trained, survey, with_text_as
from ..playing.graph_player import GraphPlayer
from ..playing.player import Player, open_player
from ..process import startup
from ..process.interrupts import waiting
from ..storage.folder import RunFolder

_USUAL_EPISODES, _MAX_USUAL_EPISODES, _MAX_BATCH = 20, 1024, 32
_UPDATE_SECONDS = 1.5e-3  # Roughly, for dense networks on a replayed batch.
_FOR_ANY_ENCODER = ("standard", "dense", "light", "film")
_FOR_PICTURES = {"downsample", "normalize_pixels"}


def _wrapper(wrapper: str | Callable) -> Callable:
    if isinstance(wrapper, str) and wrapper not in WRAPPERS:
        raise unknown("wrapper", wrapper, WRAPPERS)
    return WRAPPERS[wrapper] if isinstance(wrapper, str) else wrapper


class GymTask(Task):
    """Evaluation has environments of its own, unless they could need what training's hold.

    That may be the port of a simulator. Then it plays the training batch. A run that trains on a
    compiled twin is evaluated on that as it trains.

    Args:
        debug: Keeps the environments in this process, with no limit on their time.
    """

    draws_episodes = can_follow = True

    def __init__(self, config: Config, folder: RunFolder, *, debug: bool = False) -> None:
        self._config, self._folder, self._debug = config, folder, debug
        self._simulator = config.run.simulator
        if debug and self._simulator in ("auto", "processes"):
            self._simulator = "gymnasium"
        self._training: Environment | None = None
        self._stage_limit: int | None = None
        self._players: dict[tuple[Policy, int], Player] = {}
        self._twin: GraphEnvironment | None = None
        self._twin_players: dict[tuple[Policy, int], GraphPlayer] = {}
        self._compiled: dict[tuple[Policy, int], Player] = {}
        self._seed, self._allows_no_more, self._has_warned = 0, False, False

    def _make_source(self, action_masks: bool) -> EnvironmentSource:
        config, run = self._config, self._config.run
        config.require_environment()
        return EnvironmentSource(
            config.load("env"),
            run.env_name,
            kwargs=run.env_kwargs,
            wrappers=[_wrapper(wrapper) for wrapper in config.load("wrapper")],
            max_episode_steps=run.max_episode_steps,
            varies_limit=any("max_episode_steps" in stage for stage in run.stages),
            timing=run.timing,
            action_masks=action_masks,
            timeout=0 if self._debug else run.env_timeout,
        )

    @functools.cached_property
    def _source(self) -> EnvironmentSource:
        config, is_trained = self._config, self._folder.has_checkpoints()
        source = self._make_source(config.run.action_masks)
        adds_mask = source.recipe.mask_source in ("info", "method")
        if adds_mask and is_trained and not has_mask(self._folder.read_spaces().observation):
            warn(f"The run was trained without the action mask of {source.name}, and ignores it.")
            source = self._make_source(action_masks=False)
        if source.normalizes_observations:
            text = (
                "Leave out NormalizeObservation: its statistics are not saved, evaluated with or "
                "exported. The agent normalises observations itself."
            )
            if not is_trained:
                raise UsageError(text)
            warn(text)
        if config.run.video_every and "video_every" in config.given:
            source.check_viewable()
        source.describe_indices(config.agent.num_envs)
        return source

    @functools.cached_property
    def _reader(self) -> SentenceReader:
        return sentence_reader(self._config)

    @functools.cached_property
    def observation_space(self) -> spaces.Space:  # type: ignore[override]
        """What the agent takes: a stored run's encoding, or else what a little play suggests."""
        source, config, settings = self._source, self._config, self._config.agent
        if self._folder.has_checkpoints():
            return as_trained(source.observation_space, self._folder.read_spaces().observation)
        # Other networks, and the settings for pictures, expect the shapes that are declared.
        is_open = config.run.network in _FOR_ANY_ENCODER and not config.given & _FOR_PICTURES
        space = survey(
            source.observation_space,
            lambda: source.make(source.fixed_size or 1),
            settings.encoder_kinds,
            guesses=is_open and settings.agent_version > 2,
        )
        return with_text_as(space, lambda: self._reader.space)

    @property
    def action_space(self) -> spaces.Space:  # type: ignore[override]
        return self._source.action_space

    @property
    def read_text(self) -> SentenceReader | None:  # type: ignore[override]
        has_text = any(is_text(leaf) for _, leaf in leaves(self.observation_space))
        return self._reader if has_text else None

    def _open(self, make: Callable[[], Environment]) -> Environment:
        """A new batch, as the agent sees it."""
        space, read_text = self.observation_space, self.read_text
        is_plain = space is self._source.observation_space
        return make() if is_plain else ReadBatch(make(), space, read_text)

    @property
    def fixed_num_envs(self) -> int | None:
        return self._source.fixed_size

    @property
    def why_alone(self) -> str | None:
        return self._source.why_alone

    @property
    def frames_per_second(self) -> float:
        return self._source.frames_per_second

    @property
    def shares_environments(self) -> bool:
        return self._source.shared or self._source.recipe.is_indexed or self._allows_no_more

    def identifying_values(self) -> dict[str, str]:
        return self._source.identity.lasting()

    def differs_from(self, described: Mapping[str, str]) -> list[str]:
        return self._source.differs_from(described)

    def make_environment(self, num_envs: int, max_episode_steps: int | None) -> Environment:
        self.close()
        workers = self._config.run.num_workers or startup.sharing.cores
        settings = self._config.agent
        if settings.needs_goals:
            self.goals = self._source.goal_rules()
        hidden = _UPDATE_SECONDS * settings.overlapped_updates
        pacing = {"workers": workers, "steps": settings.steps, "hidden_seconds": hidden}
        batch = self._open(lambda: self._source.make(num_envs, self._simulator, **pacing))
        self._simulator = batch.simulator
        if isinstance(batch, GraphEnvironment) and batch.max_episode_steps:
            self._twin = batch
        if not settings.collects:
            batch.close()  # Only its spaces are needed.
        elif batch.simulator != "graph":
            self._training = batch
        return self.limit_episodes(batch, self._stage_limit) if self._stage_limit else batch

    def limit_episodes(self, environment: Environment, limit: int) -> Environment:
        self._stage_limit = limit
        environment.set_step_limit(limit)
        return environment

    def playing_batch(self, episodes: int, max_episode_steps: int | None = None) -> Environment:
        """Real environments: all those that differ, or the fewest that need the fewest rounds."""
        if self._training and self.shares_environments:
            return self._training
        trained_with = self.fixed_num_envs or self._config.agent.num_envs
        rounds = -(-episodes // _MAX_BATCH)
        is_whole = self.fixed_num_envs or self._source.members_differ
        count = trained_with if is_whole else -(-episodes // rounds)
        is_native = self._training and self._training.simulator == "native"
        try:
            return self._open(
                lambda: self._source.make(count, "native" if is_native else "gymnasium")
            )
        except EnvironmentFailure:  # It may allow no more instances than training has.
            if self._training:
                self._allows_no_more = True
                return self._training
            if count <= trained_with:
                raise
            return self._open(lambda: self._source.make(trained_with))

    def live_environment(self) -> Environment:
        return self._open(lambda: self._source.for_viewing("human"))

    def seed_episodes(self, seed: int) -> None:
        self._seed = seed

    def _player(self, policy: Policy, environment: Environment) -> Player:
        return open_player(policy, environment, self._config.run.eval_max_steps)

    def _evaluator(self, policy: Policy, environment: Environment) -> Player:
        key = (policy, environment.num_envs)
        earlier = self._compiled.get(key)
        player = earlier.on(environment) if earlier else self._player(policy, environment)
        self._compiled[key] = player
        return player

    def follow(self, earlier: Self) -> None:
        self._compiled, self._twin_players = earlier._compiled, earlier._twin_players

    def _warn_once(self, line: str) -> None:
        if not self._has_warned:
            warn(line)
        self._has_warned = True

    def _usual_episodes(self) -> int:
        """Members that differ all play as many."""
        count = self.fixed_num_envs or self._config.agent.num_envs
        members = count if self._source.members_differ else 1
        return min(-(-_USUAL_EPISODES // members) * members, _MAX_USUAL_EPISODES)

    def evaluate(
        self, policy: Policy, *, split: str | None, episodes: int | None
    ) -> dict[str, Any]:
        episodes = episodes or self._usual_episodes()
        if self._twin and not self._config.run.eval_max_steps:
            if (policy, episodes) not in self._twin_players:
                self._twin_players[policy, episodes] = GraphPlayer(policy, self._twin, episodes)
            return self._twin_players[policy, episodes].evaluate(self._seed)
        if (policy, episodes) not in self._players:
            self._players[policy, episodes] = self._evaluator(policy, self.playing_batch(episodes))
        player = self._players[policy, episodes]
        is_staged = self._stage_limit and player.environment is self._training
        if is_staged:
            player.environment.set_step_limit(self._config.run.max_episode_steps)
        with waiting():
            scores = player.evaluate(episodes, self._seed, self._warn_once)
        if is_staged:
            player.environment.set_step_limit(self._stage_limit)
        return scores

    def frames(self, policy: Policy, *, split: str | None, episodes: int) -> Iterator[np.ndarray]:
        from ..outputs.panels import film

        player = self._player(policy, self._open(lambda: self._source.for_viewing("rgb_array")))
        return film(player, episodes, self._seed, self._warn_once)

    def predict(self, policy: Policy, path: Path, **options: Any) -> Iterator[dict[str, Any]]:
        raise UsageError(
            "predict is for the localization and permutation tasks. "
            f"For {self._config.run.env}, use export."
        )

    def close(self) -> None:
        """Closes all its environments, after which it can make new ones."""
        for player in self._players.values():
            player.environment.close()
        if self._training:
            self._training.close()
        self._players, self._training = {}, None
