"""What the binaries share: absl flags from settings, help, and errors without tracebacks."""

import contextlib
import dataclasses
import json
import os
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from absl import app, flags

from ..data.errors import UsageError
from ..data.settings import Declaration, Settings, setting, show_default
from .cli import COMMANDS
from .config.declarations import replaceable_settings, unknown_setting
from .config.files import expand_flag_files
from .config.settings import LaunchSettings
from .logs.console import printable
from .process import startup
from .storage.folder import RunFolder, run_folders

Sections = Mapping[str, Mapping[str, Declaration]]
Results = Iterable[tuple[object, str]]
"""What a command finds: each result as fit for JSON, and as text."""


def flag_help(declaration: Declaration) -> str:
    """A setting's help, with its choices."""
    rules = declaration.rules
    choices = f" One of: {', '.join(rules.choices)}." if rules.choices else ""
    needs = f" It needs {rules.needs.words}." if rules.needs else ""
    return rules.help + choices + needs + (" Repeatable." if rules.repeated else "")


@dataclasses.dataclass(frozen=True)
class Command:
    """An absl binary.

    Attributes:
        name: Its key in `cli.COMMANDS`.
        sections: Its flags, under the headings of its help.
        main: Takes the values of the flags that were given.
        also: Another command whose flags it takes too, and those.
    """

    name: str
    sections: Sections
    main: Callable[[dict[str, Any]], None]
    also: tuple[str, Mapping[str, Declaration]] = ("", {})

    def _help(self) -> str:
        lines = [
            f"Usage: lockstep {self.name} [--flag=value ...] [--flagfile=FILE]",
            "",
            COMMANDS[self.name],
        ]
        for heading, declarations in self.sections.items():
            lines += ["", f"{heading}:"]
            for name, declaration in declarations.items():
                default = show_default(declaration.default)
                lines.append(f"  --{name}" + (f"={default}" if default else ""))
                lines.append(
                    textwrap.fill(
                        flag_help(declaration),
                        100,
                        initial_indent=" " * 6,
                        subsequent_indent=" " * 6,
                    )
                )
        if self.also[0]:
            lines += ["", f"It also takes the flags of lockstep {self.also[0]}."]
        return "\n".join(lines)

    def _parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        declarations = {
            name: declared
            for section in (self.also[1], *self.sections.values())
            for name, declared in section.items()
        }
        values = flags.FlagValues()
        for name, declaration in declarations.items():
            define = (
                flags.DEFINE_multi_string if declaration.rules.repeated else flags.DEFINE_string
            )
            (flags.DEFINE_boolean if declaration.type is bool else define)(
                name, None, "", flag_values=values
            )
        try:
            _, *rest = values([self.name, *expand_flag_files(arguments)])
        except flags.UnrecognizedFlagError as error:
            raise unknown_setting(error.flagname, declarations, "--") from None
        except (flags.Error, UnicodeError) as error:
            raise UsageError(str(error)) from None
        given = {name: values[name].value for name in declarations if values[name].present}
        if rest and declarations["logdir"].rules.repeated:
            # A shell expands `--logdir runs/*` into one flag and further arguments.
            given["logdir"] = [*(given.get("logdir") or []), *rest]
        elif rest:
            raise UsageError(f"Unexpected argument {rest[0]!r}. Flags have the form --name=value.")
        return given

    def _run(self, arguments: Sequence[str]) -> None:
        given: dict[str, Any] = {}
        try:
            given = self._parse(arguments)
            self.main(given)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except (UsageError, OSError) as error:
            if given.get("debug"):
                raise
            sys.exit(f"Error: {error}")
        except (KeyboardInterrupt, SystemExit) as stop:
            # Emulators that its frames held until the exit would report themselves as leaked.
            traceback.clear_frames(stop.__traceback__)
            sys.exit(stop.code if isinstance(stop, SystemExit) else 130)

    def run(self, arguments: Sequence[str] | None = None) -> None:
        """Runs the binary, by default with the process's arguments."""
        arguments = sys.argv[1:] if arguments is None else arguments
        if {"--help", "-h", "--helpfull", "--helpshort"} & set(arguments):
            return print(self._help())
        app.run(lambda _: self._run(arguments), [self.name], flags_parser=_parse_absl_flags)


def _parse_absl_flags(argv: list[str]) -> list[str]:
    return flags.FLAGS([*argv, "--verbosity=-2"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions(Settings):
    """The flags of every command that opens a run."""

    logdir: tuple[str, ...] = setting((), "The run's folder.", repeated=True)
    checkpoint: str = setting("best", "The checkpoint to read: best, last or a step number.")
    json: bool = setting(False, "Print only JSON.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.logdir:
            raise UsageError("Name the run's folder with --logdir.")

    def show(self, results: Results) -> None:
        """Prints each result as JSON or as text. With JSON, the user's code prints to stderr."""
        stdout = sys.stdout
        with contextlib.redirect_stdout(sys.stderr if self.json else stdout):
            for result, text in results:
                print(json.dumps(result) if self.json else printable(text), file=stdout, flush=True)


def reader(
    name: str,
    options: type[ReadOptions],
    main: Callable[..., Results],
    *,
    several: bool = False,
    opens: bool = True,
) -> Command:
    """A command that shows `main(options, run)`, or with `several` passes a list of runs.

    Unless it `opens` the run, it passes the folder, and loads no TensorFlow.
    """
    its_flags = options.declarations()
    replaceable = {
        key: value for key, value in replaceable_settings().items() if key not in its_flags
    }
    replaceable["device"] = LaunchSettings.declarations()["device"]

    def open_and_run(given: dict[str, Any]) -> None:
        chosen = options.pick(given)
        if len(chosen.logdir) > 1 and not several:
            raise UsageError(f"{name} takes one run, not {len(chosen.logdir)}.")
        folders = run_folders(chosen.logdir) if several else list(map(RunFolder, chosen.logdir))
        for folder in folders:
            folder.read_config()
        if not opens:
            return chosen.show(main(chosen, folders[0]))
        startup.take_process()
        from .run import Run

        settings = {key: value for key, value in given.items() if key in replaceable}
        runs = [Run(folder, chosen.checkpoint, **settings) for folder in folders]
        chosen.show(main(chosen, runs if several else runs[0]))

    return Command(
        name, {"Flags": its_flags, "In place of the run's own settings": replaceable}, open_and_run
    )
