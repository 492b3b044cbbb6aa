"""The `lockstep` command, which hands over to one of the binaries."""

import importlib
import importlib.metadata
import sys

from ..data.errors import unknown

COMMANDS = {
    "train": "Train an agent, or resume a run.",
    "tune": "Search for an agent's best settings, or resume that search.",
    "evaluate": "Score one run or several.",
    "export": "Write a run's policy as a SavedModel, TFLite or ONNX.",
    "predict": "Run a task's policy on your own files.",
    "visualize": "Record a video of a policy.",
    "sweep": "Chart the return against latency.",
    "report": "Draw learning curves, and sum up several seeds.",
    "record": "Write a policy's episodes as a Minari dataset.",
    "inspect": "List a checkpoint's variables, and try a pattern.",
}


def usage() -> str:
    """The list of commands."""
    lines = [f"  {name:<10} {summary}" for name, summary in COMMANDS.items()]
    return "\n".join(
        [
            "Usage: lockstep COMMAND [--flag=value ...]",
            "",
            *lines,
            "",
            "lockstep COMMAND --help lists a command's flags.",
        ]
    )


def main() -> None:
    """Runs the `lockstep` command on `sys.argv`, with any agents and tasks that you added."""
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "--version":
        return print(importlib.metadata.version("lockstep-rl"))
    if name in ("help", "--help", "-h"):
        if not arguments:
            return print(usage())
        name, arguments = arguments[0], ["--help"]
    if name not in COMMANDS:
        sys.exit(f"Error: {unknown('command', name, COMMANDS)}")
    importlib.import_module(f".{name}", __package__).COMMAND.run(arguments)
