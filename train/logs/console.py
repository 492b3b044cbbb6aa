"""What a trainer shows on the terminal."""

import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm


class Bar(tqdm):
    """A progress bar. tqdm's own lock is for processes too, and starts one to watch over it."""

    _lock = threading.RLock()


def printable(line: str) -> str:
    """The line with escapes for what stdout cannot encode, as may be in a path."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)


def warn(line: str) -> None:
    """Prints a warning on stderr."""
    note(f"Warning: {line}")


def note(line: str) -> None:
    """Prints a line on stderr, clear of any progress bar."""
    Bar.write(line, sys.stderr)


def format_scores(scores: Mapping[str, Any]) -> str:
    """An evaluation on one line."""
    shown = {
        name: value
        for name, value in scores.items()
        if isinstance(value, int | float) and name != "step"
    }
    return ", ".join(f"{name} {value:.5g}" for name, value in shown.items())


def with_interval(value: float, interval: Sequence[float], digits: int = 5) -> str:
    """A score and its 95% interval."""
    low, high = interval
    return f"{value:.{digits}g} (95% interval {low:.{digits}g} to {high:.{digits}g})"


class Console:
    """Lines on stdout, warnings on stderr, and a progress bar on a terminal only."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self._bar: Bar | None = None

    def say(self, line: str) -> None:
        if not self.quiet:
            Bar.write(printable(line), sys.stdout)
            sys.stdout.flush()

    def progress(self, step: int, total: int, recent_return: float | None) -> None:
        """Moves the bar."""
        if self._bar is None:
            self._bar = Bar(
                total=total,
                initial=step,
                unit=" steps",
                unit_scale=True,
                leave=False,
                disable=self.quiet or None,
            )
        if recent_return is not None:
            self._bar.set_postfix_str(f"return {recent_return:.4g}", refresh=False)
        self._bar.update(min(step, total) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
