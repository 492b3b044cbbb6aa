"""The basketball tasks as the run loop sees them."""

import abc
from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
import tensorflow as tf

from ...data.demonstrations.episodes import Demonstrations, LazyEpisodes
from ...data.errors import UsageError
from ...data.plays.play import FRAME_SECONDS
from ...data.transition import Nest, Transition
from ..episodes import summarize_episodes
from ..graph import GraphEnvironment
from ..task import Policy, Task, TaskContext
from . import game, possession, rules, scores
from .defense import Defense
from .dynamics import CourtDynamics
from .playing import play_reel
from .reel import Reel
from .settings import GameSettings
from .splits import PlaySplits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BASELINES = {"rule": rules.chase, "still": rules.stand_still, "marking": rules.mark}
_OUTCOMES = {game.SHOT: "shot", game.STOLEN: "steal", game.OUT: "out", game.PLAYING: "time"}


@runtime_checkable
class FrameScorer(Protocol):
    """What a policy may also offer. Pictures then plot its scores in place of the spacing."""

    def frame_scores(self, observation: Nest, action: Nest) -> tf.Tensor | None:
        """How much each step of one episode [time, ...] looks like a demonstration, if it knows."""
        ...


class _BasketballTask[Rules: CourtDynamics](Task):
    frames_per_second = 1 / FRAME_SECONDS

    def __init__(self, context: TaskContext) -> None:
        if context.env_kwargs:
            raise UsageError(f"{context.name} takes flags such as --data, and no env_kwargs.")
        self._name = context.name
        self._settings = context.settings
        self._splits = PlaySplits(context.settings, context.say)

    @abc.abstractmethod
    def _dynamics(self, reel: Reel, max_episode_steps: int | None = None) -> Rules: ...

    @abc.abstractmethod
    def _demonstration(self, dynamics: Rules, index: int) -> Transition: ...

    def _split(self, split: str | None, episodes: int | None = None) -> Rules:
        return self._dynamics(self._splits.reel(split or "test", episodes))

    def make_environment(self, num_envs: int, max_episode_steps: int | None) -> GraphEnvironment:
        # A broken test file should stop the run before it starts.
        self._splits.reel("test", 1)
        dynamics = self._dynamics(self._splits.reel("train"), max_episode_steps)
        return GraphEnvironment(self._name, dynamics, num_envs)

    def demonstrations(self) -> Demonstrations:
        parts = [
            LazyEpisodes(len(dynamics.reel.plays), partial(self._demonstration, dynamics))
            for dynamics in map(self._split, ("train", "validation"))
        ]
        return Demonstrations(self._settings.data, *parts)


class DefenseTask(_BasketballTask[Defense]):
    """Scores and pictures of a generated defence against the real one."""

    score, higher_is_better, score_uses_reward = "position_error", False, False

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        self._baselines: dict[tuple, dict[str, float]] = {}

    def _dynamics(self, reel: Reel, max_episode_steps: int | None = None) -> Defense:
        return Defense(reel, max_episode_steps)

    def make_environment(self, num_envs: int, max_episode_steps: int | None) -> GraphEnvironment:
        environment = super().make_environment(num_envs, max_episode_steps)
        assert isinstance(environment.dynamics, Defense)
        environment.dynamics.stretch = environment.step_limit
        return environment

    def _demonstration(self, dynamics: Defense, index: int) -> Transition:
        return dynamics.demonstration(index)

    def evaluate(
        self, policy: Policy, *, split: str | None, episodes: int | None
    ) -> dict[str, Any]:
        defense = self._split(split, episodes)
        reel, positions = defense.reel, defense.play_all(policy)
        if (split, episodes) not in self._baselines:
            self._baselines[split, episodes] = {
                f"{name}_position_error": scores.position_error(
                    reel, defense.play_all(rules.RulePolicy(rule))
                )
                for name, rule in _BASELINES.items()
            }
        return (
            summarize_episodes(np.zeros(len(reel.plays)), reel.ends - reel.starts)
            | {"position_error": scores.position_error(reel, positions)}
            | self._baselines[split, episodes]
            | scores.realism(reel, positions)
        )

    @staticmethod
    def _compare(policy: Policy, reel: Reel, positions: np.ndarray, index: int) -> tuple:
        """A play's name, both its versions, a curve for each, and what the curves show."""
        real = reel.plays[index]
        frames = slice(reel.starts[index] - 1, reel.ends[index] + 1)
        versions = {"real": real, "generated": real._replace(positions=positions[frames])}
        curves, judged = {}, None
        for name, play in versions.items():
            if isinstance(policy, FrameScorer):
                episode = Defense(Reel([play])).demonstration(0)
                judged = policy.frame_scores(episode.observation, episode.action)
            if judged is not None:
                curves[name] = np.asarray(judged)
            else:
                spacing = scores.motion(Reel([play]), play.positions)["spacing"]
                curves[name] = spacing.reshape(-1, 5).mean(1)
        return (
            PurePath(real.name).name.removesuffix(".txt"),
            {name: play.positions for name, play in versions.items()},
            curves,
            "mean spacing (ft)" if judged is None else "critic's score",
        )

    def frames(self, policy: Policy, *, split: str | None, episodes: int) -> Iterator[np.ndarray]:
        from .pictures import film_pair

        defense = self._split(split, episodes)
        positions = defense.play_all(policy)
        for index in range(len(defense.reel.plays)):
            yield from film_pair(*self._compare(policy, defense.reel, positions, index))

    def chart(self, policy: Policy, *, split: str | None) -> Figure:
        from .pictures import chart

        defense = self._split(split)
        reel, positions = defense.reel, defense.play_all(policy)
        versions = {"real": reel.positions, "generated": positions}
        title, _, curves, label = self._compare(policy, reel, positions, 0)
        motions = {name: scores.motion(reel, version) for name, version in versions.items()}
        return chart(motions, title, curves, label)


class GameTask(_BasketballTask[game.Game]):
    """Returns, endings and videos of the two-team game."""

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        settings: GameSettings = context.settings
        self.score = "defense_return" if settings.frozen == "attack" else "return_mean"
        self.latest_is_best = bool(settings.sides) and not settings.frozen

    def _dynamics(self, reel: Reel, max_episode_steps: int | None = None) -> game.Game:
        return game.Game(reel, max_episode_steps, self._settings.rule_defense)

    def _demonstration(self, dynamics: game.Game, index: int) -> Transition:
        return possession.demonstration(dynamics, index)

    def evaluate(
        self, policy: Policy, *, split: str | None, episodes: int | None
    ) -> dict[str, Any]:
        dynamics = self._split(split, episodes)
        returns, lengths, outcomes = np.zeros((3, len(dynamics.reel.plays)))
        for going, state, reward in play_reel(dynamics, policy):
            returns[going] += reward
            lengths[going] += 1
            outcomes[going] = state.outcome
        shares = {
            f"{name}_share": float(np.mean(outcomes == code)) for code, name in _OUTCOMES.items()
        }
        sides = {
            "attack_return": float(returns.mean()),
            "defense_return": float(0 - returns.mean()),
        }
        return summarize_episodes(returns, lengths) | sides | shares

    def frames(self, policy: Policy, *, split: str | None, episodes: int) -> Iterator[np.ndarray]:
        from .pictures import film_game

        dynamics = self._split(split, episodes)
        for index in range(len(dynamics.reel.plays)):
            _, states, rewards = zip(*play_reel(dynamics, policy, np.array([index])), strict=True)
            titles = [f"Play {index}: attack's return {total:.2f}" for total in np.cumsum(rewards)]
            titles[-1] += f" ({_OUTCOMES[int(states[-1].outcome[0])]})"
            yield from film_game([state.history[0].numpy() for state in states], titles)
