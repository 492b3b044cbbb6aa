"""Recognising the labels in a folder or file by their contents, and giving each photo its split."""

import collections
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from ..errors import UsageError
from . import coco, rows
from .folders import photo_key, walk
from .image_list import listed_photos, read_image_list
from .pickles import read_pickle
from .records import Record, read_lines, split_in, split_name
from .voc import read_voc

FORMATS = "RefCOCO, an image list with a box array, COCO, COCO-Text, Pascal VOC, ICDAR or YOLO"
_YAML = (".yaml", ".yml")
_LISTS = ("test", "val", "valid", "validation", "train", "trainval")


def _ending(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _listed(path: Path) -> list[str]:
    return [photo_key(line.strip('"')) for _, line in read_lines(path)]


class Labels:
    """The labels at a path.

    Attributes:
        root: The folder, or the folder of the file.
        format: The name of what was recognised.
        records: One for each photo, with its split if the data has splits.
    """

    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
        self._path, self._say = path, say
        self.root = path if path.is_dir() else path.parent
        is_whole = path.is_dir() or path.suffix.lower() in _YAML
        self._files = walk(self.root) if is_whole else [path]
        self._splits: dict[str, str] = {}
        self._doubts: list[UsageError] = []
        for read in (self._refs, self._image_lists, self._coco, self._voc, self._rows):
            self.format, records = read()
            if records:
                self.records = [record._replace(split=self._split(record)) for record in records]
                return
        if self._doubts:
            raise self._doubts[0]
        raise UsageError(f"{path} holds no labels in a known format: {FORMATS}.")

    def _split(self, record: Record) -> str:
        listed = self._splits.get(photo_key(record.names[0]))
        return record.split or listed or split_in(record.source.relative_to(self.root).parts[:-1])

    def _nearby(self) -> list[Path]:
        """Where lists of splits and of class names are kept, nearest first."""
        if not self._path.is_dir() and self._path.suffix.lower() in _YAML:
            return [self._path]
        above = [self.root, *self.root.parents[: 2 if self.root.parent.name == "labels" else 1]]
        return [*self._files, *(file for folder in above for file in walk(folder, 0))]

    def _refs(self) -> tuple[str, list[Record]]:
        # The authors of RefCOCO advise these two splits over Google's.
        files = sorted(
            _ending(self._files, ".p", ".pkl", ".pickle"),
            key=lambda file: not any(name in file.name for name in ("unc", "umd")),
        )
        files = [f for f in files if f == self._path or f.name.lower().startswith("refs")] or [
            file for file in files if file.with_name("instances.json").exists()
        ]
        if len({file.parent for file in files}) > 1:
            raise UsageError(f"Give one of these as the data: {', '.join(map(str, files[:8]))}.")
        if not files or not coco.is_refs(refs := read_pickle(files[0])):
            return "", []
        if len(files) > 1:
            self._say(f"Using {files[0].name}. For {files[1].name}, give that file as the data.")
        return "RefCOCO", coco.read_refs(files[0], refs)

    def _image_lists(self) -> tuple[str, list[Record]]:
        is_half = self._path.suffix.lower() in (".npy", ".txt") and self._path.is_file()
        files = self._files
        if is_half:
            suffix = self._path.suffix.lower()
            files = [*files, *(f for f in walk(self.root, 0) if f.suffix.lower() != suffix)]
        folders, records = collections.defaultdict(list), []
        for file in _ending(files, ".npy", ".txt"):
            folders[file.parent].append(file)
        for together in folders.values():
            if not (own := _ending(together, ".npy")):
                continue
            own = [array for array in own if "box" in array.name.lower()] or own
            lists = list(filter(listed_photos, _ending(together, ".txt")))
            if len(lists) == len(own) == 1:
                records += read_image_list(lists[0], own[0])
            else:
                wanted = "one list of photos (.txt) and one array of boxes (.npy) in its folder"
                self._doubts.append(UsageError(f"{own[0]} needs {wanted}."))
        return "image list", records

    def _coco(self) -> tuple[str, list[Record]]:
        files, records, doubts = _ending(self._files, ".json"), [], []
        # COCO's keypoint files hold the people's boxes a second time.
        for file in [file for file in files if file.name.startswith("instances")] or files:
            try:
                content = coco.read_json(file)
            except UsageError as error:
                doubts.append(error)
                continue
            if coco.is_coco(content):
                records += coco.read_coco(file, content)
        if records and doubts:
            raise doubts[0]
        self._doubts += doubts
        return "COCO", records

    def _voc(self) -> tuple[str, list[Record]]:
        records = list(filter(None, map(read_voc, _ending(self._files, ".xml"))))
        if records:
            beside = (walk(folder, 1) for folder in self.root.parent.glob("[Ii]mage[Ss]ets"))
            files = [*self._files, *(file for files in beside for file in files)]
            self._read_lists(file for file in files if file.parent.name.lower() == "main")
            absent = sorted(self._splits.keys() - {photo_key(own.names[0]) for own in records})
            if absent and self._path.is_dir():
                names = ", ".join(f"{name}.xml" for name in absent[:10])
                self._say(
                    f"Skipped {len(absent):,} listed photos whose labels are missing: {names}."
                )
        return "Pascal VOC", records

    def _read_lists(self, files: Iterable[Path]) -> None:
        lists = {file.stem.lower(): file for file in _ending(files, ".txt")}
        # Where a photo is in several lists, the one that keeps it out of training counts.
        for name in reversed([name for name in _LISTS if name in lists]):
            self._splits |= dict.fromkeys(_listed(lists[name]), split_name(name))

    def _rows(self) -> tuple[str, list[Record]]:
        kinds = {file: rows.row_format(file) for file in _ending(self._files, ".txt")}
        counts = collections.Counter(filter(None, kinds.values()))
        if not counts:
            return "", []
        kind = counts.most_common(1)[0][0]
        classes, places = self._yolo_config() if kind == "YOLO" else ({}, {})
        folders = {file.parent for file, own in kinds.items() if own}
        records = []
        for file, own in kinds.items():
            if own:
                record = rows.read_rows(file, kind, classes)
                records.append(record._replace(split=self._yolo_split(file, places)))
            elif file.parent in folders and file.name != "classes.txt" and read_lines(file):
                self._say(f"Skipped {file}: its lines are not {kind} boxes.")
        return kind, records

    def _yolo_config(self) -> tuple[dict[str, str], dict[str, list[str]]]:
        files = self._nearby()
        plain = [f for f in files if f.name.lower() == "classes.txt" or f.suffix == ".names"]
        for file in [*_ending(files, *_YAML), *plain]:
            classes, places = rows.read_yolo_config(file)
            if classes:
                for key, names in places.items():
                    for listing in _ending((file.parent / name for name in names), ".txt"):
                        self._splits |= dict.fromkeys(_listed(listing), split_name(key))
                return classes, places
        self._say(f"No YAML file near {self.root} names the classes, so they go by number.")
        return {}, {}

    @staticmethod
    def _yolo_split(file: Path, places: dict[str, list[str]]) -> str:
        folder = tuple("images" if part == "labels" else part for part in file.parent.parts)
        for key, names in places.items():
            for name in names:
                parts = tuple(p for p in PurePosixPath(name.replace("\\", "/")).parts if p != "..")
                if parts and folder[-len(parts) :] == parts:
                    return split_name(key)
        return ""
