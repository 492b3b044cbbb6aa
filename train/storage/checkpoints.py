"""Checkpoints: folders of tensors that appear whole or not at all, and are checked on load."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...data.errors import UsageError
from ...data.files import outputs
from ..config.files import is_names, is_number, read_table
from .folder import FORMAT, check_format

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

    def _check_access(self) -> None:
        """What this process may not open can still be whole."""
        try:
            for file in self.path.iterdir():
                file.open("rb").close()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            raise self._damaged(error) from None
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None

    def record(self) -> dict[str, Any]:
        """What was noted beside the tensors, such as the `score` and the `excluded` names."""
        path = self.path / "checkpoint.json"
        self._check_access()
        try:
            record = read_table(path)
        except UsageError as error:
            raise self._damaged(error) from None
        if not isinstance(record.get("format"), int):
            raise self._damaged(f"{path.name} lacks its format.")
        check_format(record, path)
        numbers = [record.get(name, 0) for name in ("seconds", "replicas")]
        is_scored = isinstance(record.get("score"), float) or is_number(record.get("score"))
        lists = [record.get(name, []) for name in ("excluded", "acting")]
        if not (all(map(is_number, numbers)) and all(map(is_names, lists))) or (
            self.path.name.startswith(_BEST) and not is_scored
        ):
            raise self._damaged(f"{path.name} lacks a value, or has one of the wrong kind.")
        return record

    @contextlib.contextmanager
    def _reading(self) -> Iterator[ModuleType]:
        """Gives the module that reads tensors, which loads TensorFlow."""
        from . import tensors

        self.record()
        try:
            yield tensors
        except tensors.Unreadable as error:
            raise self._damaged(error) from None

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor, by name."""
        with self._reading() as tensors:
            return _as_shapes(tensors.read_shapes(self.path))

    def noted_shapes(self) -> dict[str, tuple[int, ...]]:
        """As `shapes`, but from the record if that has them, which needs no TensorFlow."""
        noted = self.record().get("shapes")
        has_them = isinstance(noted, dict) and all(isinstance(one, list) for one in noted.values())
        return _as_shapes(noted) if noted and has_them else self.shapes()

    def read(self, names: Iterable[str]) -> dict[str, Any]:
        """Those tensors, after checking their checksums."""
        if not (names := list(names)):
            return {}
        with self._reading() as tensors:
            return dict(zip(names, tensors.read(self.path, names), strict=True))


def _as_shapes(shapes: Mapping[str, list[int]]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(shape) for name, shape in sorted(shapes.items())}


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
        found = [saved for saved in recent + best if str(saved.step) == which]
        if not found:
            steps = ", ".join(map(str, sorted({saved.step for saved in recent + best})))
            raise UsageError(
                f"{self.path.parent} has no checkpoint {which!r}. Choose best, last or one of: "
                f"{steps}."
            )
        return found

    def save(
        self,
        step: int,
        variables: dict[str, Any],
        record: Mapping[str, Any],
        *,
        keep: int = 1,
        best: bool = False,
    ) -> None:
        """Writes a checkpoint, then drops all but the newest `keep` of its kind."""
        from . import tensors

        prefix = _BEST if best else ""
        final = self.path / f"{prefix}{step}"
        shapes = {name: list(variable.shape) for name, variable in variables.items()}
        # What has this name already goes only once its successor is whole.
        whole = self.path / ".new"
        try:
            outputs.remove(whole)
            with outputs.new_folder(whole) as partial:
                tensors.write(partial, variables)
                text = json.dumps({"format": FORMAT, **record, "shapes": shapes}) + "\n"
                (partial / "checkpoint.json").write_text(text, "utf-8")
        except outputs.WriteFailure as error:
            raise UsageError(
                f"Could not save a checkpoint in {self.path}: {error.reason}. "
                "The earlier ones are whole."
            ) from None
        outputs.remove(final)
        whole.rename(final)
        outputs.flush(self.path)
        for old in [other for other in self._list(prefix) if other.path != final][keep - 1 :]:
            outputs.remove(old.path)

    def set_aside(self, checkpoint: Checkpoint, reason: str = "damaged") -> None:
        """Keeps a checkpoint under a name that is never loaded or counted."""
        aside = checkpoint.path.with_name(f"{reason}-{checkpoint.path.name}")
        outputs.remove(aside)
        checkpoint.path.rename(aside)
