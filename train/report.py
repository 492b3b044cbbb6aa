"""The `report` binary."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

from ..data.files.paths import user_path
from ..data.settings import setting
from .binary import Command, ReadOptions
from .logs.console import with_interval


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    output: str = setting("", "The chart's file. By default curves.png in the first folder.")
    metric: tuple[str, ...] = setting(
        (),
        "The names in metrics.jsonl to draw. By default the training and evaluation returns, and "
        "each run's first other evaluation score.",
    )


def _line(row: dict[str, Any]) -> str:
    if len(row["values"]) == 1:
        return f"  {row['metric']}: {row['mean']:.5g}"
    middle = with_interval(row["iqm"], row["iqm_ci95"])
    return f"  {row['metric']}: mean {row['mean']:.5g}, interquartile mean {middle}"


def main(given: dict[str, Any]) -> None:
    """Draws the curves, and sums up how the runs ended. It needs no TensorFlow."""
    from .outputs.charts import report

    options = Options.pick(given)
    path = user_path(options.output or Path(options.logdir[0]) / "curves.png")
    rows, lines = report(options.logdir, path, options.metric), []
    for label, its_rows in itertools.groupby(rows, lambda row: row["label"]):
        lines += [f"{label}, at the end:", *map(_line, its_rows)]
    options.show([({"output": str(path), "summary": rows}, "\n".join([*lines, f"Wrote {path}."]))])


COMMAND = Command("report", {"Flags": Options.declarations()}, main)

if __name__ == "__main__":
    COMMAND.run()
