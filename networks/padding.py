"""Choices with different numbers of options are padded to one table, unless that is wasteful."""

from collections.abc import Sequence

_SMALL_TABLE, _MOST_GROWTH = 256, 4


def is_wasteful(counts: Sequence[int]) -> bool:
    """Whether a table of choices with these numbers of options is large and mostly padding."""
    return len(counts) * max(counts) > max(_SMALL_TABLE, _MOST_GROWTH * sum(counts))


def split_into_tables(counts: Sequence[int]) -> list[list[int]]:
    """The counts in order, in runs that are not wasteful."""
    if not is_wasteful(counts):
        return [list(counts)]
    runs: list[list[int]] = []
    for count in counts:
        if not runs or is_wasteful([*runs[-1], count]):
            runs.append([])
        runs[-1].append(count)
    return runs
