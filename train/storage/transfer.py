"""`--init_from`: starting from the weights of other runs."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ...data.errors import UsageError
from ...networks.keras_models.naming import Variables
from .checkpoints import Checkpoints
from .folder import RunFolder
from .patterns import matching, summarize
from .tensors import assign_all

_OPTION = re.compile(r",(include|exclude|rename|checkpoint)=")


def _renamed(names: Collection[str], rules: Sequence[str]) -> dict[str, str]:
    """The saved name for each new one."""
    new = {name: name for name in names}
    for rule in rules:
        pattern, separator, replacement = rule.rpartition(":")
        if not separator:
            raise UsageError(f"rename={rule!r} must have the form PATTERN:NEW.")
        matching(new.values(), [pattern], "rename")
        try:
            new = {
                saved: re.sub(pattern, replacement, name, count=1) for saved, name in new.items()
            }
        except (re.error, IndexError) as error:
            raise UsageError(f"rename={rule!r} has a bad replacement: {error}.") from None
    # Where a renamed variable meets one that already had the name, the renamed one wins.
    return {name: saved for saved, name in sorted(new.items(), key=lambda pair: pair[0] != pair[1])}


def initialize(
    variables: Variables, sources: Sequence[str], exclude: Sequence[str], say: Callable[[str], None]
) -> None:
    """Loads what `--init_from` names, later sources over earlier ones, and says what was loaded."""
    if exclude and not sources:
        raise UsageError("init_exclude needs init_from.")
    wanted = variables.keys() - matching(variables, exclude, "init_exclude")
    loaded: set[str] = set()
    for source in sources:
        path, *rest = _OPTION.split(source)
        options: dict[str, list[str]] = {
            "include": [],
            "exclude": [],
            "rename": [],
            "checkpoint": ["best"],
        }
        for key, value in zip(rest[::2], rest[1::2], strict=True):
            options[key].append(value)
        checkpoint = Checkpoints(RunFolder(Path(path)).checkpoints).candidates(
            options["checkpoint"][-1]
        )[0]
        saved = checkpoint.shapes()
        chosen = matching(saved, options["include"] or [""], "include") - matching(
            saved, options["exclude"], "exclude"
        )
        origins = _renamed(chosen, options["rename"])
        names = [name for name in variables if name in wanted and name in origins]
        if not names:
            raise UsageError(
                f"init_from={source!r} gives nothing that this agent has. "
                f"It offers: {summarize(sorted(origins))}. The agent has: {summarize(variables)}."
            )
        values = checkpoint.read(origins[name] for name in names)
        advice = "Leave them fresh with --init_exclude=PATTERN."
        assign_all(
            variables, {name: values[origins[name]] for name in names}, checkpoint.path, advice
        )
        say(f"Loaded from {checkpoint.path}: {summarize(names)}.")
        loaded.update(names)
    if sources:
        say(f"Fresh: {summarize(name for name in variables if name not in loaded)}.")
