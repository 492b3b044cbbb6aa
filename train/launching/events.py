"""What one run of a series tells whoever started it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from ...data.errors import UsageError


class Ready(NamedTuple):
    """The run is set up, and has written nothing yet.

    Attributes:
        settings: All of them, as they will be saved.
        identity: What tells its environment, networks and data from others of the same names.
        idle: The settings that have no effect in it.
        episode_steps: The step limit, where evaluations take time and may play any number.
        score, sign: The result of evaluation that ranks it, and -1 if lower is better. The name is
            empty where none does.
        at_once: How many runs like it this machine should train at once.
    """

    settings: dict[str, Any]
    presets: tuple[str, ...]
    identity: dict[str, Any]
    idle: frozenset[str]
    step: int
    episode_steps: int | None
    score: str
    sign: int
    at_once: int


class Progress(NamedTuple):
    """It has got this far. After an evaluation, `rank` is the score, with higher being better.

    The `step` of an evaluation is that for which it was due, and so the same in every run.
    """

    step: int
    rank: float | None = None


class Outcome(NamedTuple):
    """Where it ended, and the `scores` of its best checkpoint. Empty if its `Watch` stopped it."""

    step: int
    scores: dict[str, float]


class RunFailure(UsageError):
    """A run could not go on, as when it diverges. Others of its series may."""


class SetupFailure(RunFailure):
    """A run could not begin."""


type Watch = Callable[[Ready | Progress], object]
"""Takes each event, and returns something true to stop the run."""


class Runner(Protocol):
    """Trains the runs of a series, one after another."""

    def train(self, changes: Mapping[str, Any], watch: Watch, *, thorough: bool = False) -> Outcome:
        """Trains a run with the series' settings and these changes, or resumes it.

        Its final scores come from one evaluation, or if it is `thorough` from several.
        """
        ...
