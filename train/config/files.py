"""Settings from files: the presets that Lockstep ships, `--config` and `--flagfile`."""

import collections
import fnmatch
import functools
import json
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from ...data.errors import UsageError, unknown
from ...data.files.paths import user_path
from ...data.files.text import read_text
from .upgrade import upgrade_meanings

MAX_CONFIG_BYTES = 2**20
MAX_DEPTH = 100
MAX_FLAG_FILES = 100
# tomllib's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"(?:^|[{{,])[ \t[]*+(?:[\w \t\"'-]++\.){{{MAX_DEPTH}}}", re.MULTILINE)
_CONDITIONS = ("envs", "agents", "unless", "observations")
_FLAG_LINE = re.compile(r"(--?[\w-]+)(?:\s*=|\s)\s*(.*)")


@functools.cache
def presets() -> dict[str, dict[str, Any]]:
    """Every preset by name.

    One that lists `envs` applies to those unasked: for its `agents` or `agent`, or else for all,
    `unless` one of those settings is chosen, and only for the kind of `observations` that it may
    name. Later presets override earlier ones.
    """
    files = sorted((Path(__file__).parents[1] / "presets").glob("*.toml"))
    return {
        name: table
        for file in files
        for name, table in tomllib.loads(file.read_text("utf-8")).items()
    }


def preset_settings(name: str) -> dict[str, Any]:
    """The settings of one preset."""
    if name not in presets():
        raise unknown("preset", name, presets())
    return {key: value for key, value in presets()[name].items() if key not in _CONDITIONS}


def preset_agents(name: str) -> list[str]:
    """The agents that a preset is for. Empty if it is for any."""
    table = presets()[name]
    return table.get("agents", [table["agent"]] if "agent" in table else [])


def automatic_presets(
    agent: str, env: str, chosen: Collection[str] = (), kind: str = ""
) -> list[str]:
    """The presets that apply unasked to this agent and environment, beside `chosen` settings."""
    return [
        name
        for name, table in presets().items()
        if agent in (preset_agents(name) or [agent])
        and any(fnmatch.fnmatchcase(env, pattern) for pattern in table.get("envs", ()))
        and not any(name in chosen for name in table.get("unless", ()))
        and table.get("observations", kind) == kind
    ]


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        ((name, _),) = collections.Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"it gives {name!r:.80} twice")
    return table


def _is_too_deep(table: dict[str, Any]) -> bool:
    level = [table]
    for _ in range(MAX_DEPTH):
        parts = (part.values() if isinstance(part, dict) else part for part in level)
        level = [value for part in parts for value in part if isinstance(value, dict | list)]
    return bool(level)


def read_table(path: Path, max_bytes: int = MAX_CONFIG_BYTES) -> dict[str, Any]:
    """The contents of a JSON or TOML file."""
    text = read_text(path, max_bytes=max_bytes)
    is_json = text.lstrip().startswith("{") or path.suffix.lower() == ".json"
    too_deep = UsageError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.")
    if not is_json and _DEEP_KEY.search(text):
        raise too_deep
    try:
        table = json.loads(text, object_pairs_hook=_unrepeated) if is_json else tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}.") from None
    if not isinstance(table, dict):
        raise UsageError(f"{path} must hold names with their values.")
    if _is_too_deep(table):
        raise too_deep
    return table


def is_number(value: object) -> bool:
    """Whether a value from a file is a number that can be computed with and drawn."""
    return isinstance(value, int | float) and abs(value) < 1e100


def is_names(value: object) -> bool:
    """Whether a value from a file is a list of strings."""
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def read_config(path: Path) -> tuple[dict[str, Any], bool]:
    """The settings in a `--config` file, and whether it is another run's `config.json`."""
    table = read_table(path)
    if is_a_runs := isinstance(table.get("settings"), dict) and "format" in table:
        upgrade_meanings(table)
        table = table["settings"]
    settings = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
    if len(settings) < len(table):
        raise UsageError(f"{path} gives one setting twice, in different spellings.")
    return settings, is_a_runs


def _flag_lines(path: Path) -> list[str]:
    """Lines pasted from a command have quotes and backslashes, which no shell takes off here."""
    arguments = []
    for number, line in enumerate(read_text(path, max_bytes=MAX_CONFIG_BYTES).split("\n"), 1):
        line = line.strip().removesuffix(" \\").strip()
        if flag := _FLAG_LINE.fullmatch(line):
            if re.match(r"[^'\"]*\s--\w+=", line):
                raise UsageError(f"{path}, line {number} has several flags. Put one on each line.")
            quoted = re.fullmatch(r"'[^']*'|\"[^\"]*\"", flag[2])
            arguments.append(f"{flag[1]}={quoted[0][1:-1] if quoted else flag[2]}")
        elif line and not line.startswith(("#", "//")):
            arguments.append(line)
    return arguments


def expand_flag_files(arguments: Iterable[str]) -> list[str]:
    """The arguments, with each `--flagfile` replaced by its lines.

    absl would do this too, but it reads a file of any size, and only in the locale's encoding.
    """
    waiting, expanded, count = collections.deque(arguments), [], 0
    while waiting:
        argument = waiting.popleft()
        flag, has_value, name = argument.partition("=")
        if flag not in ("--flagfile", "-flagfile") or not (has_value or waiting):
            expanded.append(argument)
        elif name := name if has_value else waiting.popleft():
            if (count := count + 1) > MAX_FLAG_FILES:
                raise UsageError(
                    f"{name} is past the limit of {MAX_FLAG_FILES} flag files. Does it name itself?"
                )
            waiting.extendleft(reversed(_flag_lines(user_path(name))))
    return expanded
