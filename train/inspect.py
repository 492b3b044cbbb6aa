"""The `inspect` binary."""

import dataclasses

from ..data.settings import setting
from .binary import ReadOptions, Results, reader
from .storage.checkpoints import Checkpoints
from .storage.folder import RunFolder
from .storage.patterns import list_variables


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    pattern: str | None = setting(None, "Mark the variables that match this regular expression.")


def main(options: Options, folder: RunFolder) -> Results:
    """Gives a line for each variable."""
    rows = list_variables(Checkpoints(folder.checkpoints), options.checkpoint, options.pattern)
    width = max(len(row["name"]) for row in rows)
    lines = [
        f"{'*' if row.get('matches') else ' '} {row['name']:<{width}}  {tuple(row['shape'])}"
        for row in rows
    ]
    if options.pattern is not None:
        lines.append(f"{sum(row['matches'] for row in rows)} of {len(rows)} match (*).")
    yield rows, "\n".join(lines)


COMMAND = reader("inspect", Options, main, opens=False)

if __name__ == "__main__":
    COMMAND.run()
