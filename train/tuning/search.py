"""The trials of a study: training, pruning and scoring each."""

import math
import statistics
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState

from ...data.errors import UsageError
from ...data.files import outputs
from ...data.settings import show_default
from ..launching.events import Progress, Ready, RunFailure, Runner, Watch
from ..launching.pool import Pool
from ..logs.console import Bar, Console
from ..storage.folder import RunFolder
from . import hparams
from .budget import Budget
from .study import Study

_FAILURES_TO_GIVE_UP = 10
_SEEDS_OF_A_STUDY, _FIRST_FINAL_SEED, _FIRST_TRIAL_SEED = 10**6, 100, 1000


class Contest(NamedTuple):
    """What the trials and the finals of a study share.

    Attributes:
        defaults: Of the run that the search starts from.
        common: The settings that all its runs have besides the user's.
    """

    folder: RunFolder
    study: Study
    pool: Pool
    budget: Budget
    console: Console
    defaults: Ready
    common: Mapping[str, Any]

    def seed(self, index: int, *, is_final: bool = False) -> int:
        """No trial has the seed of a final, and none has one that people usually choose."""
        first = _FIRST_FINAL_SEED if is_final else _FIRST_TRIAL_SEED
        return (self.defaults.settings["seed"] * _SEEDS_OF_A_STUDY + first + index) % 2**32

    def score(self, runner: Runner, changes: Mapping[str, Any], watch: Watch) -> float | None:
        """Trains a run. Higher is better, and None is for one that was stopped."""
        scores = runner.train({**self.common, **changes}, watch, thorough=True).scores
        if not scores:
            return None
        score = self.defaults.sign * scores.get(self.defaults.score, math.nan)
        return score if math.isfinite(score) else -math.inf

    def shown(self, score: float) -> str:
        """A score in its own units."""
        return f"{self.defaults.sign * score:.5g}" if math.isfinite(score) else "none"

    def note_time(self) -> None:
        self.study.note("seconds", self.budget.spent, own=True)


def score_of(trial: FrozenTrial) -> float:
    """For a pruned trial, the best that it reached."""
    if trial.state is TrialState.COMPLETE:
        return trial.values[0]
    return max(trial.intermediate_values.values(), default=-math.inf)


def ranked(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """The whole trials that have a score, best first. Of equal ones, that learned sooner."""
    whole = [
        trial
        for trial in trials
        if trial.state is TrialState.COMPLETE and math.isfinite(trial.values[0])
    ]
    return sorted(
        whole,
        key=lambda trial: (
            -trial.values[0],
            -statistics.fmean(trial.intermediate_values.values() or [0]),
        ),
    )


def run_seconds(trials: list[FrozenTrial]) -> float:
    """How long one of these takes, or 0 if there is none."""
    return statistics.fmean([trial.user_attrs.get("seconds", 0) for trial in trials] or [0])


class Search:
    """Trains trials until the study has the `most`, or the finals need the rest of the time."""

    def __init__(self, contest: Contest, most: float) -> None:
        self._contest, self._most, self._lock = contest, most, threading.Lock()
        self._study, self._budget = contest.study, contest.budget

    def run(self) -> None:
        by_time = self._most == math.inf
        self._total = round(self._budget.limit if by_time else self._most)
        self._bar = Bar(
            total=self._total,
            unit=" s" if by_time else " trials",
            leave=False,
            disable=self._contest.console.quiet or None,
        )
        with self._bar:
            self._show_progress()
            self._contest.pool.repeat(self._next_trial)

    def _show_progress(self) -> None:
        trials = self._study.finished()
        if best := ranked(trials)[:1]:
            self._bar.set_postfix_str(f"best {self._contest.shown(best[0].values[0])}", False)
        done = round(self._budget.spent) if self._most == math.inf else len(trials)
        self._bar.update(min(done, self._total) - self._bar.n)

    def _next_trial(self, runner: Runner) -> bool:
        contest = self._contest
        self._check_failures()
        best = ranked(self._study.finished())[:3]
        if not self._budget.has_room_for_trial(run_seconds(best), contest.pool.size):
            return False
        trial = self._study.begin_trial(contest.defaults.settings["seed"], self._most)
        if not trial:
            return False
        try:
            return self._train(runner, trial)
        except BaseException:
            self._study.put_back(trial)
            raise
        finally:
            contest.note_time()

    def _train(self, runner: Runner, trial: optuna.Trial) -> bool:
        contest, ranks, started = self._contest, [], time.monotonic()
        settings, folder = self._study.space.settings(trial.params), self._study.folder_of(trial)
        is_pruned = False

        def watch(event: Ready | Progress) -> bool:
            nonlocal is_pruned
            if isinstance(event, Progress) and event.rank is not None:
                ranks.append(event.rank)
                trial.report(event.rank, event.step)
                is_last = event.step >= contest.defaults.settings["steps"]
                is_pruned = not is_last and trial.should_prune()
            return is_pruned or self._budget.left < 0

        own = {"seed": contest.seed(trial.number), "logdir": folder.name, "checkpoint_every": 0}
        try:
            score = contest.score(runner, settings | own, watch)
            result = f"{contest.defaults.score} {contest.shown(score or 0.0)}"
        except RunFailure as error:
            score, result = -math.inf, f"failed. {error}"
            trial.set_user_attr("failure", str(error)[:1000])
        trial.set_user_attr("seconds", time.monotonic() - started)
        if is_pruned:
            score, result = max(ranks), f"pruned at {contest.shown(max(ranks))}"
            self._study.optuna.tell(trial, state=TrialState.PRUNED)
        elif score is None:
            self._study.put_back(trial)
            return False
        else:
            self._study.optuna.tell(trial, score)
        outputs.remove(folder.checkpoints)
        hparams.write_score(folder.path, contest.defaults.sign * score)
        self._announce(trial, result, settings)
        return True

    def _announce(self, trial: optuna.Trial, result: str, settings: Mapping[str, Any]) -> None:
        trials = self._study.finished()
        with self._lock:
            is_best = [best.number for best in ranked(trials)[:1]] == [trial.number]
            details = f", the best so far: {listed(settings)}" if is_best else ""
            self._contest.console.say(f"Trial {trial.number}: {result.removesuffix('.')}{details}.")
            self._show_progress()

    def _check_failures(self) -> None:
        trials = self._study.finished()
        if len(trials) >= _FAILURES_TO_GIVE_UP and all(
            "failure" in one.user_attrs for one in trials
        ):
            raise UsageError(
                f"All {len(trials)} trials failed, the last so: {trials[-1].user_attrs['failure']} "
                "Once that is mended, use another --logdir."
            )


def listed(settings: Mapping[str, Any]) -> str:
    """Settings on one line."""
    return " ".join(f"{name}={show_default(value)}" for name, value in settings.items())
