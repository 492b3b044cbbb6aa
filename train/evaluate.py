"""The `evaluate` binary."""

import dataclasses
from typing import TYPE_CHECKING

from ..data.settings import setting
from .binary import ReadOptions, Results, reader
from .logs.console import format_scores

if TYPE_CHECKING:
    from .run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    episodes: int | None = setting(
        None, "Episodes to play. By default 20, or a task's whole split.", low=1, high=10**7
    )
    stochastic: bool = setting(False, "Sample actions as in training.")
    render: bool = setting(False, "Show the episodes live.")
    split: str | None = setting(
        None, "The split of a task's data. By default its test split, else validation."
    )
    seed: int = setting(0, "Seeds the episodes.", low=0, high=2**31)


def main(options: Options, runs: list[Run]) -> Results:
    """Gives the scores of a run, or their means over several."""
    from .several_runs import evaluate_runs

    how = {
        name: getattr(options, name)
        for name in ("episodes", "split", "stochastic", "render", "seed")
    }
    scores = evaluate_runs(runs, **how) if len(runs) > 1 else runs[0].evaluate(**how)
    lines = [f"{run['logdir']}: {format_scores(run)}" for run in scores.get("runs", [])]
    for pooled in scores.get("groups", [scores]):
        if "logdirs" in pooled:
            lines += ["", f"On {pooled['env']}: {', '.join(pooled['logdirs'])}"]
        if len(pooled.get("logdirs", runs)) > 1:
            lines.append("Means over the runs. return_std and return_ci95 are across their means.")
        hidden = ("runs", "env", "logdirs")
        lines += [
            f"{name}: {_rounded(value)}" for name, value in pooled.items() if name not in hidden
        ]
    yield scores, "\n".join(lines)


def _rounded(value: object) -> str:
    if isinstance(value, list):
        return " to ".join(map(_rounded, value))
    return f"{value:.5g}" if isinstance(value, float) else str(value)


COMMAND = reader("evaluate", Options, main, several=True)

if __name__ == "__main__":
    COMMAND.run()
