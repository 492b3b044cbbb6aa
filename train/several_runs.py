"""Evaluating and sweeping several runs together."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.files.paths import user_path
from ..environments.episodes import confidence_interval
from .logs.console import warn
from .run import PathLike, Run
from .storage.checkpoints import Checkpoints
from .storage.folder import run_folders
from .storage.identity import group_alike


def _open(runs: PathLike | Sequence[Run | PathLike]) -> list[Run]:
    given = [runs] if isinstance(runs, str | os.PathLike) else runs
    return [
        run
        for each in given
        for run in ([each] if isinstance(each, Run) else map(Run, run_folders(each)))
    ]


def _warn_if_unfinished(run: Run) -> None:
    """Among finished runs, one that was cut off would drag their mean down unseen."""
    settings, last = run.config.agent, Checkpoints(run.folder.checkpoints).candidates("last")[0]
    may_stop_early = settings.patience or run.config.run.target_score is not None
    if last.step < settings.steps and not may_stop_early:
        warn(f"{run.folder.name} has trained for {last.step:,} of its {settings.steps:,} steps.")


def _pool(results: list[dict[str, Any]]) -> dict[str, Any]:
    shared = [
        name
        for name in results[0]
        if all(isinstance(scores.get(name), int | float) for scores in results)
    ]
    means = [scores["return_mean"] for scores in results]
    return {name: float(np.mean([scores[name] for scores in results])) for name in shared} | {
        "episodes": sum(scores["episodes"] for scores in results),
        "return_std": float(np.std(means)),
        "return_ci95": confidence_interval(means) if len(means) > 1 else results[0]["return_ci95"],
    }


def evaluate_runs(
    runs: PathLike | Sequence[Run | PathLike], episodes: int | None = None, **options: Any
) -> dict[str, Any]:
    """The mean of each score over several runs, with each run's own under `runs`.

    `return_std` and `return_ci95` are across the runs' means. Runs on different environments or
    data have no common mean: each of the `groups` then has its own, with its `env` and `logdirs`.
    """
    opened = _open(runs)
    results = [
        {"logdir": str(run.folder.name), **run.evaluate(episodes, **options)} for run in opened
    ]
    for run in opened:
        _warn_if_unfinished(run)
    groups = group_alike(
        len(opened), lambda first, other: opened[first].has_same_task(opened[other])
    )
    if len(groups) == 1:
        return _pool(results) | {"runs": results}
    pooled = [
        {
            "env": opened[group[0]].config.run.env,
            "logdirs": [results[index]["logdir"] for index in group],
            **_pool([results[index] for index in group]),
        }
        for group in groups
    ]
    return {"groups": pooled, "runs": results}


def sweep_runs(
    runs: PathLike | Sequence[Run | PathLike],
    output: PathLike,
    latencies: Sequence[int] = (0, 1, 2, 3, 4),
    intervals: Sequence[int] = (1, 2, 3),
    episodes: int = 20,
) -> dict[str, list[dict[str, Any]]]:
    """Sweeps each run, draws them in one chart, and returns their results by folder."""
    from .outputs.charts import check_name, plot_sweeps

    opened, path = _open(runs), user_path(output).absolute()
    check_name(path, reserved := any(run.folder.reserves(path) for run in opened))
    results = {str(run.folder.name): run.sweep(latencies, intervals, episodes) for run in opened}
    plot_sweeps(results, path, reserved)
    return results
