"""Instances to order or pair, from `.npy`, HDF5 and CSV files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from ..errors import UsageError
from ..files.arrays import load_array, map_npy, reading, stored
from ..permutations import MAX_VALUE
from ..problems import Problems
from .tables import read_instance_table

MAX_NUMBERS = 2**26
MAX_INSTANCES = 2_000_000
MAX_FEATURES = 1024
TABLES, ARRAYS = (".csv", ".tsv"), (".npy", ".h5", ".hdf5")


class InstanceLayout(NamedTuple):
    """What all of a task's instances share.

    Attributes:
        pairing: Whether an instance is [2, N, features] rather than [N, features].
        features: The numbers that describe an item.
        columns: Their names, if they have any.
    """

    pairing: bool
    features: int
    columns: Sequence[str] = ()

    def shape(self, size: int | str | None) -> tuple:
        """The shape of an instance of `size` items."""
        return (2, size, self.features) if self.pairing else (size, self.features)


def check_instance(
    instance: object, where: str, layout: InstanceLayout | None = None
) -> np.ndarray:
    """`instance` as float64 [N, F] or [2, N, F], or an error that starts with `where`."""
    try:
        instance = np.asarray(instance, np.float64)
    except TypeError, ValueError:
        raise UsageError(f"{where} is not an array of numbers: {instance!r:.60}.") from None
    shape = instance.shape
    if len(shape) < 2 or shape[:-2] not in ((), (2,)) or not 1 <= shape[-1] <= MAX_FEATURES:
        raise UsageError(
            f"{where} has shape {list(shape)}, not [items, features] to order or "
            f"[2, items, features] to pair, with 1 to {MAX_FEATURES} features."
        )
    if layout and shape != layout.shape(shape[-2]):
        wanted = ", ".join(map(str, layout.shape("items")))
        raise UsageError(f"{where} has shape {list(shape)}, but this task takes [{wanted}].")
    if shape[-2] < 2:
        raise UsageError(f"{where} has fewer than 2 items.")
    if not np.abs(instance).max() <= MAX_VALUE:
        place = np.argwhere(~(np.abs(instance) <= MAX_VALUE))[0]
        raise UsageError(
            f"{where} holds {instance[tuple(place)]} at {place.tolist()}. Values must not be NaN, "
            f"infinite or beyond {MAX_VALUE:g}."
        )
    return instance


def _read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path, "r") as file:
        names = [name for name in file if isinstance(stored(file, name), h5py.Dataset)]
        if "instances" not in names and len(names) != 1:
            raise UsageError(
                f"{path} needs one dataset at its top level, or one named 'instances'. "
                f"It has {names!r:.200}."
            )
        dataset = file["instances" if "instances" in names else names[0]]
        return load_array(path, dataset, MAX_NUMBERS, np.float64)


def _read_array(path: Path) -> np.ndarray:
    with reading(f"{path} as an array of numbers"):
        if path.suffix.lower() == ".npy":
            return load_array(path, map_npy(path), MAX_NUMBERS, np.float64)
        return _read_hdf5(path)


def _as_batch(array: np.ndarray, layout: InstanceLayout | None) -> np.ndarray:
    """Adds the axes that a single instance, or items of a single number, may leave out."""
    rank = 3 if layout and layout.pairing else 2
    if array.ndim == 1 or (
        layout and layout.features == 1 and array.shape[-1] != 1 and array.ndim <= rank
    ):
        array = array[..., None]
    return array[None] if array.ndim <= rank else array


def read_instances(
    path: Path, layout: InstanceLayout | None = None, say: Callable[[str], None] = lambda line: None
) -> tuple[list[np.ndarray], InstanceLayout]:
    """A file's instances and their layout. If `layout` is given, they must have it."""
    columns: Sequence[str] = ()
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    if path.suffix.lower() in TABLES:
        found, columns = read_instance_table(path, layout.columns if layout else (), say)
    elif path.suffix.lower() in ARRAYS:
        found = _as_batch(_read_array(path), layout)
    else:
        raise UsageError(
            f"Cannot read instances from {path}. Its name must end in {', '.join(TABLES + ARRAYS)}."
        )
    if len(found) > MAX_INSTANCES:
        raise UsageError(f"{path} has {len(found):,} instances: the most is {MAX_INSTANCES:,}.")
    if isinstance(found, np.ndarray):
        # A table's values are checked as they are read, and either kind has one layout throughout.
        check_instance(np.zeros_like(found[0]), f"Instance 0 of {path}", layout)
        is_sound = (np.abs(found) <= MAX_VALUE).reshape(len(found), -1).all(1)
        with Problems("instances") as problems:
            for index in np.flatnonzero(~is_sound).tolist():
                with problems.noting(index):
                    check_instance(found[index], f"Instance {index} of {path}")
    first = check_instance(found[0], f"Instance 0 of {path}", layout)
    return list(found), layout or InstanceLayout(first.ndim == 3, first.shape[-1], columns)
