"""Walking a data set's folder, and finding the photo that a record names."""

import collections
import functools
import itertools
import os
import re
from pathlib import Path, PurePosixPath

from ..errors import UsageError
from ..photos import is_photo
from .records import Record, split_in

MAX_DEPTH = 5
MAX_FILES = 1_000_000
_FEW = 16
_PHOTO_FOLDER = re.compile(r"image|img|photo|picture", re.IGNORECASE)


def walk(root: Path, depth: int = MAX_DEPTH) -> list[Path]:
    """The files at most `depth` folders below `root`, less hidden ones, in a fixed order."""
    found, seen = [], set()
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        is_new = here.resolve() not in seen
        seen.add(here.resolve())
        is_last = not is_new or len(here.relative_to(root).parts) >= depth
        folders[:] = [] if is_last else sorted(n for n in folders if not n.startswith((".", "__")))
        if is_new:
            found += [here / name for name in sorted(files) if not name.startswith(".")]
        if len(found) > MAX_FILES:
            raise UsageError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
    return found


def photo_key(name: str) -> str:
    """What a photo's names have in common: no folder, suffix or letter case."""
    path = Path(name.replace("\\", "/"))
    return (path.stem if is_photo(path) else path.name).lower()


def _index(files: list[Path]) -> dict[str, list[Path]]:
    index = collections.defaultdict(list)
    for file in filter(is_photo, files):
        index[file.stem.lower()].append(file)
    return index


def _shared(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


class PhotoFinder:
    """Looks in `images` if that is given; else under `root`, then in the folders beside it."""

    def __init__(self, root: Path, images: Path | None) -> None:
        if images and not images.is_dir():
            raise UsageError(f"images={images} is not a folder.")
        self._root, self._images = root, images
        self._by_folder: dict[Path, dict[str, list[Path]]] = {}

    @functools.cached_property
    def _inside(self) -> dict[str, list[Path]]:
        return _index(walk(self._images or self._root))

    @functools.cached_property
    def _beside(self) -> dict[str, list[Path]]:
        parent = self._root.parent
        files = walk(parent, 0)
        # Going deep into every neighbour would find another data set's img_1.jpg.
        for folder in sorted(parent.glob("[!.]*/")):
            if folder != self._root:
                files += walk(folder, MAX_DEPTH if _PHOTO_FOLDER.search(folder.name) else 0)
        if parent.name.lower() == "labels":
            files += walk(parent.parent / "images" / self._root.name)
        return _index(files)

    def _narrow(self, name: str, source: Path, namesakes: list[Path]) -> list[Path]:
        """Videos number their frames alike, and to rank them all for each would take the square.

        So of many namesakes, only those count that share the record's rarest folder name.
        """
        if len(namesakes) <= _FEW:
            return namesakes
        groups = self._by_folder.setdefault(namesakes[0], collections.defaultdict(list))
        for photo in () if groups else namesakes:
            for folder in set(photo.parts[:-1]):
                groups[folder.lower()].append(photo)
        for folders in (PurePosixPath(name).parts[:-1], source.parts[:-1]):
            if shared := [own for folder in folders if (own := groups.get(folder.lower()))]:
                return min(shared, key=len)
        return namesakes

    def _best(self, name: str, source: Path, candidates: list[Path]) -> list[Path]:
        written = PurePosixPath(name.lower()).parts[::-1]
        ranks = {}
        for candidate in self._narrow(name, source, candidates):
            common = _shared(candidate.parts, source.parts)
            theirs, ours = (split_in(path.parent.parts[common:]) for path in (candidate, source))
            # Splits often number their photos alike, and one's must not stand in for another's.
            if self._images or not (theirs and ours) or theirs == ours:
                parts = tuple(part.lower() for part in candidate.parts[::-1])
                is_same_split = theirs == (ours or split_in([source.name]))
                is_twin = candidate.parent.name == source.parent.name
                ranks[candidate] = (_shared(parts, written), common, is_same_split, is_twin)
        best = max(ranks.values(), default=None)
        return [candidate for candidate, rank in ranks.items() if rank == best]

    def _find(self, record: Record, index: dict[str, list[Path]]) -> list[Path]:
        for name in (name.replace("\\", "/") for name in record.names):
            direct = (self._images or record.source.parent) / name
            if is_photo(direct) and os.path.isfile(direct):  # noqa: PTH113 (it never raises)
                return [direct]
            if found := self._best(name, record.source, index.get(photo_key(name), [])):
                return found
        return []

    def find(self, records: list[Record]) -> list[list[Path]]:
        """For each record, the files that fit best: one, unless it is missing or ambiguous."""
        found = [self._find(record, self._inside) for record in records]
        # Where a data set has photos of its own, a missing one is not to be found next door.
        if any(found) or self._images:
            return found
        return [self._find(record, self._beside) for record in records]
