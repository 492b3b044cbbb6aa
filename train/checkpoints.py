"""Checkpoints: folders of tensors that appear whole or not at all, and are checked on load."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..data.errors import UsageError
from ..networks.naming import Variables, tensorflow_variable
from .config_files import read_table
from .folder import FORMAT, check_format, is_names, write_atomically
from .metric_rows import is_number

_BEST = "best-"


class Damaged(UsageError):
    """A checkpoint that cannot be read back."""


class Checkpoint(NamedTuple):
    """One saved folder."""

    path: Path

    @property
    def step(self) -> int:
        return int(self.path.name.removeprefix(_BEST))

    def _damaged(self, cause: object) -> Damaged:
        reason = str(cause).partition("\n")[0]
        return Damaged(f"The checkpoint {self.path} is damaged: {reason:.200}")

    def record(self) -> dict[str, Any]:
        """What was noted beside the tensors, such as the `score` and the `excluded` names."""
        path = self.path / "checkpoint.json"
        try:
            record = read_table(path)
        except UsageError as error:
            raise self._damaged(error) from None
        if not isinstance(record.get("format"), int):
            raise self._damaged(f"{path.name} lacks its format.")
        check_format(record, path)
        numbers = [record.get(name, 0) for name in ("seconds", "replicas")]
        is_scored = isinstance(record.get("score"), float) or is_number(record.get("score"))
        if not (all(map(is_number, numbers)) and is_names(record.get("excluded", []))) or (
            self.path.name.startswith(_BEST) and not is_scored
        ):
            raise self._damaged(f"{path.name} lacks a value, or has one of the wrong kind.")
        return record

    def _reader(self) -> Any:
        self.record()
        try:
            return tf.compat.v1.train.NewCheckpointReader(str(self.path / "variables"))
        except (tf.errors.OpError, RuntimeError, IndexError, ValueError) as error:
            raise self._damaged(error) from None

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor, by name."""
        return {
            name: tuple(shape)
            for name, shape in sorted(self._reader().get_variable_to_shape_map().items())
        }

    def read(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Those tensors, after checking their checksums."""
        reader = self._reader()
        try:
            return {name: reader.get_tensor(name) for name in names}
        except (tf.errors.OpError, RuntimeError, IndexError, ValueError) as error:
            raise self._damaged(error) from None


def assign_all(
    variables: Variables, values: Mapping[str, np.ndarray], origin: object, advice: str = ""
) -> None:
    """Sets the named variables, or none if a shape differs."""
    misfits = [
        f"  {name}: saved {np.shape(value)}, needed {tuple(variables[name].shape)}"
        for name, value in values.items()
        if np.shape(value) != tuple(variables[name].shape)
    ]
    if misfits:
        raise UsageError(
            "\n".join([f"These variables of {origin} do not fit:", *misfits, advice]).rstrip()
        )
    for name, value in values.items():
        variables[name].assign(value)


def _flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class Checkpoints:
    """A run's checkpoints: `12000` to resume from, and `best-8000` with weights alone."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _list(self, prefix: str) -> list[Checkpoint]:
        paths = (
            path
            for path in self.path.glob(f"{prefix}*")
            if path.name.removeprefix(prefix).isdecimal()
        )
        return sorted(map(Checkpoint, paths), key=lambda checkpoint: checkpoint.step, reverse=True)

    def newest_first(self) -> list[Checkpoint]:
        """The checkpoints that training can resume from."""
        return self._list("")

    def best(self) -> Checkpoint | None:
        """The checkpoint with the best evaluation, if there was one."""
        return next(iter(self._list(_BEST)), None)

    def candidates(self, which: str | int = "best") -> list[Checkpoint]:
        """What `best`, `last` or a step means, and then what stands in if that is damaged."""
        recent, best, which = self.newest_first(), self._list(_BEST), str(which).lower()
        if not recent + best:
            raise UsageError(f"There is no checkpoint in {self.path.parent}.")
        if which in ("best", "last"):
            return best + recent if which == "best" else recent + best
        found = [own for own in recent + best if str(own.step) == which]
        if not found:
            steps = ", ".join(map(str, sorted({own.step for own in recent + best})))
            raise UsageError(
                f"{self.path.parent} has no checkpoint {which!r}. Choose best, last or one of: "
                f"{steps}."
            )
        return found

    def save(
        self,
        step: int,
        variables: Variables,
        record: Mapping[str, Any],
        *,
        keep: int = 1,
        best: bool = False,
    ) -> None:
        """Writes a checkpoint, then drops all but the newest `keep` of its kind."""
        prefix = _BEST if best else ""
        partial, final = self.path / ".partial", self.path / f"{prefix}{step}"
        try:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            with tf.device("/device:CPU:0"):
                tf.raw_ops.SaveV2(
                    prefix=str(partial / "variables"),
                    tensor_names=list(variables),
                    shape_and_slices=[""] * len(variables),
                    tensors=[
                        tf.convert_to_tensor(tensorflow_variable(own)) for own in variables.values()
                    ],
                )
            for file in partial.iterdir():
                _flush(file)
            write_atomically(
                partial / "checkpoint.json", json.dumps({"format": FORMAT, **record}) + "\n"
            )
            self._remove(final)
            partial.rename(final)
            _flush(self.path)
        except (OSError, tf.errors.OpError) as error:
            shutil.rmtree(partial, ignore_errors=True)
            cause = getattr(error, "strerror", None) or str(error).rpartition("}}")[2].strip()
            raise UsageError(
                f"Could not save a checkpoint in {self.path}: {cause}. The earlier ones are whole."
            ) from None
        for old in [own for own in self._list(prefix) if own.path != final][keep - 1 :]:
            self._remove(old.path)

    def _remove(self, path: Path) -> None:
        # Renamed first, so that a half-deleted folder is never taken for a checkpoint.
        trash = self.path / ".trash"
        shutil.rmtree(trash, ignore_errors=True)
        if path.exists():
            shutil.rmtree(path.rename(trash))

    def set_aside(self, checkpoint: Checkpoint) -> None:
        """Keeps a damaged checkpoint under a name that is never loaded or counted."""
        aside = checkpoint.path.with_name(f"damaged-{checkpoint.path.name}")
        self._remove(aside)
        checkpoint.path.rename(aside)
