"""The `inspect` binary."""

import dataclasses
from typing import TYPE_CHECKING

from ..data.settings import setting
from .binary import ReadOptions, Results, reader

if TYPE_CHECKING:
    from .run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    pattern: str | None = setting(None, "Mark the variables that match this regular expression.")


def main(options: Options, run: Run) -> Results:
    """Gives a line for each variable."""
    rows = run.inspect(options.pattern)
    width = max(len(row["name"]) for row in rows)
    lines = [
        f"{'*' if row.get('matches') else ' '} {row['name']:<{width}}  {tuple(row['shape'])}"
        for row in rows
    ]
    if options.pattern is not None:
        lines.append(f"{sum(row['matches'] for row in rows)} of {len(rows)} match (*).")
    yield rows, "\n".join(lines)


COMMAND = reader("inspect", Options, main)

if __name__ == "__main__":
    COMMAND.run()
