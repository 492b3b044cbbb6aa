"""The `record` binary."""

import dataclasses
from typing import TYPE_CHECKING

from ..data.settings import setting
from .binary import ReadOptions, Results, reader

if TYPE_CHECKING:
    from .run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    output: str = setting("", "The new dataset's folder. By default recording-v0/ in the run.")
    episodes: int = setting(100, "Episodes to record.", low=1, high=10**6)
    stochastic: bool = setting(False, "Sample actions as in training.")
    seed: int = setting(0, "Seeds the episodes.", low=0, high=2**31)


def main(options: Options, run: Run) -> Results:
    """Writes the dataset."""
    path = run.record(
        options.output or run.folder.name / "recording-v0",
        options.episodes,
        stochastic=options.stochastic,
        seed=options.seed,
    )
    yield (
        {"output": str(path), "episodes": options.episodes},
        f"Wrote {options.episodes:,} episodes to {path}.",
    )


COMMAND = reader("record", Options, main)

if __name__ == "__main__":
    COMMAND.run()
