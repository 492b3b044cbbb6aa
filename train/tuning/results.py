"""Who won the finals of a study, and by how much."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...environments.episodes import confidence_interval
from ..logs.console import with_interval


class Tuning(NamedTuple):
    """The result of `tune_settings`.

    Attributes:
        settings: What the winner changes. It is empty if the defaults won.
        config: The file with all the winner's settings, for `fit(config=...)`.
        winner: "defaults", or a trial such as "trial_17".
        score: The name of the result of evaluation that was tuned.
        finals: The scores of the defaults and of each finalist, one for each fresh seed. A run
            that failed has NaN.
        lead: By how much the best finalist's mean is better than that of the defaults. It is NaN
            if a run of either failed.
        lead_ci95: Its 95% interval, which allows for having picked the best of several.
        trials: How many the study has finished.
    """

    settings: dict[str, Any]
    config: Path
    winner: str
    score: str
    finals: dict[str, list[float]]
    lead: float
    lead_ci95: list[float]
    trials: int


def lead_interval(scores: Sequence[float], others: Sequence[float], picks: int) -> list[float]:
    """Welch's interval for the difference of the means.

    It holds with 95% for `picks` such differences at once (Bonferroni), and so for the largest.
    """
    if not np.isfinite([*scores, *others]).all():
        return [math.nan, math.nan]
    counts = np.array([len(scores), len(others)])
    variances = np.array([np.var(scores, ddof=1), np.var(others, ddof=1)]) / counts
    margin, total = 0.0, variances.sum()
    if total > 0:
        freedom = 1 / np.sum((variances / total) ** 2 / (counts - 1))
        margin = stdtrit(freedom, 1 - 0.025 / picks) * math.sqrt(total)
    lead = np.mean(scores) - np.mean(others)
    return [float(lead - margin), float(lead + margin)]


def standing(scores: Sequence[float]) -> tuple[int, float]:
    """Orders entrants: by how few of their runs failed, and then by the mean of the others."""
    whole = list(filter(math.isfinite, scores))
    return len(whole), float(np.mean(whole or [0]))


def _table(finals: Mapping[str, Sequence[float]]) -> list[str]:
    lines, width = [], max(map(len, finals))
    for name, scores in finals.items():
        if failures := int(np.isnan(scores).sum()):
            text = f"failed on {failures} of {len(scores)} seeds"
        else:
            text = with_interval(float(np.mean(scores)), confidence_interval(scores))
        lines.append(f"  {name:<{width}}  {text}")
    return lines


def closing_lines(tuning: Tuning) -> list[str]:
    """The finals as a table, and the verdict."""
    seeds = len(next(iter(tuning.finals.values())))
    trials = f"{tuning.trials:,} trial{'s' * (tuning.trials > 1)}"
    lines = [f"Mean {tuning.score} on {seeds} fresh seeds, after {trials}:"]
    lead = with_interval(tuning.lead, tuning.lead_ci95, digits=4)
    if math.isnan(tuning.lead):
        verdict = f"The winner is {tuning.winner}. Since runs failed, its lead has no measure."
    elif not tuning.settings:
        verdict = f"No finalist beats the defaults. The best one's lead is {lead}."
    else:
        doubt = "" if tuning.lead_ci95[0] > 0 else ", which could be chance"
        verdict = f"{tuning.winner} wins, and leads the defaults by {lead}{doubt}."
    return [*lines, *_table(tuning.finals), verdict]
