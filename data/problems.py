"""Naming everything that is wrong with an input at once, so that one repair is enough."""

import contextlib
from collections.abc import Iterator, Sequence

from .errors import UsageError

MOST_NAMED = 10
_MOST_LABELS = 100


def abridge(names: Sequence[object], most: int = MOST_NAMED) -> str:
    """The first names, and how many more there are."""
    shown = ", ".join(map(str, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


class Problems:
    """Gathers errors, and raises them as one when its `with` block ends.

    Args:
        kind: What they are about, in the plural.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._messages: list[str] = []
        self._further: list[object] = []

    def add(self, label: object, message: str) -> None:
        """Past the first few, only the `label`, such as a file's name, is shown."""
        if len(self._messages) < MOST_NAMED:
            self._messages.append(message)
        else:
            self._further.append(label)

    @contextlib.contextmanager
    def noting(self, label: object) -> Iterator[None]:
        """Adds the block's error, if it has one, and goes on."""
        try:
            yield
        except UsageError as error:
            self.add(label, str(error))

    def __enter__(self) -> Problems:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind or not self._messages:
            return
        if len(self._messages) == 1:
            raise UsageError(self._messages[0])
        count = len(self._messages) + len(self._further)
        lines = [f"{count:,} {self._kind} cannot be used:", *self._messages]
        if self._further:
            lines.append(f"The others: {abridge(self._further, _MOST_LABELS)}.")
        raise UsageError("\n".join(lines).replace("\n", "\n  "))
