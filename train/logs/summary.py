"""Summing up the runs that differ only in their seed."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...data.errors import UsageError, unknown
from ..config.files import is_number
from ..storage.folder import RunFolder, run_folders
from ..storage.identity import group_alike, is_same
from .reader import read_rows

type Logdirs = str | os.PathLike | Iterable[str | os.PathLike]

_RETURNS = ("train/return_mean", "eval/return_mean")
_NOT_SCORES = ("eval/episodes", "eval/return_", "eval/length_", "eval/info/")
_RESAMPLES = 2000


class Group(NamedTuple):
    """Runs that differ only in their seed, and the rows of each one's log."""

    label: str
    folders: list[RunFolder]
    logs: list[list[dict[str, Any]]]

    def curves(self, metric: str) -> list[np.ndarray]:
        """[point, 2] for each run that has the metric: the steps and the values."""
        curves = (
            sorted((row["step"], row[metric]) for row in rows if is_number(row.get(metric)))
            for rows in self.logs
        )
        return [np.array(curve, float) for curve in curves if curve]


def read_groups(folders: Sequence[RunFolder]) -> list[Group]:
    """The runs, in their groups."""
    configs = [folder.read_config() for folder in folders]

    def are_alike(first: int, second: int) -> bool:
        one, other = (
            config["settings"] | config["identity"]["data"] | {"seed": 0}
            for config in (configs[first], configs[second])
        )
        return one == other and is_same(configs[first]["identity"], configs[second]["identity"])

    groups = []
    for indices in group_alike(len(folders), are_alike):
        settings, members = configs[indices[0]]["settings"], [folders[index] for index in indices]
        first = members[0].name
        which = first if len(members) == 1 else f"{len(members)} seeds, {first}, ..."
        label = f"{settings.get('agent')} on {settings.get('env')} ({which})"
        logs = [read_rows(folder.metrics) for folder in members]
        groups.append(Group(label.encode(errors="replace").decode(), members, logs))
    return groups


def _first_score(rows: Sequence[Mapping[str, Any]]) -> str | None:
    """The first result of an evaluation that is the task's or the agent's, such as an accuracy."""
    for row in rows:
        for name, value in row.items():
            is_score = name.startswith("eval/") and not name.startswith(_NOT_SCORES)
            if is_score and is_number(value):
                return name
    return None


def choose_metrics(groups: Sequence[Group], metrics: Sequence[str]) -> Sequence[str]:
    """Those that are asked for, checked, or else the usual ones that the runs have."""
    logs = [rows for group in groups for rows in group.logs]
    known = {
        name for rows in logs for row in rows for name, value in row.items() if is_number(value)
    }
    for name in set(metrics) - known:
        raise unknown("metric", name, sorted(known))
    usual = dict.fromkeys([*_RETURNS, *map(_first_score, logs)])
    if metrics := metrics or [name for name in usual if name and name in known]:
        return metrics
    raise UsageError("These runs have logged no episode yet. Choose something else with --metric.")


def interquartile_mean(values: ArrayLike) -> np.ndarray:
    """The mean along the last axis, without the lowest and the highest quarter, rounded down."""
    ordered = np.sort(values)
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def bootstrap_interval(values: ArrayLike) -> list[float]:
    """The 95% percentile bootstrap interval of the interquartile mean (Agarwal et al. 2021)."""
    ordered = np.sort(values)
    resampled = np.random.default_rng(0).choice(ordered, (_RESAMPLES, len(ordered)))
    return np.percentile(interquartile_mean(resampled), [2.5, 97.5]).tolist()


def summarize(groups: Sequence[Group], metrics: Sequence[str]) -> list[dict[str, Any]]:
    """As `summarize_runs`."""
    rows = []
    for group in groups:
        for metric in metrics:
            if last := [float(curve[-1, 1]) for curve in group.curves(metric)]:
                rows.append(
                    {
                        "label": group.label,
                        "logdirs": [str(folder.name) for folder in group.folders],
                        "metric": metric,
                        "values": last,
                        "mean": float(np.mean(last)),
                        "iqm": float(interquartile_mean(last)),
                        "iqm_ci95": bootstrap_interval(last),
                    }
                )
    return rows


def summarize_runs(logdirs: Logdirs, metrics: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Sums up the last logged value of each metric, over the runs that differ only in their seed.

    A row has the `label` and `logdirs` of such runs, the `metric`, each run's last one as `values`,
    their `mean`, their interquartile mean `iqm`, and its bootstrap interval `iqm_ci95`.
    """
    groups = read_groups(run_folders(logdirs))
    return summarize(groups, choose_metrics(groups, metrics))
