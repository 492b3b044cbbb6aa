"""Plays as text: rows of frame, agent, x, y and BALL or PLAYER, one file for each play."""

import re
from pathlib import PurePath

import numpy as np

from ..errors import UsageError
from .play import POINTS, Play, attack_first, check_positions, face_right, resample

SOURCE_FRAME_SECONDS = 0.12
_NAME = re.compile(r"[^_]+_[^_]+_(\d+)_")
_FIRST_ROW = re.compile(r"^[ ,]*\d[\d.e+]*[ ,]+[-+]?\d.*\b(ball|player)\b.*", re.M | re.I)
_SPACES = str.maketrans(";|\t\"'\u00a0\u2212", "      -")
ROW = "frame, agent, x, y, BALL or PLAYER"


def game_of(name: str) -> str | None:
    """The game in a file name such as `TEAM_TEAM_GAME_QUARTER_START_END.txt`."""
    match = _NAME.match(PurePath(name).name)
    return match[1].lstrip("0") or "0" if match else None


def _table(lines: list[str]) -> np.ndarray:
    columns = [("numbers", float, 4), ("kind", "U6")]
    return np.loadtxt(lines, columns, usecols=range(5), ndmin=1)


def _follow_header(rows: np.ndarray, above: str) -> np.ndarray:
    """Puts the four numbers in our order, if the line above them names them in another."""
    names = above.lower().replace(",", " ").rstrip().rpartition("\n")[2].lstrip("# ").split()[:4]
    if names[2:] == ["y", "x"]:
        rows["numbers"] = rows["numbers"][:, [0, 1, 3, 2]]
    if len(names) == 4 and "frame" in names[1] and "frame" not in names[0]:
        rows["numbers"] = rows["numbers"][:, [1, 0, 2, 3]]
    return rows


def _rows(text: str, name: str) -> np.ndarray | None:
    """The table, without any title above it. None if the text holds no row of a play."""
    text = text.translate(_SPACES)
    first = _FIRST_ROW.search(text)
    if not first:
        return None
    start, body = first.start(), text[first.start() :]
    # Where spaces alone separate the fields, a comma within one is a decimal point.
    if "," in body and len(first[0].split()) >= 5:
        body = re.sub(r"(?<=\d),(?=\d)", ".", body)
    lines = body.replace(",", " ").split("\n")
    try:
        return _follow_header(_table(lines), text[:start])
    except ValueError:
        for number, line in enumerate(lines, text.count("\n", 0, start) + 1):
            try:
                _table([lines[0], line])
            except ValueError:
                raise UsageError(
                    f"{name}, line {number}: {line.strip()!r:.80} is not a row of {ROW}."
                ) from None
        raise


def _frames(rows: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's number, and its positions [frames, 11, 2] in the first frame's order."""
    numbers, is_ball = rows["numbers"], np.strings.upper(rows["kind"]) == "BALL"
    if not np.isfinite(numbers[:, :2]).all():
        raise UsageError(f"{name} has a frame or an agent that is not a finite number.")
    frames, index, counts = np.unique(numbers[:, 0], return_inverse=True, return_counts=True)
    balls = np.bincount(index, is_ball)
    for wrong in np.flatnonzero((counts != POINTS) | (balls != 1))[:1]:
        raise UsageError(
            f"{name}, frame {frames[wrong]:g}: there are {counts[wrong]} rows, {balls[wrong]:g} "
            "of them BALL. A frame needs the ball and ten players. Is the file cut short?"
        )
    table = numbers[np.lexsort((~is_ball, index))].reshape(-1, POINTS, 4)
    same = table[:1, :, None, 1] == table[:, None, :, 1]
    for wrong in np.flatnonzero((same.sum(2) != 1).any(1))[:1]:
        raise UsageError(
            f"{name}, frame {frames[wrong]:g}: a play needs the same eleven different agents in "
            "every frame."
        )
    return frames, np.take_along_axis(table[..., 2:], same.argmax(2)[..., None], 1)


def parse_play(text: str, name: str) -> Play | None:
    """The play in a file's text, or None for some other text, such as a licence."""
    rows, game = _rows(text, name), game_of(name)
    if rows is None:
        if game:
            raise UsageError(f"{name} has no row of {ROW}.")
        return None
    frames, positions = _frames(rows, name)
    check_positions(positions, name)
    steps = np.diff(frames)
    for gap in np.flatnonzero(~np.isclose(steps, steps.min(initial=np.inf), rtol=0.01))[:1]:
        raise UsageError(
            f"{name} jumps from frame {frames[gap]:g} to {frames[gap + 1]:g}. Frames must be "
            f"evenly spaced, {SOURCE_FRAME_SECONDS} s apart."
        )
    positions = attack_first(face_right(positions))
    seconds = SOURCE_FRAME_SECONDS * np.arange(len(frames))
    return Play(name, game or name, resample(positions, seconds))
