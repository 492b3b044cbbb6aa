"""Training the runs of a series in this process, with programs that they share."""

import contextlib
import math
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
_SCORING_SHARE = 0.1
"""Further rounds of evaluation take at most this share of the run's steps."""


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

    def __init__(self, shelf: Shelf, watch: Watch, rounds: int, settings: dict[str, Any]) -> None:
        self._shelf, self._watch, self._rounds = shelf, watch, rounds
        super().__init__(**settings | {"quiet": True})
        self._hooks.append(self._report)
        self._reported, self._is_cut = time.monotonic(), False
        self._result: dict[str, Any] | None = None

    def _ready(self) -> Ready:
        parts, ranking = self._parts, self._agenda.evaluation.ranking
        environment = parts.driver.collector.environment
        # Buffers take up memory only as they fill.
        needed = psutil.Process().memory_info().rss + (state := state_bytes(parts.driver))
        is_free = parts.task.draws_episodes and not environment.members_differ
        return Ready(
            self.config.values(),
            self.config.presets,
            frozenset(unmet_needs(self.config, **agents.facts(self.config, self.agent))),
            self.step,
            environment.max_episode_steps if is_free else None,
            "" if ranking.latest_is_best else ranking.name,
            ranking.sign,
            min(startup.sharing.runs, 1 + max(0, free_memory() - state) // needed),
        )

    def _tell(self, event: Ready | Progress) -> None:
        self._reported = time.monotonic()
        if self._watch(event):
            self._is_cut = True
            self.stop()

    def _report(self, _: Trainer, row: Row) -> None:
        if time.monotonic() > self._reported + _REPORT_SECONDS:
            self._tell(Progress(self.step))

    def _conclude(self) -> None:
        evaluation = self._agenda.evaluation
        is_over = self.step >= self.config.agent.steps or evaluation.verdict()
        if self._is_cut or not is_over:
            return
        super()._conclude()
        played = [evaluation.score_best_afresh()]
        steps = played[0]["episodes"] * played[0]["length_mean"]
        rounds = min(self._rounds, math.floor(_SCORING_SHARE * self.step / steps))
        if self._parts.task.draws_episodes:
            played += map(evaluation.score_best_afresh, range(1, rounds))
        self._result = {
            name: float(np.mean([scores[name] for scores in played if name in scores]))
            for name, value in played[0].items()
            if isinstance(value, int | float)
        }

    def run(self) -> Outcome:
        self._tell(self._ready())
        ranking = self._agenda.evaluation.ranking
        with _failing_as(RunFailure):
            for scores in self.scores():
                self._tell(Progress(self.step, ranking.rank(self.step, scores)))
        return Outcome(self.step, self._result)


class LocalRunner(Shelf):
    """A `Runner` for the length of a `with` block."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self._settings = settings

    def train(self, changes: Mapping[str, Any], watch: Watch, *, rounds: int = 1) -> Outcome:
        with _failing_as(SetupFailure):
            trainer = _OneOfSeries(self, watch, rounds, {**self._settings, **changes})
        with trainer:
            return trainer.run()
