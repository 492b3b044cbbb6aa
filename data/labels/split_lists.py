"""Which split each photo is in, by the lists and folders that a data set names."""

import collections
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from ..problems import abridge
from .folders import path_key
from .records import read_lines, split_in

SPLITS = ("train", "validation", "test")
_Key = tuple[str, ...]


class Listing(NamedTuple):
    """What makes up a split, or a part of one.

    Attributes:
        path: A folder, or a text file with a name on each line.
        bases: The folders that those names may start from.
        scope: A folder outside which the list names nothing.
    """

    split: str
    path: Path
    bases: tuple[Path, ...] = ()
    scope: Path | None = None


def listed_names(path: Path) -> list[str]:
    """The lines of a list, with `/` between folders."""
    return [line.strip('"').replace("\\", "/") for _, line in read_lines(path)]


class _Files:
    """Finds files by the names in a list, which may have been written on another machine."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._keys = [path_key(file) for file in files]

    @functools.cached_property
    def _by_ending(self) -> dict[_Key, list[int]]:
        endings = collections.defaultdict(list)
        for index, key in enumerate(self._keys):
            for start in range(len(key)):
                endings[key[start:]].append(index)
        return dict(endings)

    @functools.cached_property
    def _folder_names(self) -> set[str]:
        return {key[-2] for key in self._keys}

    def inside(self, folder: Path, among: Sequence[int] | None = None) -> list[int]:
        start = path_key(folder / "_")[:-1]
        indices = range(len(self._keys)) if among is None else among
        return [index for index in indices if self._keys[index][: len(start)] == start]

    def _nearest(self, name: str, listing: Listing) -> list[int]:
        """The files whose paths end most like the name."""
        key = path_key(name)
        for start in range(len(key)):
            found = self._by_ending.get(key[start:], [])
            if found := self.inside(listing.scope, found) if listing.scope else found:
                # A frame of one clip does not stand in for its namesake in another.
                is_elsewhere = start == len(key) - 1 > 0 and key[-2] in self._folder_names
                return [] if is_elsewhere else found
        return []

    def named(self, name: str, listing: Listing) -> list[int]:
        for base in listing.bases:
            path = os.path.normpath(base / name)
            found = self._by_ending.get(path_key(path), [])
            if found or os.path.isfile(path):  # noqa: PTH113 (it never raises)
                return found
        found = self._nearest(name, listing)
        alike = [index for index in found if split_in(self._keys[index][:-1]) == listing.split]
        found = alike or found
        if len(rivals := sorted({self._keys[index] for index in found})) > 1:
            first, second = ("/".join(key[-3:]) for key in rivals[:2])
            raise UsageError(
                f"{listing.path} lists {name!r}, which could be {first} or {second}. "
                "Put the folders in the list."
            )
        return found


def assign_splits(
    listings: Sequence[Listing], files: Sequence[Path], say: Callable[[str], None]
) -> dict[int, str]:
    """The split of each listed file, by its index.

    A file in several splits gets the one furthest from training. A split that only repeats an
    earlier one, as where `val` names the training folder for want of another, is no split.
    """
    if not listings:
        return {}
    known = _Files(files)
    members: dict[str, set[int]] = {split: set() for split in SPLITS}
    absent: dict[str, None] = {}
    for listing in listings:
        if listing.path.is_dir():
            members[listing.split].update(known.inside(listing.path))
            continue
        for name in listed_names(listing.path):
            if found := known.named(name, listing):
                members[listing.split].update(found)
            else:
                absent[name] = None
    if absent:
        say(
            f"Skipped {len(absent):,} listed photos whose labels are missing: {abridge([*absent])}."
        )
    splits: dict[int, str] = {}
    for place, (split, indices) in enumerate(members.items()):
        twin = next((other for other in SPLITS[:place] if members[other] == indices), None)
        if twin and indices:
            say(f"The {split} split is the same as the {twin} split, so it does not count.")
        elif not twin:
            splits |= dict.fromkeys(indices, split)
    return splits
