"""The chart of a study: its progress, which settings mattered, and the scores along each."""

import warnings
from pathlib import Path

import matplotlib as mpl
import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from optuna.trial import FrozenTrial, TrialState

from ...data.search import Range
from ..outputs.charts import STYLE, make_panels, save_with_legend
from .search import score_of
from .space import Dimension, Space

_COLOURS = {"whole trial": "C0", "pruned trial, at its best": "C7"}


def importances(trials: list[FrozenTrial], space: Space) -> dict[str, float]:
    """Each parameter's share in what sets the best trials apart (PED-ANOVA), largest first."""
    # Optuna would leave the pruned trials out, and they show best what does not work.
    study = optuna.create_study(direction="maximize")
    study.add_trials(
        optuna.create_trial(params=one.params, distributions=one.distributions, value=score_of(one))
        for one in trials
    )
    found = {}
    if len(set(map(score_of, trials))) > 1:
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        with warnings.catch_warnings(action="ignore"):
            found = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return found | {name: 0.0 for name in space.distributions if name not in found}


def _lay_out(panel: Axes, dimension: Dimension, trials: list[FrozenTrial]) -> np.ndarray:
    """Sets the horizontal axis up, and gives each trial's place on it."""
    drawn = [trial.params[dimension.parameter] for trial in trials]
    if not isinstance(dimension.values, Range):
        choices = list(map(dimension.drawn, dimension.values))
        panel.set_xticks(range(len(choices)), list(map(str, choices)))
        panel.set_xlim(-0.5, len(choices) - 0.5)
        spread = np.random.default_rng(0).uniform(-0.15, 0.15, len(trials))
        return np.array(list(map(choices.index, drawn))) + spread
    if dimension.values.scale != "linear":
        panel.set_xscale("log")
        low, high = sorted(map(dimension.drawn, dimension.values[:2]))
        panel.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
        panel.xaxis.set_minor_formatter(NullFormatter())
        shown = (lambda x: 1 - x) if dimension.is_near_one else (lambda x: x)
        panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{shown(x):.6g}"))
        panel.xaxis.set_inverted(dimension.is_near_one)
    return np.array(drawn)


def draw_study(trials: list[FrozenTrial], space: Space, name: str, sign: int, path: Path) -> None:
    """`name` is that of the score, and `sign` is -1 if lower is better."""
    shares = importances(trials, space)
    dimensions = {each.parameter: each for each in space.dimensions}
    varied = [key for key in shares if not space.distributions[key].single()]
    scores = np.array(list(map(score_of, trials)))
    is_whole = np.array([trial.state is TrialState.COMPLETE for trial in trials])
    with mpl.rc_context(STYLE):
        figure, (history, mattered, *slices) = make_panels(2 + len(varied))
        numbers = np.array([trial.number for trial in trials])
        best = np.maximum.accumulate(np.where(is_whole, scores, -np.inf))
        marks = {"best so far": history.step(numbers, sign * best, "C1", where="post")[0]}
        history.set(title="Progress", xlabel="trial")
        history.xaxis.set_major_locator(MaxNLocator(integer=True))
        labels = [dimensions[key].declared.name for key in varied]
        mattered.barh(labels[::-1], [shares[key] for key in varied[::-1]])
        mattered.set(title=f"What mattered in {len(trials):,} trials", xlabel="share of importance")
        places = [numbers]
        for panel, key, label in zip(slices, varied, labels, strict=True):
            places.append(_lay_out(panel, dimensions[key], trials))
            panel.set_xlabel(label)
        for panel, place in zip([history, *slices], places, strict=True):
            for (label, colour), rows in zip(_COLOURS.items(), (is_whole, ~is_whole), strict=True):
                (marks[label],) = panel.plot(place[rows], sign * scores[rows], ".", color=colour)
            panel.set_ylabel(name)
        save_with_legend(figure, marks, path, reserved=False)
