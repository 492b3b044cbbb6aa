"""Reading `metrics.jsonl`."""

import contextlib
import json
from pathlib import Path
from typing import Any

from ..data.text import read_text

MAX_BYTES = 2**30


def read_rows(path: Path) -> list[dict[str, Any]]:
    """The file's rows. A line that a kill cut short is skipped."""
    rows = []
    for line in read_text(path, max_bytes=MAX_BYTES).splitlines():
        with contextlib.suppress(ValueError, RecursionError):
            rows.append(json.loads(line))
    return [row for row in rows if isinstance(row, dict) and isinstance(row.get("step"), int)]
