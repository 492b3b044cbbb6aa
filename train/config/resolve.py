"""Resolving a run's settings from defaults, presets, files and the caller."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from gymnasium import Space

from ...agents.registry import AGENTS
from ...data.errors import UsageError
from ...data.files.paths import user_path
from ...environments.host.lookup import family_name
from ...environments.registry import TASKS
from . import env_kwargs, user_code
from .config import Config
from .declarations import all_declarations, settings_classes, unknown_setting
from .files import automatic_presets, preset_agents, preset_settings, presets, read_config
from .settings import LaunchSettings, RunSettings, SentenceSettings
from .stages import plan_stages

Values = dict[str, Any]
_KNOWN_MODULES = ("", "instance", "ale_py", "minigrid")


def _absolute(value: object, names: Collection[str]) -> object:
    """Where a setting takes `names` too, only what exists is taken for a path."""
    if isinstance(value, list | tuple):
        return [_absolute(item, names) for item in value]
    if not isinstance(value, str | Path) or str(value).lower() in ("", "none", *names):
        return value
    is_name = "\0" in str(value) or (
        names and ("://" in str(value) or not user_path(value).exists())
    )
    return value if is_name else str(user_path(value).resolve())


def _automatic(run: RunSettings, chosen: Collection[str], kind: str) -> list[tuple[str, Values]]:
    """The presets that apply unasked, with their settings."""
    module, _, env = run.env.rpartition(":")
    known_as = family_name(env) if module in _KNOWN_MODULES else run.env
    names = automatic_presets(run.agent, known_as, chosen, kind)
    if kind and not names:
        names = automatic_presets(run.agent, kind, chosen)
    # An object is used as it was made.
    kept_out = ("env_kwargs", "wrapper", "frame_stack") if module == "instance" else ()
    return [
        (name, {key: value for key, value in preset_settings(name).items() if key not in kept_out})
        for name in names
    ]


def _check_names(names: Collection[str], config: Config) -> None:
    for name in set(names) - config.declarations().keys():
        owners = [owner for owner, kind in settings_classes() if name in kind.declarations()]
        if not owners:
            raise unknown_setting(name, all_declarations())
        if not owners[0]:
            raise UsageError(f"{name} cannot be set here. Pass it to train as a flag.")
        raise UsageError(
            f"{name} does not apply to {config.run.agent} on {config.run.env}. "
            f"It is a setting of {', '.join(owners)}."
        )


def _check_agent(run: RunSettings, named: Sequence[str], saved: Mapping[str, Any] | None) -> None:
    for name in named:
        if (owners := preset_agents(name)) and run.agent not in owners:
            raise UsageError(f"The preset {name} is for {', '.join(owners)}, not {run.agent}.")
    if saved and (owner := saved["settings"].get("agent")) != run.agent:
        raise UsageError(f"This folder holds a {owner} run, not {run.agent}. Use another --logdir.")


def _check_is_no_preset(agent: str) -> None:
    if agent not in AGENTS and (owner := presets().get(agent, {}).get("agent")):
        raise UsageError(f"{agent} is a preset. Give --agent={owner} --preset={agent}.")


def _add_automatic(values: Values, run: RunSettings, kind: str) -> list[str]:
    """Fills in what the presets that apply unasked have, and returns their names."""
    if not run.env_kwargs:
        del values["env_kwargs"]
    automatic = _automatic(run, set(values), kind)
    for _, settings in reversed(automatic):
        values.update(settings | values)
        for needed in settings.get("wrapper", ()):
            if run.wrapper and not any(needed in wrapper.lower() for wrapper in run.wrapper):
                raise UsageError(
                    f"wrapper={','.join(run.wrapper)} would take the place of the preset's "
                    f"{needed}. Give --wrapper={needed} before yours, or --preset=none."
                )
    return [name for name, _ in automatic]


def _add_presets_arguments(values: Values, applied: Sequence[str]) -> None:
    """A preset's `env_kwargs` go with its wrapper, so the user's own are added to them."""
    for settings in (preset_settings(name) for name in applied if name in presets()):
        run = RunSettings.pick(values)
        if run.wrapper and set(settings.get("wrapper", ())) <= set(run.wrapper):
            values["env_kwargs"] = settings.get("env_kwargs", {}) | run.env_kwargs


def _chosen(given: Mapping[str, Any], from_file: Values) -> tuple[Values, Values]:
    """What the caller chose, as it is saved, and the code among it as it was given."""
    rules = {name: declared.rules for name, declared in all_declarations().items()}
    code = {name: value for name, value in given.items() if name in rules and rules[name].code}
    chosen = {**from_file, **given} | {name: user_code.label(value) for name, value in code.items()}
    paths = [name for name in chosen if name in rules and rules[name].path]
    return chosen | {name: _absolute(chosen[name], rules[name].built_in) for name in paths}, code


def named_presets(launch: LaunchSettings, from_file: Values | None = None) -> tuple[str, ...]:
    """Those that the caller names, or else the `--config` file."""
    if from_file is None:
        from_file = read_config(user_path(launch.config))[0] if launch.config else {}
    return launch.preset or LaunchSettings(preset=from_file.get("preset", ())).preset


def resolve(
    given: Mapping[str, Any],
    launch: LaunchSettings | None = None,
    saved: Mapping[str, Any] | None = None,
    *,
    kind: str = "",
    action_space: Space | None = None,
) -> Config:
    """Joins defaults < automatic presets or `saved` < named presets < the file < `given`.

    An environment without a preset of its own gets those for its `kind`, such as `pixels/large`.
    Some defaults depend on the `action_space`.
    """
    launch = launch or LaunchSettings()
    from_file, is_a_runs = read_config(user_path(launch.config)) if launch.config else ({}, False)
    named = named_presets(launch, from_file)
    from_file.pop("preset", None)
    if "env_kwargs" in from_file:
        from_file["env_kwargs"] = env_kwargs.restore(from_file["env_kwargs"])
    chosen, code = _chosen(given, from_file)

    applied = [name for name in named if name != "none"]
    values = dict(saved["settings"]) if saved else {}
    values["env_kwargs"] = env_kwargs.restore(values.get("env_kwargs", {}))
    for layer in (*map(preset_settings, applied), chosen):
        values |= layer
    _check_is_no_preset(str(values.get("agent")).lower())
    run = RunSettings.pick(values)
    if not run.env:
        raise UsageError("Name an environment, such as --env=CartPole-v1.")
    _check_agent(run, applied, saved)
    if saved:
        applied = [*saved["presets"], *applied]
    elif "none" not in named:
        applied = [*_add_automatic(values, run, kind), *applied]
    if "env_kwargs" in chosen:
        _add_presets_arguments(values, applied)
    agent, task = AGENTS[run.agent].settings, TASKS.get(run.env)
    if action_space is not None:
        values = agent.defaults_for(action_space) | values
    if agent.patience and "steps" in chosen and "patience" not in chosen:
        values["patience"] = 0  # A length that the user chose is not cut short by a default.

    config = Config(
        RunSettings.pick(values),
        agent.pick(values),
        task.settings.pick(values) if task else None,
        tuple(dict.fromkeys(applied)),
        code,
        frozenset(chosen),
        from_file if is_a_runs else {},
        None if task else SentenceSettings.pick(values),
    )
    _check_names(chosen, config)
    plan_stages(config.run.stages, config.agent)
    return config
