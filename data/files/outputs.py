"""The one way to write: whole or not at all, never through a link, and over our own files only.

Each output is made in a scratch folder on the same disk, and then renamed into place.
"""

import contextlib
import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ..errors import UsageError

MARK = "lockstep-rl output"
"""Writers put this in a file's metadata, which shows later that the file may be replaced."""

_SCRATCH = ".lockstep-partial-"


class WriteFailure(UsageError):
    """The disk is full, or does not let us write."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Could not write {path}: {reason}.")
        self.reason = reason


def is_marked(path: Path) -> bool:
    """Whether the file holds `MARK`."""
    if not path.stat().st_size:
        return True  # As from `mktemp`: there is nothing to lose.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(MARK.encode()) >= 0


def _refusal(path: Path, reason: str) -> UsageError:
    return UsageError(f"{path} {reason}. Remove it, or give another --output.")


def _refuse_link(path: Path) -> None:
    if path.is_symlink():
        raise _refusal(path, f"is a link to {path.readlink()}")


def check_inside(root: Path, path: Path) -> Path:
    """Returns `path`, which is below `root`, unless a link on the way would lead a write away."""
    for part in (path, *path.parents):
        if part == root:
            break
        if part.is_symlink():
            raise UsageError(
                f"{part} is a link to {part.readlink()}, and Lockstep writes through no link. "
                "Put what it points to in its place, or remove it."
            )
    return path


def flush(path: Path) -> None:
    """Waits until a file, or where the system can, a folder's list of names is on the disk."""
    is_folder = path.is_dir()
    with contextlib.suppress(*[OSError] if is_folder else []):
        # Windows flushes only what is open for writing.
        handle = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure of the disk into one plain message."""
    try:
        yield
    except OSError as error:
        raise WriteFailure(path, error.strerror or str(error)) from error


@contextlib.contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=parent)).absolute()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove(path: Path) -> None:
    """Deletes what has a reserved name. A folder is renamed first, so that none is left in half."""
    if path.is_dir() and not path.is_symlink():
        trash = path.with_name(f"{_SCRATCH}trash")
        if path != trash:
            remove(trash)
            path.rename(trash)
        shutil.rmtree(trash)
    else:
        path.unlink(missing_ok=True)


def remove_leftovers(folder: Path, before: float = math.inf) -> None:
    """Deletes the scratch that killed writers left. Where others write, give a time `before`."""
    for path in folder.glob(f"{_SCRATCH}*"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < before:
                shutil.rmtree(path, ignore_errors=True)


def check_file(path: Path, is_ours: Callable[[Path], bool] = is_marked) -> None:
    """Refuses a path that `new_file` would, so that a command can fail before its work."""
    _refuse_link(path)
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise _refusal(path, "exists, and is not an earlier output of Lockstep's")


@contextlib.contextmanager
def new_file(
    path: Path, is_ours: Callable[[Path], bool] = is_marked, *, reserved: bool = False
) -> Iterator[Path]:
    """Gives a path to write, with the same suffix, which becomes `path` if the block succeeds.

    Args:
        is_ours: Whether a file that is there already may be replaced.
        reserved: The name is Lockstep's own, as in a run's folder. Any file or link is replaced.
    """
    with writing(path):
        if not reserved:
            check_file(path, is_ours)
        with _scratch(path.parent) as scratch:
            partial = scratch / f"new{path.suffix.lower()}"
            yield partial
            flush(partial)
            partial.replace(path)


def write_text(path: Path, text: str) -> None:
    """Writes a file whose name is reserved."""
    with new_file(path, reserved=True) as partial:
        partial.write_bytes(text.encode())


def files_in(folder: Path) -> list[str]:
    """The files below a folder, as relative names with `/`."""
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _check_folder(path: Path, ours: Collection[str]) -> None:
    _refuse_link(path)
    if not path.exists():
        return
    names = [entry.name for entry in path.iterdir()] if path.is_dir() else [path.name]
    if not ours and any(name != "lost+found" and not name.startswith(_SCRATCH) for name in names):
        raise _refusal(path, "exists already, and is not an earlier output that may be replaced")


def _move_in(new: Path, path: Path, ours: Collection[str], last: str) -> None:
    """File by file, so that the user's files stay, and the folder may be a mount point."""
    names = sorted(files_in(new), key=lambda name: name == last)
    for name in {*names, *ours}:
        if check_inside(path, path / name).exists() and name not in ours:
            raise _refusal(path / name, "was not written by Lockstep")
    for name in sorted(ours, key=lambda name: name != last):
        (path / name).unlink(missing_ok=True)
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (new / name).replace(path / name)


@contextlib.contextmanager
def new_folder(path: Path, *, ours: Collection[str] = (), last: str = "") -> Iterator[Path]:
    """Gives an empty folder, whose files appear in `path` if the block succeeds.

    Args:
        ours: The files of an earlier output in `path`, which are replaced. Others beside them stay.
            Without any, the folder must be new or empty.
        last: The file without which no reader takes the folder for whole.
    """
    with writing(path):
        _check_folder(path, ours)
        with _scratch(path if path.is_dir() else path.parent) as scratch:
            new = scratch / "new"
            new.mkdir()
            yield new
            for name in files_in(new):
                flush(new / name)
            if path.is_dir():
                _move_in(new, path, ours, last)
            else:
                new.rename(path)
