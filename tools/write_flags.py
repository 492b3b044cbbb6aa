"""Writes docs/flags.md from the settings' declarations."""

import importlib
from pathlib import Path

from lockstep.agents import AGENTS
from lockstep.data import Multiples, Range
from lockstep.data.settings import show_default
from lockstep.train.binary import flag_help
from lockstep.train.cli import COMMANDS
from lockstep.train.config.declarations import settings_classes
from lockstep.train.config.files import preset_settings, presets

INTRODUCTION = """# Flags

These are the flags of every command, and the presets. The flags of `train` are also the keyword
arguments of `fit`. Turn a boolean flag off with `--noNAME`.

A *fixed* setting cannot change when a run resumes. A *live* one can be
[edited during training](runs.md#editing-a-run-as-it-trains). A rollout is `num_envs` x
`unroll_length` steps, and GAIL's flags call the discriminator `critic`. Three of
[PPO's defaults](agents.md) depend on the actions, as do SAC's.

`python tools/write_flags.py` generates this page from the settings' declarations.
"""


def code(value):
    return f"`{text}`" if (text := show_default(value)) else ""


def defaults(flag):
    """The default of a flag of `train`, for each agent or task where they differ."""
    owners = {}
    for owner, kind in settings_classes():
        declared = kind.declarations().get(flag.name)
        if declared and declared.rules.help == flag.rules.help:
            owners.setdefault(code(declared.default), []).append(owner)
    if len(owners) == 1:
        return next(iter(owners))
    return "; ".join(f"{value or 'none'} ({', '.join(names)})" for value, names in owners.items())


def tried(values):
    if isinstance(values, Range):
        return f"{values.low:g} to {values.high:g}" + f" ({values.scale})" * (
            values.scale != "linear"
        )
    if isinstance(values, Multiples):
        return f"the run's own times {' or '.join(map(str, values.factors))}"
    return " or ".join(map(show_default, values))


def reference():
    lines, shown = [INTRODUCTION], []
    for name, summary in COMMANDS.items():
        lines += [f"## {name}", "", summary, ""]
        for heading, section in importlib.import_module(
            f"lockstep.train.{name}"
        ).COMMAND.sections.items():
            if heading != "Flags" and name != "train":
                shown = shown or list(section)
                continue
            lines += [f"### {heading}", ""] * (name == "train") + [
                "| Flag | Default | Meaning |",
                "|---|---|---|",
            ]
            for flag, declared in section.items():
                marks = " *Fixed.*" * declared.rules.fixed + " *Live.*" * declared.rules.live
                default = defaults(declared) if name == "train" else code(declared.default)
                meaning = flag_help(declared).replace("|", "&#124;").replace("[", "\\[")
                lines.append(f"| `--{flag}` | {default} | {meaning}{marks} |")
            lines.append("")
    flags = ", ".join(f"`--{flag}`" for flag in shown)
    lines += [
        "## Overriding a run's saved settings",
        "",
        f"The commands that load a policy also take {flags}.",
        "",
    ]
    lines += [
        "## Search spaces",
        "",
        "| Agent | What [`tune`](tuning.md#tuning) searches |",
        "|---|---|",
    ]
    for name, entry in AGENTS.items():
        search = entry.settings.search.items()
        lines.append(
            f"| `{name}` | {'; '.join(f'`{key}` {tried(value)}' for key, value in search)} |"
        )
    lines += [
        "",
        "## Presets",
        "",
        "| Preset | Applies automatically to | Settings |",
        "|---|---|---|",
    ]
    for name, table in presets().items():
        settings = " ".join(
            f"{key}={show_default(value)}" for key, value in preset_settings(name).items()
        )
        unless = "".join(f", unless `--{flag}` is given" for flag in table.get("unless", ()))
        agents = f" with {code(table['agents'])}" if "agents" in table else ""
        seen = f", if it observes `{table['observations']}`" if "observations" in table else ""
        envs = code(table.get("envs"))
        lines.append(f"| `{name}` | {envs}{agents}{seen}{unless} | `{settings}` |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "flags.md").write_text(reference())
