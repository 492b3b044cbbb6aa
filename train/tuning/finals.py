"""The finals: the best trials and the defaults, trained again on seeds that no trial had."""

import collections
import math
from typing import Any, NamedTuple

from optuna.trial import FrozenTrial, TrialState

from ...data.files.outputs import check_inside
from ..launching.events import RunFailure, Runner, SetupFailure
from ..logs.console import warn
from .budget import largest_plan
from .search import Contest, ranked, run_seconds, score_of
from .study import Study

DEFAULTS = "defaults"


class Entrant(NamedTuple):
    """The defaults or a trial, with its score on each seed, where higher is better."""

    name: str
    settings: dict[str, Any]
    scores: list[float]


def candidates(study: Study) -> list[FrozenTrial]:
    """Best first, with pruned trials after the whole ones. The defaults enter anyway."""
    trials = [trial for trial in study.finished() if not study.space.is_default(trial.params)]
    pruned = [trial for trial in trials if trial.state is TrialState.PRUNED]
    return [*ranked(trials), *sorted(pruned, key=score_of, reverse=True)]


def _plan(contest: Contest) -> dict[str, Any]:
    """Who trains on how many seeds. It stands until the search has gone further."""
    study, trials = contest.study, contest.study.finished()
    plan = study.noted("finals", own=True)
    if not plan or plan["after"] != len(trials):
        size = largest_plan(contest.budget.left, run_seconds(ranked(trials)[:3]), contest.pool.size)
        numbers = [trial.number for trial in candidates(study)[: size.finalists]]
        plan = {"after": len(trials), "trials": numbers, "seeds": size.seeds}
        study.note("finals", plan, own=True)
    return plan


def hold_finals(contest: Contest) -> list[Entrant]:
    """The defaults, and then the finalists. What the study holds is not trained again."""
    study, plan = contest.study, _plan(contest)
    trials = {trial.number: trial for trial in study.finished()}
    settings: dict[str, dict[str, Any]] = {DEFAULTS: {}}
    for number in plan["trials"]:
        settings[f"trial_{number}"] = study.space.settings(trials[number].params)
    seeds = [contest.seed(index, is_final=True) for index in range(plan["seeds"])]
    keys = {(name, seed): f"final {name} {seed}" for seed in seeds for name in settings}
    waiting = collections.deque(study.in_own_order(list(keys)))

    def train_next(runner: Runner) -> bool:
        try:
            name, seed = waiting.popleft()
        except IndexError:
            return False
        if study.noted(keys[name, seed]) is not None:
            return True
        logdir = contest.folder.name / "finals" / name / f"seed_{seed}"
        check_inside(contest.folder.name, logdir)
        changes = settings[name] | {"seed": seed, "logdir": logdir}
        try:
            score = contest.score(runner, changes, lambda event: False)
        except SetupFailure:
            raise
        except RunFailure as error:
            warn(f"The final of {name} on seed {seed} failed. {error}")
            score = -math.inf
        assert score is not None
        study.note(keys[name, seed], score)
        contest.note_time()
        contest.console.say(f"Final of {name} on seed {seed}: {contest.shown(score)}.")
        return True

    contest.pool.repeat(train_next)
    return [
        Entrant(name, changes, [study.noted(keys[name, seed]) for seed in seeds])
        for name, changes in settings.items()
    ]
