"""The table of tasks. Adding one takes a sub-package, a settings dataclass and a line here."""

from typing import NamedTuple

import gymnasium

from ..data.settings import Settings
from .basketball.settings import DefenseSettings, GameSettings
from .localization.settings import ExpressionSettings, TextSettings
from .permutations.settings import OwnPermutationSettings, PermutationSettings


class Entry(NamedTuple):
    """A task.

    Attributes:
        task: `module:callable` that makes the `Task` from a `TaskContext`.
        env: `module:callable` that makes the plain gymnasium environment.
        settings: The dataclass of the task's own flags.
        is_light: Whether its observations are small and it has no large network of its own.
    """

    task: str
    env: str
    settings: type[Settings]
    is_light: bool = False


TASKS: dict[str, Entry] = {}
TASKS |= {
    f"lockstep/{name}-v0": Entry(
        f"{__package__}.permutations.task:PermutationTask",
        f"{__package__}.permutations.environment:{env}",
        settings,
        is_light=True,
    )
    for name, env, settings in [
        ("Sort", "sort_env", PermutationSettings),
        ("Matching", "matching_env", PermutationSettings),
        ("Tsp", "tsp_env", PermutationSettings),
        ("Permutation", "own_env", OwnPermutationSettings),
    ]
}
TASKS |= {
    f"lockstep/{name}-v0": Entry(
        f"{__package__}.localization.task:Localization",
        f"{__package__}.localization.env:{env}",
        settings,
    )
    for name, env, settings in [
        ("ReferringExpression", "ExpressionEnv", ExpressionSettings),
        ("TextLocalization", "TextEnv", TextSettings),
    ]
}
TASKS |= {
    f"lockstep/{name}-v0": Entry(
        f"{__package__}.basketball.task:{kind}Task",
        f"{__package__}.basketball.env:{kind}Env",
        settings,
        is_light=True,
    )
    for name, kind, settings in [
        ("BasketballDefense", "Defense", DefenseSettings),
        ("Basketball", "Game", GameSettings),
    ]
}


def register_tasks() -> None:
    """Makes the tasks known to `gymnasium.make`."""
    for name, entry in TASKS.items():
        gymnasium.register(name, entry.env)
