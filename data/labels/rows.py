"""ICDAR 2013, ICDAR 2015 and YOLO: a text file for each photo, and a line for each box."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import yaml

from ..errors import UsageError
from ..photos import Box
from ..text import read_text
from .records import (
    MAX_PHOTO_FILE_BYTES,
    RELATIVE,
    Record,
    corners,
    enclose,
    parsing,
    read_lines,
)

_NUMBER = re.compile(r'("?) ?([-+]?(?:\d{1,20}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?)\1')
_MAX_SHARE = 1.5


def _split(line: str) -> tuple[list[float], list[str], str]:
    """The numbers that start a line, all its fields, and the separator after its first field."""
    match = re.match(r"[^,;\s]*\s*([,;]?)", line)
    separator = match[1] if match else ""
    fields = line.split(separator or None)
    numbers = []
    for field in fields:
        if not (number := _NUMBER.fullmatch(field.strip())):
            break
        numbers.append(float(number[2]))
    return numbers, fields, separator or " "


def _yolo_box(line: str) -> Box | None:
    numbers, fields, _ = _split(line)
    if len(numbers) < max(len(fields), 5) or not numbers[0].is_integer():
        return None
    if max(map(abs, numbers[1:])) > _MAX_SHARE:
        return None
    label = str(int(numbers[0]))
    if len(numbers) > 6:
        return Box(enclose(numbers[1:]), label) if len(numbers) % 2 else None
    x, y, width, height = numbers[1:5]
    return Box(corners((x - width / 2, y - height / 2, x + width / 2, y + height / 2)), label)


def _icdar_box(line: str) -> Box | None:
    numbers, fields, separator = _split(line)
    count = 8 if len(numbers) >= 8 else 4
    # A fifth number is the word itself only where the line ends with it.
    if count == 4 and not (len(numbers) == 4 or len(numbers) == len(fields) == 5):
        return None
    word = separator.join(fields[count:]).strip('" \t')
    box = enclose(numbers[:8]) if count == 8 else corners(numbers[:4])
    return Box(box, ignored=word == "###")


_FORMATS: dict[str, tuple[Callable[[str], Box | None], str]] = {
    "YOLO": (_yolo_box, "a class number, then x, y, width and height between 0 and 1"),
    "ICDAR": (_icdar_box, "left, top, right and bottom, or eight corner coordinates, then a word"),
}


def row_format(path: Path) -> str | None:
    """ "YOLO" or "ICDAR", if one of the file's first lines is a box of that kind."""
    for _, line in read_lines(path)[:5]:
        for name, (parse, _) in _FORMATS.items():
            if parse(line):
                return name
    return None


def read_rows(path: Path, kind: str, classes: Mapping[str, str]) -> Record:
    """One photo's labels. `classes` names YOLO's class numbers, if their names are known."""
    parse, expected = _FORMATS[kind]
    boxes = []
    for number, line in read_lines(path, MAX_PHOTO_FILE_BYTES):
        if not (box := parse(line)):
            raise UsageError(f"{path}, line {number}: {line!r:.80} is not {kind}'s {expected}.")
        if classes and box.label not in classes:
            raise UsageError(f"{path}, line {number}: class {box.label} is not among the names.")
        boxes.append(Box(box.corners, classes[box.label]) if classes else box)
    if kind == "YOLO":
        return Record(path, (path.stem,), tuple(boxes), RELATIVE)
    return Record(path, (re.sub(r"(?i)^gt_", "", path.stem), path.stem), tuple(boxes))


def read_yolo_config(path: Path) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The class names by number, and each split's folders or lists, from YAML or plain lines."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {str(index): name for index, (_, name) in enumerate(read_lines(path))}, {}
    with parsing(path, "YOLO YAML"):
        try:
            # The base loader makes only text, so a class named "no" stays one.
            config = yaml.load(read_text(path, max_bytes=2**18), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None
        if not isinstance(config, dict):
            return {}, {}
        config = {key.lower(): value for key, value in config.items()}
        names = config.get("names", [])
        if isinstance(names, str):
            raise TypeError("names must be a list, or a table by class number")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        places = {key: config[key] for key in ("train", "val", "test") if config.get(key)}
        return {str(index): name.strip() for index, name in pairs}, {
            key: [place.strip() for place in ([value] if isinstance(value, str) else value)]
            for key, value in places.items()
        }
