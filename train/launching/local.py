"""Training the runs of a series in this process, with programs that they share."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import psutil

from ...data.errors import UsageError
from ...data.files.outputs import WriteFailure
from ...data.machine import free_memory
from ..assembly import agents
from ..assembly.shelf import Shelf, state_bytes
from ..config.effects import unmet_needs
from ..logs.row import Row
from ..loop.trainer import Trainer
from ..process import startup
from .events import Outcome, Progress, Ready, RunFailure, SetupFailure, Watch

_REPORT_SECONDS = 0.25
_LEAST_EPISODES, _MOST_ROUNDS, _SCORING_SHARE = 20, 10, 0.1
"""A thorough score has those episodes, and more while they take that share of the run's steps."""


@contextlib.contextmanager
def _failing_as(kind: type[RunFailure]) -> Iterator[None]:
    """A full disk is no failure of one run's alone."""
    try:
        yield
    except WriteFailure:
        raise
    except UsageError as error:
        raise kind(str(error)) from error


class _OneOfSeries(Trainer):
    """Reports to its `watch` in place of the terminal."""

    def __init__(
        self, shelf: Shelf, watch: Watch, thorough: bool, settings: dict[str, Any]
    ) -> None:
        self._shelf, self._watch, self._is_thorough = shelf, watch, thorough
        super().__init__(**settings)
        self._reported, self._is_cut = time.monotonic(), False
        self._result: dict[str, float] = {}

    def _ready(self) -> Ready:
        parts, ranking = self._parts, self._agenda.evaluation.ranking
        environment = parts.driver.collector.environment
        # Buffers take up memory only as they fill.
        needed = psutil.Process().memory_info().rss + (state := state_bytes(parts.driver))
        is_slow = parts.task.draws_episodes and environment.simulator != "graph"
        return Ready(
            self.config.values(),
            self.config.presets,
            parts.records.identity(),
            frozenset(unmet_needs(self.config, **agents.facts(self.config, self.agent))),
            self.step,
            environment.max_episode_steps if is_slow and not environment.members_differ else None,
            "" if ranking.latest_is_best else ranking.name,
            ranking.sign,
            min(startup.sharing.runs, 1 + max(0, free_memory() - state) // needed),
        )

    def _tell(self, event: Ready | Progress) -> None:
        self._reported = time.monotonic()
        if self._watch(event):
            self._is_cut = True
            self.stop()

    def _call_hooks(self, step: int, row: Row) -> None:
        super()._call_hooks(step, row)
        if time.monotonic() > self._reported + _REPORT_SECONDS:
            self._tell(Progress(self.step))

    def _rounds(self, first: dict[str, Any]) -> int:
        """How many evaluations like the `first` make the final scores."""
        if not (self._is_thorough and self._parts.task.draws_episodes):
            return 1
        affordable = _SCORING_SHARE * self.step // (first["episodes"] * first["length_mean"])
        return max(-(-_LEAST_EPISODES // first["episodes"]), min(int(affordable), _MOST_ROUNDS))

    def _conclude(self) -> None:
        if self._is_cut or self._interrupts.received:
            return
        super()._conclude()
        evaluation = self._agenda.evaluation
        score, saver, ranking = evaluation.score_best_afresh, evaluation.saver, evaluation.ranking
        played = [first := score(), *map(score, range(1, self._rounds(first)))]
        self._result = {
            name: float(np.mean([scores[name] for scores in played if name in scores]))
            for name, value in first.items()
            if isinstance(value, int | float)
        }
        # An agent's own score may describe the steps that led up to the checkpoint.
        if ranking.name == self.agent.score and saver.best_step:
            self._result[ranking.name] = ranking.sign * saver.best_score

    def run(self) -> Outcome:
        self._tell(self._ready())
        evaluation, end = self._agenda.evaluation, self.config.agent.steps
        with _failing_as(RunFailure):
            for scores in self.scores():
                due = end if self.step >= end else self.step - self.step % evaluation.interval
                self._tell(Progress(due, evaluation.ranking.rank(self.step, scores)))
        return Outcome(self.step, self._result)


class LocalRunner(Shelf):
    """A `Runner` for the length of a `with` block."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self._settings = settings

    def train(self, changes: Mapping[str, Any], watch: Watch, *, thorough: bool = False) -> Outcome:
        with _failing_as(SetupFailure):
            trainer = _OneOfSeries(
                self, watch, thorough, {**self._settings, **changes, "quiet": True}
            )
        with trainer:
            return trainer.run()
