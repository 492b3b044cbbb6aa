"""The `visualize` binary."""

import dataclasses
from typing import TYPE_CHECKING

from ..data.settings import setting
from .binary import ReadOptions, Results, reader

if TYPE_CHECKING:
    from .run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    output: str = setting(
        "", "An .mp4 or .gif file, or a .png for a task's chart. By default video.mp4 in the run."
    )
    episodes: int = setting(1, "Episodes in the video.", low=1, high=1000)
    split: str | None = setting(
        None, "The split of a task's data. By default its test split, else validation."
    )
    seed: int = setting(0, "Seeds the episodes.", low=0, high=2**31)


def main(options: Options, run: Run) -> Results:
    """Writes the video."""
    output = options.output or run.folder.name / "video.mp4"
    path = run.visualize(output, options.episodes, split=options.split, seed=options.seed)
    yield {"output": str(path)}, f"Wrote {path}."


COMMAND = reader("visualize", Options, main)

if __name__ == "__main__":
    COMMAND.run()
