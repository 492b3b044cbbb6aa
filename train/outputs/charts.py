"""Learning curves and latency charts."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from ...data.errors import UsageError
from ...data.files.outputs import check_file
from ...data.files.paths import user_path
from ...data.files.pictures import CHART_SUFFIXES, save_chart
from ..logs.summary import (
    Group,
    Logdirs,
    bootstrap_interval,
    choose_metrics,
    interquartile_mean,
    read_groups,
    summarize,
)
from ..storage.folder import run_folders

_RUNS_FOR_QUARTERS, _INTERVALS = 4, 10
_DIAMOND: Any = {"marker": "D", "markersize": 4, "markerfacecolor": "white", "linestyle": ""}
# Folder names are the user's text, so dollar signs in them are not mathematics.
STYLE: Any = {
    "text.parse_math": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def check_name(path: Path, reserved: bool) -> Path:
    """Refuses a file name that is not a picture's, or that is taken."""
    if path.suffix.lower() not in CHART_SUFFIXES:
        raise UsageError(f"{path} must end in one of {', '.join(CHART_SUFFIXES)}.")
    if not reserved:
        check_file(path)
    return path


def make_panels(count: int, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels, in rows of three."""
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure((max(6, 4.6 * columns), 3.6 * rows + 0.5), dpi=110, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, sharey=sharey).ravel()
    for spare in panels[count:]:
        spare.remove()
    return figure, list(panels[:count])


def save_with_legend(
    figure: Figure, lines: Mapping[str, Line2D], path: Path, reserved: bool
) -> None:
    """Writes the figure, with a legend below that names these lines."""
    figure.legend(
        lines.values(),
        lines.keys(),
        loc="outside lower center",
        ncols=min(len(lines), 2),
        frameon=False,
    )
    save_chart(figure, path, reserved=reserved)


def _at_all_steps(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The steps of curves [point, 2], and a table [curve, step] with NaN beyond a curve's ends."""
    steps = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    table = [np.interp(steps, *curve.T, left=np.nan, right=np.nan) for curve in curves]
    return steps, np.array(table)


def mean_and_range(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The steps of curves [point, 2], and at each the mean, least and most of those there."""
    steps, table = _at_all_steps(curves)
    return steps, np.nanmean(table, 0), np.nanmin(table, 0), np.nanmax(table, 0)


def _draw_interquartile_means(panel: Axes, curves: Sequence[np.ndarray], colour: str) -> None:
    """With their intervals, at a few of the steps that all the curves span."""
    steps, table = _at_all_steps(curves)
    if len(common := np.flatnonzero(~np.isnan(table).any(0))):
        places = np.linspace(0, len(common) - 1, _INTERVALS).round().astype(int)
        for column in np.unique(common[places]):
            step, values = steps[column], table[:, column]
            panel.plot([step, step], bootstrap_interval(values), color=colour, linewidth=1)
            panel.plot(step, interquartile_mean(values), color=colour, **_DIAMOND)


def draw_curves(
    groups: Sequence[Group], metrics: Sequence[str], path: Path, reserved: bool
) -> None:
    """A panel for each metric, with a line for each group."""
    with mpl.rc_context(STYLE):
        figure, panels = make_panels(len(metrics))
        lines, key = {}, {}
        for name, panel in zip(metrics, panels, strict=True):
            for index, group in enumerate(groups):
                if curves := group.curves(name):
                    steps, mean, low, high = mean_and_range(curves)
                    (lines[group.label],) = panel.plot(
                        steps, mean, color=f"C{index}", marker="." if len(steps) < 30 else ""
                    )
                    panel.fill_between(steps, low, high, color=f"C{index}", alpha=0.2, linewidth=0)
                if len(curves) >= _RUNS_FOR_QUARTERS:
                    _draw_interquartile_means(panel, curves, f"C{index}")
                    key["interquartile mean, 95% interval"] = Line2D([], [], color="k", **_DIAMOND)
            panel.set(title=name, xlabel="environment steps")
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        save_with_legend(figure, lines | key, path, reserved)


def report(logdirs: Logdirs, output: str | os.PathLike, metrics: Sequence[str]) -> list[dict]:
    """`plot_curves` and `summarize_runs`, from one reading of the logs."""
    folders, path = run_folders(logdirs), user_path(output)
    check_name(path, reserved := any(folder.reserves(path) for folder in folders))
    groups = read_groups(folders)
    metrics = choose_metrics(groups, metrics)
    draw_curves(groups, metrics, path, reserved)
    return summarize(groups, metrics)


def plot_curves(logdirs: Logdirs, output: str | os.PathLike, metrics: Sequence[str] = ()) -> Path:
    """Draws the runs' metrics. Runs that differ only in seed give a mean and a band."""
    report(logdirs, output, metrics)
    return user_path(output)


def plot_sweeps(
    results: Mapping[str, Sequence[Mapping[str, Any]]], path: Path, reserved: bool
) -> None:
    """A panel for each interval: every run's return against latency, with its 95% interval."""
    intervals = sorted({row["interval"] for rows in results.values() for row in rows})
    with mpl.rc_context(STYLE):
        figure, panels = make_panels(len(intervals), sharey=True)
        lines = {}
        for interval, panel in zip(intervals, panels, strict=True):
            for label, rows in results.items():
                points = sorted(
                    (row["latency"], row["return_mean"], *row["return_ci95"])
                    for row in rows
                    if row["interval"] == interval
                )
                latency, mean, low, high = zip(*points, strict=True)
                (lines[label],) = panel.plot(latency, mean, marker="o")
                panel.fill_between(latency, low, high, alpha=0.2, linewidth=0)
            panel.set(title=f"interval {interval}", xlabel="latency (ticks)")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panels[0].set_ylabel("return")
        save_with_legend(figure, lines, path, reserved)
