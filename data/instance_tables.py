"""Instances in a CSV file: a row for each item, and a column for each of its features."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .errors import UsageError
from .permutations import MAX_VALUE
from .text import read_text

MAX_BYTES = 64 * 2**20
LABELS = ("", "#", "id", "index", "name", "label", "item", "city", "job")
"""Columns that name an item, and so are not features."""

_GROUPS = ("instance", "set")
_PREAMBLE = re.compile(r"\A(?:(?:#(?![\t;|,])|sep=).*\n|\n)*+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_Rows = list[tuple[int, list[str]]]


def _read_rows(path: Path) -> _Rows:
    """The rows that are neither empty nor opening comments, with their line numbers."""
    text = read_text(path, max_bytes=MAX_BYTES)
    text = _PREAMBLE.sub(lambda found: "\n" * found[0].count("\n"), text, count=1)
    first_line = text.lstrip().partition("\n")[0]
    delimiter = next((mark for mark in "\t;|," if mark in first_line), ";")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}.") from None
    return [(line, row) for line, row in rows if any(row)]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    except ValueError:
        return None


def _column(path: Path, rows: _Rows, index: int, name: str) -> list[float]:
    values = []
    for line, row in rows:
        value = _number(row[index])
        if value is None or not abs(value) <= MAX_VALUE:
            raise UsageError(
                f"{path}, line {line}: column {name!r:.40} holds {row[index]!r:.40}. It needs a "
                f"plain number that is not NaN, infinite or beyond {MAX_VALUE:g}."
            )
        values.append(value)
    commas = [(line, row[index]) for line, row in rows if "," in row[index]]
    if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        raise UsageError(
            f"{path}, line {commas[0][0]}: the comma in {commas[0][1]} may mark decimals or "
            "thousands. Save the numbers with a decimal point and no grouping."
        )
    return values


def _feature_names(path: Path, header: list[str], wanted: Sequence[str]) -> list[str]:
    names = [name for name in header if name not in LABELS + _GROUPS]
    if wanted and set(wanted) <= set(names):
        return list(wanted)
    # With some of the names right, the order of the rest would be a guess.
    if not names or (wanted and (len(names) != len(wanted) or set(wanted) & set(names))):
        needed = ", ".join(wanted) or "the items' features"
        raise UsageError(f"{path} has the columns {header!r:.200}, but needs {needed}.")
    return names


def read_table(path: Path, wanted: Sequence[str] = ()) -> tuple[list[np.ndarray], list[str]]:
    """The instances, and the names of their features if the file has a header.

    Rows with the same `instance` form an instance, and `set` tells the two sets of a pairing apart.
    Both keep the order in which they first appear. `wanted` picks and orders columns by name.
    """
    rows = _read_rows(path)
    if len(rows) < 2:
        raise UsageError(f"{path} has fewer than 2 rows. It needs a row for each item.")
    first_line, first = rows[0]
    for line, row in rows:
        if len(row) != len(first):
            raise UsageError(
                f"{path}: line {first_line} has {len(first)} cells, but line {line} has "
                f"{len(row)}. Keep only the header and a row for each item."
            )
    has_header = all(_number(cell) is None for cell in first)
    if has_header:
        header, rows = [cell.lower() for cell in first], rows[1:]
        repeated = [name for name in header if name and header.count(name) > 1]
        if repeated:
            raise UsageError(f"{path} has two columns named {repeated[0]!r:.40}.")
        names = _feature_names(path, header, wanted)
    elif first == list(map(str, range(len(first)))) and "." in "".join(rows[1][1]):
        raise UsageError(
            f"{path}: line {first_line} may be an item or numbered columns. "
            "Give the columns a header of names."
        )
    else:
        header = names = [str(index + 1) for index in range(len(first))]
    items = np.array([_column(path, rows, header.index(name), name) for name in names]).T
    groups: dict[str, dict[str, list[int]]] = {}
    for index, (line, row) in enumerate(rows):
        instance, side = (row[header.index(key)] if key in header else "-" for key in _GROUPS)
        if not (instance and side):
            raise UsageError(f"{path}, line {line}: the instance or set is empty. Fill it in.")
        groups.setdefault(instance.lower(), {}).setdefault(side.lower(), []).append(index)
    instances = []
    for name, sides in groups.items():
        sizes = [len(side) for side in sides.values()]
        if "set" in header and sizes != [sizes[0]] * 2:
            raise UsageError(
                f"{path}: instance {name!r:.40} has sets of {sizes!r:.60} items. "
                "Pairing needs two sets of one size."
            )
        stacked = items[list(sides.values())]
        instances.append(stacked if "set" in header else stacked[0])
    return instances, names if has_header else []
