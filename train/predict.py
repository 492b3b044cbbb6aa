"""The `predict` binary."""

import dataclasses
import json
from typing import TYPE_CHECKING

from ..data.errors import UsageError
from ..data.settings import setting
from .binary import ReadOptions, Results, reader

if TYPE_CHECKING:
    from .run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    input: str = setting("", "A file or a folder of them.")
    query: str | None = setting(None, "What to find, for a referring-expression run.")
    refine: bool = setting(False, "Improve a permutation by local search.")
    output: str | None = setting(None, "A folder for pictures of the results.")


def main(options: Options, run: Run) -> Results:
    """Gives a JSON line for each input."""
    if not options.input:
        raise UsageError("Name a file or folder with --input.")
    given = {
        name: value for name in ("query", "refine", "output") if (value := getattr(options, name))
    }
    for result in run.predict(options.input, **given):
        yield result, json.dumps(result)


COMMAND = reader("predict", Options, main)

if __name__ == "__main__":
    COMMAND.run()
