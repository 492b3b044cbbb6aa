"""Settings from files: the presets that Lockstep ships, and the user's `--config`."""

import fnmatch
import functools
import json
import tomllib
from pathlib import Path
from typing import Any

from ..data.errors import UsageError, unknown
from ..data.text import read_text

MAX_CONFIG_BYTES = 2**20


@functools.cache
def presets() -> dict[str, dict[str, Any]]:
    """Every preset by name. One may list the `envs` that it applies to unasked."""
    files = sorted((Path(__file__).parent / "presets").glob("*.toml"))
    return {
        name: table
        for file in files
        for name, table in tomllib.loads(file.read_text("utf-8")).items()
    }


def preset_settings(name: str) -> dict[str, Any]:
    """The settings of one preset."""
    if name not in presets():
        raise unknown("preset", name, presets())
    return {key: value for key, value in presets()[name].items() if key != "envs"}


def automatic_presets(agent: str, env: str) -> list[str]:
    """The presets that apply to this agent and environment unasked."""
    return [
        name
        for name, table in presets().items()
        if table.get("agent", agent) == agent
        and any(fnmatch.fnmatchcase(env, pattern) for pattern in table.get("envs", ()))
    ]


def read_table(path: Path, max_bytes: int = MAX_CONFIG_BYTES) -> dict[str, Any]:
    """The contents of a JSON or TOML file."""
    text = read_text(path, max_bytes=max_bytes)
    is_json = text.lstrip().startswith("{") or path.suffix.lower() == ".json"
    try:
        table = json.loads(text) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}.") from None
    if not isinstance(table, dict):
        raise UsageError(f"{path} must hold names with their values.")
    return table


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a `--config` file, which may be another run's `config.json`."""
    table = read_table(path)
    if isinstance(table.get("settings"), dict) and "format" in table:
        table = table["settings"]
    settings = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
    if len(settings) < len(table):
        raise UsageError(f"{path} gives one setting twice, in different spellings.")
    return settings
