"""Symmetric problems in the TSPLIB format (Reinelt 1991), with its rules of distance."""

import dataclasses
import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..errors import UsageError
from ..files.text import read_text
from ..permutations import MAX_VALUE

MAX_CITIES = 200_000
MAX_BYTES = 32 * 2**20

Distance = Callable[[int, int], float]
"""The distance between two cities, counted from 0."""

_LANDMARKS = 1100
_Lines = list[tuple[int, str]]
_KEYWORD = re.compile(r"(?!nan\b|inf)([a-z_]+)\s*:?\s*(.*)", re.IGNORECASE)
_PLANE_RULES: dict[str, Callable[[float, float], int]] = {
    "EUC_2D": lambda x, y: int(math.sqrt(x * x + y * y) + 0.5),
    "CEIL_2D": lambda x, y: math.ceil(math.sqrt(x * x + y * y)),
    "ATT": lambda x, y: math.ceil(math.sqrt((x * x + y * y) / 10)),
    "MAN_2D": lambda x, y: int(abs(x) + abs(y) + 0.5),
    "MAX_2D": lambda x, y: int(max(abs(x), abs(y)) + 0.5),
}
# The triangle that each format lists row by row, and its distance from the diagonal.
_TRIANGLES = {
    "UPPER_ROW": (np.triu_indices, 1),
    "LOWER_COL": (np.triu_indices, 1),
    "LOWER_ROW": (np.tril_indices, -1),
    "UPPER_COL": (np.tril_indices, -1),
    "UPPER_DIAG_ROW": (np.triu_indices, 0),
    "LOWER_DIAG_COL": (np.triu_indices, 0),
    "LOWER_DIAG_ROW": (np.tril_indices, 0),
    "UPPER_DIAG_COL": (np.tril_indices, 0),
}


@dataclasses.dataclass(frozen=True)
class Cities:
    """A travelling salesman problem.

    Attributes:
        points: [N, 2], the cities on a plane. Lengths come from `distance`, not from these.
        distance: The problem's own rule.
        estimated: Whether the file had no coordinates, so that `points` come from its distances.
        remoteness: Where `points` may mislead, a function from a city to numbers [N] that order
            all cities as their distances from it do.
    """

    points: np.ndarray
    distance: Distance
    estimated: bool = False
    remoteness: Callable[[int], np.ndarray] | None = None

    def length(self, tour: np.ndarray) -> float:
        """The length of the closed tour."""
        return sum(map(self.distance, tour.tolist(), np.roll(tour, 1).tolist(), strict=True))


class _File:
    """A file's headers and the numbered lines of its sections."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.headers: dict[str, str] = {}
        self.sections: dict[str, _Lines] = {}
        section: _Lines | None = None
        for number, line in enumerate(read_text(path, max_bytes=MAX_BYTES).split("\n"), 1):
            line = line.strip()
            if keyword := _KEYWORD.match(line):
                key, value = keyword[1].upper(), keyword[2]
                if key == "EOF":
                    break
                if key.endswith("_SECTION"):
                    section = self.sections.setdefault(key, [])
                    section += [(number, value)] if value else []
                else:
                    self.headers[key] = next(iter(value.upper().split()), "")
            elif line and section is not None:
                section.append((number, line))
        if self.headers.get("TYPE", "TSP") != "TSP":
            raise self.error(f"its TYPE is {self.headers['TYPE']:.40}, but TSP is needed")

    def error(self, reason: str) -> UsageError:
        return UsageError(f"Cannot use {self.path}: {reason}.")

    def header(self, key: str) -> str:
        if key not in self.headers:
            raise self.error(f"it has no {key} line, so it is not a TSPLIB problem")
        return self.headers[key]

    def rows(self, section: str, width: int | None = None) -> list[list[float]]:
        if not self.sections.get(section):
            raise self.error(f"it has no {section}")
        rows = []
        for number, line in self.sections[section]:
            try:
                rows.append([float(word) for word in line.split()])
            except ValueError:
                raise self.error(f"line {number} is not numbers and spaces: {line!r:.60}") from None
            if not all(abs(value) <= MAX_VALUE for value in rows[-1]):
                raise self.error(f"line {number} has a NaN, infinite or huge number: {line!r:.60}")
            if width not in (None, len(rows[-1])):
                raise self.error(f"line {number} should hold a city's number, x and y")
        return rows

    def numbers(self, section: str) -> np.ndarray:
        return np.array([value for row in self.rows(section) for value in row])

    def coordinates(self, section: str, size: int) -> np.ndarray:
        rows = np.array(self.rows(section, 3))
        if len(rows) != size:
            raise self.error(f"its DIMENSION is {size}, but {section} has {len(rows)} cities")
        rows = rows[np.argsort(rows[:, 0])]
        if rows[0, 0] not in (0, 1) or (np.diff(rows[:, 0]) != 1).any():
            raise self.error(f"{section} does not number its cities 1 to {size}, once each")
        return rows[:, 1:]

    def matrix(self, size: int) -> np.ndarray:
        layout, values = self.header("EDGE_WEIGHT_FORMAT"), self.numbers("EDGE_WEIGHT_SECTION")
        if layout != "FULL_MATRIX" and layout not in _TRIANGLES:
            raise self.error(f"the EDGE_WEIGHT_FORMAT {layout:.40} is not one of TSPLIB's")
        indices, offset = _TRIANGLES.get(layout, (None, 0))
        needed = size * (size + 1) // 2 - size * abs(offset) if indices else size * size
        if len(values) != needed:
            raise self.error(f"{size} cities as {layout} need {needed} weights, not {len(values)}")
        if indices:
            matrix, places = np.zeros((size, size)), indices(size, offset)
            matrix[places] = matrix.T[places] = values
        else:
            matrix = values.reshape(size, size)
        if (matrix != matrix.T).any():
            raise self.error("its distances differ by direction, which makes it an ATSP")
        np.fill_diagonal(matrix, 0)
        return matrix


def plane_distance(points: np.ndarray, rule: Callable[[float, float], float]) -> Distance:
    """Applies `rule` to the differences in x and y."""
    x, y = points.T.tolist()
    return lambda a, b: rule(x[a] - x[b], y[a] - y[b])


def _on_globe(coordinates: np.ndarray) -> Cities:
    """Coordinates are latitude and longitude as degrees.minutes. The constants are TSPLIB's."""
    degrees = np.trunc(coordinates)
    radians = 3.141592 * (degrees + 5 * (coordinates - degrees) / 3) / 180
    north, east = radians.T.tolist()

    def distance(a: int, b: int) -> int:
        across = math.cos(east[a] - east[b])
        near, far = math.cos(north[a] - north[b]), math.cos(north[a] + north[b])
        cosine = ((1 + across) * near - (1 - across) * far) / 2
        return int(6378.388 * math.acos(max(-1.0, min(cosine, 1.0))) + 1)

    # The map is torn at the date line and stretched at the poles, and the globe is not.
    (north_sine, east_sine), (north_cosine, east_cosine) = np.sin(radians.T), np.cos(radians.T)
    globe = np.stack([north_cosine * east_cosine, north_cosine * east_sine, north_sine], 1)
    points = radians[:, ::-1] * [math.cos(radians[:, 0].mean()), 1]
    return Cities(points, distance, remoteness=lambda city: -(globe @ globe[city]))


def _flatten(matrix: np.ndarray) -> np.ndarray:
    """Points whose distances are near the matrix's, by classical multidimensional scaling.

    That takes cubic time, so many cities are placed by their distances to some landmarks.
    """
    every = math.ceil(len(matrix) / _LANDMARKS)
    to_landmarks = matrix[:, ::every] ** 2
    offsets = to_landmarks - to_landmarks[::every].mean(0)
    values, vectors = np.linalg.eigh((offsets[::every].mean(1)[:, None] - offsets[::every]) / 2)
    values = np.where(values[-2:] > 1e-9 * values[-1], values[-2:], np.inf)
    return -offsets @ vectors[:, -2:] / (2 * np.sqrt(values))


def read_problem(path: Path) -> Cities:
    """The problem in a `.tsp` file."""
    file = _File(path)
    dimension, rule = file.header("DIMENSION"), file.header("EDGE_WEIGHT_TYPE")
    if not re.fullmatch("[0-9]{1,9}", dimension) or not 2 <= int(dimension) <= MAX_CITIES:
        raise file.error(f"its DIMENSION is {dimension!r:.40}, not from 2 to {MAX_CITIES:,}")
    for section in sorted(file.sections.keys() & {"FIXED_EDGES_SECTION", "EDGE_DATA_SECTION"}):
        raise file.error(f"tours that must keep to its {section} are not supported")
    size = int(dimension)
    if rule == "EXPLICIT":
        matrix = file.matrix(size)
        drawn = sorted(file.sections.keys() & {"DISPLAY_DATA_SECTION", "NODE_COORD_SECTION"})
        points = file.coordinates(drawn[0], size) if drawn else _flatten(matrix)
        weights = (matrix if (matrix % 1).any() else matrix.astype(np.int64)).tolist()
        return Cities(points, lambda a, b: weights[a][b], not drawn, matrix.__getitem__)
    if rule != "GEO" and rule not in _PLANE_RULES:
        known = ", ".join([*_PLANE_RULES, "GEO", "EXPLICIT"])
        raise file.error(f"its EDGE_WEIGHT_TYPE is {rule:.40}, which is none of {known}")
    points = file.coordinates("NODE_COORD_SECTION", size)
    if rule == "GEO":
        return _on_globe(points)
    return Cities(points, plane_distance(points, _PLANE_RULES[rule]))
