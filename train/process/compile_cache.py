"""Keeping XLA's machine code from one process to the next, in the user's cache folder.

TensorFlow can keep it too, but it checks nothing that it loads, and never deletes. So it gets only
a private folder, into which each program is unpacked from an archive with checksums.
"""

import atexit
import contextlib
import functools
import importlib.metadata
import os
import platform
import re
import secrets
import shutil
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ...data.errors import UsageError
from ...data.files import outputs
from ...data.files.paths import user_path
from ...data.machine import processor_model

MAX_BYTES = 2**29
_ABANDONED_SECONDS = 3600
_ARCHIVE, _ENTRY = re.compile(r"lockstep_[0-9a-f]{40}\.zip"), re.compile(r"\w+\.pb")
_OUR_FLAGS = re.compile(
    r"--tf_xla_persistent_cache_directory=\"[^\"]*lockstep-xla-\w+\" "
    r"--tf_xla_persistent_cache_device_types=CPU ?"
)
_lock = threading.RLock()


def _location() -> Path | None:
    name = os.environ.get("LOCKSTEP_CACHE") or platformdirs.user_cache_dir("lockstep", False)
    return None if name.lower() == "off" else user_path(name).absolute() / "programs"


@functools.cache
def _unpacked() -> Path:
    folder = Path(tempfile.gettempdir(), f"lockstep-xla-{secrets.token_hex(8)}")
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    return folder


def offer_folder() -> None:
    """Names the private folder in the flags that TensorFlow reads as it starts."""
    withdraw_folder()  # A parent's may have been inherited.
    users = os.environ.get("TF_XLA_FLAGS", "")
    is_free = users[:1] in "- " and "persistent_cache" not in users  # It may also name a file.
    if is_free and os.environ.get("LOCKSTEP_CACHE", "").lower() != "off":
        with contextlib.suppress(OSError):
            os.environ["TF_XLA_FLAGS"] = (
                f'--tf_xla_persistent_cache_directory="{_unpacked().as_posix()}" '
                f"--tf_xla_persistent_cache_device_types=CPU {users}"
            )


def withdraw_folder() -> None:
    """Keeps the folder from child processes, once TensorFlow has started."""
    if flags := os.environ.get("TF_XLA_FLAGS"):
        os.environ["TF_XLA_FLAGS"] = _OUR_FLAGS.sub("", flags)


@functools.cache
def compiler() -> str:
    """What a program's machine code depends on, besides its graph and XLA's flags."""
    versions = [importlib.metadata.version(name) for name in ("lockstep-rl", "tensorflow")]
    return " ".join([*versions, platform.system(), platform.machine(), processor_model()])


def _is_private(path: Path) -> bool:
    """The archives hold machine code, so nobody else may be able to write them."""
    status = path.stat()
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _private_folder(path: Path | None) -> Path | None:
    with contextlib.suppress(OSError):
        if path:
            path.mkdir(0o700, parents=True, exist_ok=True)
            return path if _is_private(path) else None
    return None


def _unpack(path: Path, folder: Path) -> set[Path]:
    """Nothing, unless all of the archive is whole."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_ours = archive.comment == path.name.encode() and _is_private(path)
            if not is_ours or sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                return set()
            names = [name for name in archive.namelist() if _ENTRY.fullmatch(name)]
            contents = {folder / name: archive.read(name) for name in names}
        for file, content in contents.items():
            with outputs.new_file(file, reserved=True) as partial:
                partial.write_bytes(content)
    except Exception:  # Damage takes many forms, and compiling anew mends them all.
        return set()
    with contextlib.suppress(OSError):
        path.touch()
    return set(contents)


def _pack(files: set[Path], path: Path) -> None:
    with outputs.new_file(path, reserved=True) as partial:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_ZSTANDARD) as archive:
            archive.comment = path.name.encode()
            for file in files:
                archive.write(file, file.name)
        partial.chmod(0o600)


def trim(folder: Path) -> None:
    """Deletes the archives that were used longest ago, beyond `MAX_BYTES`."""
    found = []
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # Another process may be trimming too.
            if _ARCHIVE.fullmatch(path.name):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(found, reverse=True):
        if (total := total + size) > MAX_BYTES:
            path.unlink(missing_ok=True)
    outputs.remove_leftovers(folder, before=time.time() - _ABANDONED_SECONDS)


@contextlib.contextmanager
def cached(name: str) -> Iterator[None]:
    """Around the first call of the program of this name, in which XLA compiles or loads it."""
    store = _private_folder(_location())
    if not store or not (folder := _private_folder(_unpacked())):
        yield
        return
    with _lock:
        others = set(folder.glob("*.pb"))
        loaded = _unpack(store / f"{name}.zip", folder)
        try:
            yield
            if compiled := set(folder.glob("*.pb")) - others - loaded:
                # On a full disk, the next process compiles again.
                with contextlib.suppress(OSError, UsageError):
                    _pack(compiled | loaded, store / f"{name}.zip")
                    trim(store)
        finally:
            for file in set(folder.glob("*.pb")) - others:
                file.unlink(missing_ok=True)
