"""The `sweep` binary."""

import dataclasses
from typing import TYPE_CHECKING

from ..data.files.paths import user_path
from ..data.settings import setting
from .binary import ReadOptions, Results, reader

if TYPE_CHECKING:
    from .run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    output: str = setting("", "The chart's file. By default sweep.png in the first folder.")
    latencies: tuple[int, ...] = setting(
        (0, 1, 2, 3, 4), "The latencies to try, in ticks.", low=0, high=10_000
    )
    intervals: tuple[int, ...] = setting(
        (1, 2, 3), "The ticks between observations to try.", low=1, high=10_000
    )
    episodes: int = setting(
        20, "Episodes for each pair of latency and interval.", low=1, high=10**6
    )


def main(options: Options, runs: list[Run]) -> Results:
    """Draws the chart, and gives its numbers."""
    from .several_runs import sweep_runs

    output = options.output or user_path(options.logdir[0]) / "sweep.png"
    results = sweep_runs(runs, output, options.latencies, options.intervals, options.episodes)
    lines = [
        f"{name}: latency {row['latency']}, interval {row['interval']}: "
        f"return {row['return_mean']:.5g}"
        for name, rows in results.items()
        for row in rows
    ]
    yield results, "\n".join([*lines, f"Wrote {output}."])


COMMAND = reader("sweep", Options, main, several=True)

if __name__ == "__main__":
    COMMAND.run()
