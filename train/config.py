"""All the settings of a run, resolved from defaults, presets, files and the caller."""

import dataclasses
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..agents.registry import AGENTS
from ..agents.settings import AgentSettings
from ..data.errors import UsageError, unknown
from ..data.paths import user_path
from ..data.settings import Declaration, Settings
from ..environments.registry import TASKS
from . import user_code
from .config_files import automatic_presets, preset_settings, read_config
from .settings import LaunchSettings, RunSettings
from .stages import plan_stages


def settings_classes() -> Iterator[tuple[str, type[Settings]]]:
    """Every settings dataclass that `train` takes, with the agent or task that it is for."""
    yield "", RunSettings
    yield "", LaunchSettings
    for name, entry in (*AGENTS.items(), *TASKS.items()):
        yield name, entry.settings


def all_declarations() -> dict[str, Declaration]:
    """One declaration for each name that any run takes."""
    return {
        name: own for _, kind in settings_classes() for name, own in kind.declarations().items()
    }


def replaceable_settings() -> dict[str, Declaration]:
    """The settings that commands which open a run take too: code, files and the environment's."""
    return {
        name: own
        for name, own in all_declarations().items()
        if own.rules.code or own.rules.path or own.rules.replaceable
    }


@dataclasses.dataclass(frozen=True)
class Config:
    """A run's settings.

    Attributes:
        presets: The names of the presets that went into it.
        code: What the caller gave, in this process, for the settings that may hold code.
        given: The settings that the caller chose in this process, as flags or in `--config`.
    """

    run: RunSettings
    agent: AgentSettings
    task: Settings | None
    presets: tuple[str, ...] = ()
    code: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    given: frozenset[str] = frozenset()

    def _parts(self) -> list[Settings]:
        return [part for part in (self.run, self.agent, self.task) if part]

    def declarations(self) -> dict[str, Declaration]:
        """The declarations of this run's settings."""
        return {name: own for part in self._parts() for name, own in part.declarations().items()}

    def values(self) -> dict[str, Any]:
        """Every setting, as it is saved."""
        values = {
            name: getattr(part, name) for part in self._parts() for name in part.declarations()
        }
        return json.loads(json.dumps(values))

    def load(self, name: str) -> Any:
        """The value of a setting that may hold code, with that code loaded."""
        saved = self.values()[name]
        if name not in self.code:
            for item in saved if isinstance(saved, list) else [saved]:
                if isinstance(item, str) and user_code.names_code(item):
                    raise user_code.refuse(name, item, "The run's config")
        value = self.code.get(name, saved)
        if not isinstance(saved, list):
            return user_code.load(name, value)
        return [
            user_code.load(name, item)
            for item in (value if isinstance(value, list | tuple) else [value])
        ]


def _absolute(value: Any, names: Collection[str]) -> Any:
    """Where a setting takes `names` too, only what exists is taken for a path."""
    if isinstance(value, list | tuple):
        return [_absolute(item, names) for item in value]
    if not isinstance(value, str | Path) or str(value).lower() in ("", "none", *names):
        return value
    is_name = "\0" in str(value) or (names and not user_path(value).exists())
    return value if is_name else str(user_path(value).resolve())


def _check_names(
    names: Mapping[str, Any], own: Mapping[str, Declaration], agent: str, env: str
) -> None:
    for name in names.keys() - own.keys():
        owners = [owner for owner, kind in settings_classes() if name in kind.declarations()]
        if not owners:
            raise unknown("setting", name, all_declarations())
        if not owners[0]:
            raise UsageError(f"{name} cannot be set here. Pass it to train as a flag.")
        raise UsageError(
            f"{name} does not apply to {agent} on {env}. It is a setting of {', '.join(owners)}."
        )


def resolve(
    given: Mapping[str, Any],
    launch: LaunchSettings | None = None,
    saved: Mapping[str, Any] | None = None,
) -> Config:
    """Joins defaults < automatic presets or `saved` < named presets < the file < `given`."""
    launch, declarations = launch or LaunchSettings(), all_declarations()
    code = {
        name: value
        for name, value in given.items()
        if name in declarations and declarations[name].rules.code
    }
    from_file = read_config(Path(launch.config)) if launch.config else {}
    named = launch.preset or LaunchSettings(preset=from_file.get("preset", ())).preset
    from_file.pop("preset", None)
    chosen = (
        from_file | dict(given) | {name: user_code.label(value) for name, value in code.items()}
    )
    chosen |= {
        name: _absolute(chosen[name], own.rules.built_in)
        for name, own in declarations.items()
        if name in chosen and own.rules.path
    }
    applied = [name for name in named if name != "none"]
    earlier = {name: own.rules.earlier for name, own in declarations.items()}
    earlier = {name: value for name, value in earlier.items() if value is not None}
    values = earlier | saved["settings"] if saved else {}
    for name in applied:
        values |= preset_settings(name)
    values |= {name: 0 for name, own in declarations.items() if own.rules.zero_with in chosen}
    values |= chosen
    run = RunSettings.pick(values)
    if not run.env:
        raise UsageError("Name an environment, such as --env=CartPole-v1.")
    for name in applied:
        if (owner := preset_settings(name).get("agent", run.agent)) != run.agent:
            raise UsageError(f"The preset {name} is for {owner}, not {run.agent}.")
    if saved:
        if (owner := saved["settings"].get("agent")) != run.agent:
            raise UsageError(
                f"This folder holds a {owner} run, not {run.agent}. Use another --logdir."
            )
        applied = [*saved["presets"], *applied]
    elif "none" not in named:
        unasked = automatic_presets(run.agent, run.env.removeprefix("instance:"))
        applied = unasked + applied
        for name in reversed(unasked):
            values = preset_settings(name) | values
    task = TASKS.get(run.env)
    config = Config(
        RunSettings.pick(values),
        AGENTS[run.agent].settings.pick(values),
        task.settings.pick(values) if task else None,
        tuple(dict.fromkeys(applied)),
        code,
        frozenset(chosen),
    )
    _check_names(chosen, config.declarations(), run.agent, run.env)
    plan_stages(config.run.stages, config.agent)
    return config


def changes(saved: Mapping[str, Any], config: Config) -> dict[str, tuple[Any, Any]]:
    """The old and new value of each setting that a resumed run changes. Fixed ones are refused."""
    changed = {
        name: (saved[name], value)
        for name, value in config.values().items()
        if saved.get(name, value) != value
    }
    refused = [
        f"{name}={new} (it has {old})"
        for name, (old, new) in changed.items()
        if config.declarations()[name].rules.fixed
    ]
    if refused:
        raise UsageError(
            f"The run in this folder cannot go on with {', '.join(refused)}. "
            "Use another --logdir, with --init_from to start from its weights."
        )
    return changed
