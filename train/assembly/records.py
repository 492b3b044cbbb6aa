"""Holding a launch against the run in its folder, and describing the run there."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any, Self

from ...data.errors import UsageError
from ...data.files.outputs import WriteFailure
from ...environments.environment import Spaces
from ...environments.objects.description import differences
from ...environments.task import Task
from ..config.changes import ELSEWHERE, changes, data_fingerprints, refuse_changes
from ..config.config import Config
from ..config.resolve import resolve
from ..config.settings import LaunchSettings
from ..distributed.team import Team
from ..logs.console import Console, warn
from ..storage.folder import RunFolder
from ..storage.identity import check_spaces, compare_environment
from .networks import Networks
from .tasks import kind_of


def _check_target(config: Config, changed: Mapping[str, tuple[Any, Any]]) -> None:
    """Refuses to take a target that was set for one score as the target of another."""
    target = config.run.target_score
    if "best_by" in changed and target is not None and "target_score" not in config.given:
        raise UsageError(
            f"The run's target_score={target:g} is for another score than {config.run.best_by}. "
            "Give --target_score again, or --target_score=none."
        )


class Records:
    """The chief holds the folder for the length of a `with` block. Other replicas never read it.

    Attributes:
        config: The settings of this launch, over those of the stored run.
        resumed: Whether there is a stored run.
        stored: Its folder, on the chief.
        earlier_settings: Its settings.
        changes: The old and new value of each setting that differs from them.
        has_new_task: Whether its environment or data is not what it was.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        launch: LaunchSettings,
        team: Team,
        folder: RunFolder,
        console: Console,
    ) -> None:
        self._launch, self._folder, self._console = launch, folder, console
        with contextlib.ExitStack() as lock:
            saved = None
            if team.rank == 0:
                # Settings are checked before the folder is made, and read again once it is ours.
                resolve(given, launch, folder.resumable_config())
                lock.callback(folder.lock().release)
                saved = folder.resumable_config()
            self._identity = saved["identity"] if saved else None
            self.stored = folder if saved else None
            saved = team.from_chief(saved)
            self._resolve = functools.partial(resolve, given, launch, saved)
            self.config = self._resolve()
            self.resumed, self.earlier_settings = bool(saved), saved["settings"] if saved else {}
            self.changes = changes(saved, self.config, folder.path) if self.stored else {}
            rules = {name: self.config.declarations()[name].rules for name in self.changes}
            fixed = {name: pair for name, pair in self.changes.items() if rules[name].fixed}
            refuse_changes(fixed, "go on", ELSEWHERE)
            _check_target(self.config, self.changes)
            self.has_new_task = any(rule.path or rule.replaceable for rule in rules.values())
            self._lock = lock.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    @functools.cached_property
    def _data(self) -> dict[str, str]:
        return data_fingerprints(self.config, self._folder.path)

    def config_for(self, task: Task) -> Config:
        """The config, with the presets and defaults that only the task's spaces call for."""
        if self.resumed:
            return self.config
        kind = kind_of(self.config, task.observation_space)
        return self._resolve(kind=kind, action_space=task.action_space)

    def check_task(self, task: Task, spaces: Spaces) -> None:
        """Takes in the task. Refuses another environment, and notes changed code and data."""
        self._task, self._spaces = task, spaces
        if not self._identity:
            return
        name = self.config.run.env_name
        check_spaces(self._folder.read_spaces(), spaces, name)
        text, may_be_harmless = compare_environment(self._identity["environment"], task, name)
        if text and not (may_be_harmless or self._launch.allow_changed_env):
            raise UsageError(f"{text} {ELSEWHERE} To go on all the same, give --allow_changed_env.")
        edited = set(differences(self._identity["data"], self._data)) - self.changes.keys()
        lines = [f"The files of {setting} have changed." for setting in sorted(edited)]
        for line in filter(None, [text, *lines]):
            warn(line)
            self.has_new_task = True

    def check_networks(self, config: Config, networks: Networks) -> None:
        """Takes in the final config and the networks, and refuses others than the stored run's."""
        self.config, self._networks = config, networks
        if self.stored:
            networks.check(config, self.stored)

    def identity(self) -> dict[str, Any]:
        """What tells this launch's environment, networks and data from others."""
        return {
            "environment": self._task.identifying_values(),
            "networks": self._networks.signatures(self.config),
            "data": self._data,
        }

    def _write(self) -> dict[str, str]:
        identity = self.identity()
        self._folder.write(self.config, self._spaces, self._networks.keras_configs(), identity)
        return identity["environment"]

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Describes the run for a block of training. Until then, a stored one stays untouched."""
        description = self._write()
        for name, (old, new) in self.changes.items():
            rescaled = " Schedules are rescaled to the new length." if name == "steps" else ""
            self._console.say(f"Changed {name} from {old} to {new}.{rescaled}")
        try:
            yield
        finally:
            # The values that training has moved are no part of what the environment is.
            if self._task.identifying_values() != description:
                with contextlib.suppress(WriteFailure):
                    self._write()
