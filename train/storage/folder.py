"""A run's folder: what it holds, and who may write there."""

import contextlib
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import filelock

from ...data.errors import UsageError
from ...data.files import outputs
from ...data.files.paths import user_path
from ...data.spaces import space_from_json, space_to_json
from ...environments.environment import Spaces
from ..config.config import Config
from ..config.declarations import all_declarations
from ..config.files import is_names, is_number, read_table
from ..config.moved_data import follow
from ..config.upgrade import upgrade_run

FORMAT = 2
_MAX_BYTES = 2**28
_SEED = "seed_"
_DEFAULT_OUTPUTS = ("video.mp4", "curves.png", "sweep.png")
_PACKAGES = ("lockstep-rl", "tensorflow", "keras", "gymnasium", "numpy")


def check_format(record: dict[str, Any], path: Path) -> None:
    """Refuses a file that is not ours, or is from a later release."""
    if not isinstance(record.get("format"), int):
        raise UsageError(f"{path} was not written by Lockstep. Use another folder.")
    if record["format"] > FORMAT:
        raise UsageError(
            f"{path} has format {record['format']}, and this release reads up to {FORMAT}. "
            "Upgrade Lockstep."
        )


def _is_identity(value: Any) -> bool:
    def holds(part: str, is_entry: Callable[[Any], bool]) -> bool:
        return isinstance(value.get(part), dict) and all(map(is_entry, value[part].values()))

    return (
        isinstance(value, dict)
        and holds("environment", lambda entry: isinstance(entry, str))
        and holds("data", lambda entry: isinstance(entry, str))
        and holds("networks", lambda entry: isinstance(entry, list) and all(map(is_number, entry)))
    )


class RunFolder:
    """Reads and writes the files that describe a run.

    Attributes:
        name: The folder as it was given, for messages and labels.
        path: Its absolute path, since a simulator may change the working directory.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        if not str(path):
            raise UsageError("Name the run's folder with --logdir.")
        self.name = user_path(path)
        self.path = self.name.absolute()
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.hyper = self.path / "hyper.txt"
        self.task = self.path / "task"
        self.videos = self.path / "videos"
        self.study = self.path / "study.db"
        self._config = self.path / "config.json"
        self._spaces = self.path / "spaces.json"
        self._networks = self.path / "networks.json"

    def lock(self) -> filelock.BaseFileLock:
        """Makes the folder and claims it, until the lock is released or the process ends."""
        for folder in (self.checkpoints, self.task, self.videos):
            outputs.check_inside(self.path, folder)
        file = self.path / ".lock"
        lock = filelock.FileLock(file, blocking=False, thread_local=False)
        with outputs.writing(self.path), contextlib.suppress(filelock.Timeout):
            self.path.mkdir(parents=True, exist_ok=True)
            if file.is_symlink():
                file.unlink()
            lock.acquire()
        if not lock.is_locked:
            raise UsageError(
                f"Another trainer is using {self.name}. Stop it, or use another --logdir."
            )
        return lock

    def of_seed(self, seed: int) -> RunFolder:
        """The run of one seed, if this is the folder of several."""
        return RunFolder(self.name / f"{_SEED}{seed}")

    def seeds(self) -> list[int]:
        """Those that have a run in this folder, unless it is itself one."""
        if self._config.exists():
            return []
        names = (path.parent.name for path in self.path.glob(f"{_SEED}*/{self._config.name}"))
        numbers = (name.removeprefix(_SEED) for name in names)
        return sorted(int(number) for number in numbers if re.fullmatch("0|[1-9][0-9]*", number))

    def reserves(self, output: Path) -> bool:
        """Whether this is where a command writes by default, so that what is there is ours."""
        return output.name in _DEFAULT_OUTPUTS and output.parent.resolve() == self.path.resolve()

    def has_checkpoints(self) -> bool:
        """Whether anything was saved here, whole or not."""
        return any(self.checkpoints.glob("[!.]*"))

    def resumable_config(self) -> dict[str, Any] | None:
        """The saved config, or None if training here would replace nothing of worth."""
        if self._config.exists():
            saved = self.read_config()
            return saved if self.has_checkpoints() else None
        if seeds := self.seeds():
            raise UsageError(
                f"{self.name} holds the runs of several seeds. To resume them, give "
                f"--seeds={','.join(map(str, seeds))}. Otherwise use another --logdir."
            )
        ours = (self.checkpoints, self.metrics, self.hyper, self._spaces, self._networks)
        for path in (*ours, self.study):
            if path.exists():
                raise UsageError(
                    f"{self.name} holds {path.name} but no config.json, so it is not a run. "
                    "Use another --logdir."
                )
        return None

    def read_config(self) -> dict[str, Any]:
        """The saved `settings`, `presets` and `identity`. Paths follow a project that has moved."""
        if seeds := self.seeds():
            raise UsageError(
                f"{self.name} holds the runs of several seeds. Name one, such as "
                f"{self.of_seed(seeds[0]).name}."
            )
        if self.study.exists() and not self._config.exists():
            raise UsageError(
                f"{self.name} holds a study. Name the runs of a finalist, such as "
                f"{self.name / 'finals' / 'defaults'}."
            )
        if not self._config.exists():
            raise UsageError(f"There is no run in {self.name}: it has no config.json.")
        saved = read_table(self._config)
        check_format(saved, self._config)
        if not isinstance(saved.get("settings"), dict) or not is_names(saved.get("presets")):
            raise UsageError(f"{self._config} is damaged: it lacks its settings or presets.")
        upgrade_run(saved)
        if not _is_identity(saved.get("identity")):
            raise UsageError(f"{self._config} is damaged: its identity is not whole.")
        settings, origin = saved["settings"], saved.get("logdir")
        for name, declaration in all_declarations().items():
            if declaration.rules.path and name in settings and isinstance(origin, str) and origin:
                settings[name] = follow(settings[name], origin, self.path.resolve())
        return saved

    def read_spaces(self) -> Spaces:
        """The spaces that the run was trained with."""
        saved = read_table(self._spaces, _MAX_BYTES)
        try:
            observation, action = (space_from_json(saved[key]) for key in ("observation", "action"))
            limit = saved["max_episode_steps"]
            return Spaces(observation, action, None if limit is None else int(limit))
        except Exception as error:
            raise UsageError(f"{self._spaces} is damaged: {error!r:.200}.") from None

    def read_networks(self) -> list[Any]:
        """The Keras config of each trunk, in the order in which they were built."""
        trunks = read_table(self._networks, _MAX_BYTES).get("trunks")
        return trunks if isinstance(trunks, list) else []

    def write(
        self, config: Config, spaces: Spaces, networks: list[Any], identity: dict[str, Any]
    ) -> None:
        """Describes the run, and clears away what a killed trainer was writing."""
        outputs.remove_leftovers(self.checkpoints)
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        record = {
            "format": FORMAT,
            "versions": versions | {"python": platform.python_version()},
            "presets": config.presets,
            "settings": config.values(),
            "logdir": str(self.path.resolve()),
            "identity": identity,
        }
        outputs.write_text(self._config, json.dumps(record, indent=1) + "\n")
        described = {
            name: space_to_json(getattr(spaces, name)) for name in ("observation", "action")
        }
        outputs.write_text(
            self._spaces,
            json.dumps(described | {"max_episode_steps": spaces.max_episode_steps}) + "\n",
        )
        outputs.write_text(self._networks, json.dumps({"trunks": networks}) + "\n")


def run_folders(logdirs: str | os.PathLike | Iterable[str | os.PathLike]) -> list[RunFolder]:
    """The runs in one folder or several. The folder of several seeds stands for all their runs."""
    folders = map(RunFolder, [logdirs] if isinstance(logdirs, str | os.PathLike) else logdirs)
    return [run for folder in folders for run in [*map(folder.of_seed, folder.seeds())] or [folder]]
