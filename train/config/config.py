"""All the settings of one run, and the user's code that they name."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from ...agents.settings import AgentSettings
from ...data.settings import Declaration, Settings
from . import env_kwargs, user_code
from .settings import RunSettings, SentenceSettings


@dataclasses.dataclass(frozen=True)
class Config:
    """A run's settings.

    Attributes:
        presets: The names of the presets that went into it.
        code: What the caller gave, in this process, for the settings that may hold code.
        given: The settings that the caller chose in this process, as flags or in `--config`.
        inherited: The values in `--config`, if that is another run's.
        sentences: None for a task, which reads its own.
    """

    run: RunSettings
    agent: AgentSettings
    task: Settings | None
    presets: tuple[str, ...] = ()
    code: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    given: frozenset[str] = frozenset()
    inherited: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    sentences: SentenceSettings | None = None

    def _parts(self) -> list[Settings]:
        return [part for part in (self.run, self.agent, self.task, self.sentences) if part]

    def declarations(self) -> dict[str, Declaration]:
        """The declarations of this run's settings."""
        return dict(pair for part in self._parts() for pair in part.declarations().items())

    def values(self) -> dict[str, Any]:
        """Every setting, as it is saved."""
        values = {
            name: getattr(part, name) for part in self._parts() for name in part.declarations()
        }
        values["env_kwargs"] = env_kwargs.store(self.run.env_kwargs)
        values["stages"] = [env_kwargs.store(stage) for stage in self.run.stages]
        return json.loads(json.dumps(values))

    def require(self, *names: str) -> None:
        """Refuses, all at once, those of these settings that only a file names code for."""
        values, missing = self.values(), []
        for name in (name for name in names if name in values and name not in self.code):
            items = values[name] if isinstance(values[name], list) else [values[name]]
            if any(isinstance(item, str) and user_code.names_code(item) for item in items):
                missing += [(name, item) for item in items]
        lost = [
            key
            for key, value in self.run.env_kwargs.items()
            if isinstance(value, env_kwargs.Missing) and "env_kwargs" in names
        ]
        if missing or lost:
            raise user_code.refuse(missing, lost)

    def require_environment(self, *names: str) -> None:
        """`require`, for the settings that make the environment and for these."""
        self.require("env", "wrapper", "env_kwargs", *names)

    def python_values(self) -> dict[str, Any]:
        """What the caller gave that a run cannot store, for opening the run in this process."""
        given = "env_kwargs" in self.given
        return {**self.code, **({"env_kwargs": self.run.env_kwargs} if given else {})}

    def load(self, name: str) -> Any:
        """The value of a setting that may hold code, with that code loaded."""
        self.require(name)
        saved = self.values()[name]
        value = self.code.get(name, saved)
        if not isinstance(saved, list):
            return user_code.load(name, value)
        return [
            user_code.load(name, item)
            for item in (value if isinstance(value, list | tuple) else [value])
        ]
