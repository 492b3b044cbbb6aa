"""Evaluating a run as it trains, to keep its best weights and to know when to stop."""

import contextlib
from typing import Any

from ...data.errors import UsageError
from ...data.seeds import derive_seed
from ...environments.infos import SUCCESS_RATE
from ..assembly.parts import Parts
from ..logs.console import format_scores, warn
from ..logs.row import Row
from ..storage.saver import Saver
from .ranking import choose_ranking

Scores = dict[str, Any]
_CHOOSING_SEED, _CLOSING_SEED = 2, 3


class Evaluation:
    """The job that scores the agent and offers its weights as the best.

    Attributes:
        interval: The steps between evaluations; 0 for none.
    """

    def __init__(self, parts: Parts, saver: Saver) -> None:
        self._parts, self.saver = parts, saver
        run, settings, records = parts.config.run, parts.config.agent, parts.records
        self.ranking = choose_ranking(run.best_by, parts.task, parts.agent)
        usual = -(-settings.steps // (50 if settings.patience else 10))
        self.interval = usual if run.eval_every is None else run.eval_every
        if self.ranking.latest_is_best and (settings.patience or run.target_score is not None):
            raise UsageError(
                f"No score ranks the checkpoints of {run.env}, so nothing can stop it early. "
                "Name one with --best_by."
            )
        self._is_outdated = records.has_new_task or "best_by" in records.changes
        self._latest: Scores | None = None

    def __call__(self, step: int, row: Row) -> None:
        self._latest = scores = self._score()
        self.saver.offer(step, self.ranking.rank(step, scores))
        if not self._parts.driver.tally.has_updates:  # Patience starts when learning does.
            self.saver.improved_step = step
        if self.ranking.name not in scores and not self.ranking.latest_is_best:
            warn(f"The evaluation of step {step:,} has no {self.ranking.name}, so it ranks last.")
        row |= {f"eval/{name}": value for name, value in scores.items()}
        names = (self.ranking.name, "return_mean", SUCCESS_RATE, "length_mean")
        headline = {name: scores[name] for name in names if name in scores}
        self._parts.console.say(f"Step {step:,}: {format_scores(headline)}")

    def take(self) -> Scores | None:
        """The scores of the evaluation since the last call, if there was one."""
        scores, self._latest = self._latest, None
        return scores

    def _play(self, seed: int) -> Scores:
        task, run = self._parts.task, self._parts.config.run
        task.seed_episodes(derive_seed(run.seed, seed))
        scores = task.evaluate(self._parts.agent, split="validation", episodes=run.eval_episodes)
        if task.shares_environments:
            self._parts.driver.reset_environments()
        return scores

    def _score(self) -> Scores:
        scores = self._play(_CHOOSING_SEED)
        return scores | self._parts.agent.validate(scores["length_mean"])

    def check_name(self) -> None:
        """Evaluates once before training, to refuse a new `best_by` that names no score."""
        records = self._parts.records
        is_new = not records.resumed or "best_by" in records.changes
        if not (self._parts.config.run.best_by and is_new):
            return
        names = [name for name, value in self._score().items() if not isinstance(value, list)]
        if self.ranking.name not in names:
            raise UsageError(
                f"best_by={self.ranking.name} is none of this run's scores: {', '.join(names)}. "
                f"For {SUCCESS_RATE} or info/KEY, put is_success or KEY in every last info."
            )

    def rank_best_again(self) -> None:
        """The stored score may be from another task than this launch's, even with its settings."""
        if self.saver.best_step:
            self._rank_again()
        self._is_outdated = False

    def _rank_again(self) -> None:
        parts, saver, is_outdated = self._parts, self.saver, self._is_outdated
        # Such a score describes the training steps that led up to it.
        is_of_training = self.ranking.name == parts.agent.score and parts.config.agent.collects
        if not self.interval or (is_of_training and is_outdated):
            parts.console.say(
                f"The best checkpoint, of step {saver.best_step:,}, cannot be ranked against what "
                f"follows. It stays as former-best-{saver.best_step}."
            )
            saver.retire_best()
        elif is_outdated or not (is_of_training or self.ranking.latest_is_best):
            with saver.best_weights():
                rank = self.ranking.rank(saver.best_step, self._score())
                if is_outdated:  # Patience starts anew.
                    saver.improved_step = parts.driver.step
                saver.score_best(rank)

    def verdict(self) -> str | None:
        """Why the run should stop before its last step, and how to go on; None if it should not."""
        config, saver, name = self._parts.config, self.saver, self.ranking.name
        if not (saver.best_step and self.interval) or self._is_outdated:
            return None
        target, patience = config.run.target_score, config.agent.patience
        if target is not None and saver.best_score >= self.ranking.sign * target:
            return f"{name} met its target of {target:g}. Give --target_score=none to go on."
        interval = max(self.interval, self._parts.driver.stride)
        since = saver.improved_step
        if patience and self._parts.driver.step // interval - since // interval >= patience:
            return f"{name} has not improved since step {since:,}. Give --patience=0 to go on."
        return None

    def score_best_afresh(self, round: int = 0) -> Scores:
        """The best checkpoint on other episodes, since the score that chose it is the luckiest.

        Without one, it scores the present weights.
        """
        with self.saver.best_weights() if self.saver.best_step else contextlib.nullcontext():
            return self._play(_CLOSING_SEED + round)
