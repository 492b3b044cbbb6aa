"""The flags that `tune` has besides those of `train`."""

import dataclasses

from ...data.settings import Settings, setting

USUAL_TRIALS = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class TuneSettings(Settings):
    """They hold for a launch, and are not saved."""

    logdir: str = setting("", "The study's folder. If it holds a study, the search resumes.")
    trials: int | None = setting(
        None,
        f"Search until the study has this many trials. By default {USUAL_TRIALS}, or with "
        "seconds as many as fit.",
        low=1,
        high=100_000,
    )
    seconds: float | None = setting(
        None,
        "The time for the search and the finals together, over all launches.",
        low=1,
        high=10**9,
    )
    space: str | None = setting(None, "A TOML or JSON file that amends the agent's search space.")
    storage: str | None = setting(
        None,
        "The URL of a database through which several machines share the study. By default SQLite, "
        "in LOGDIR/study.db.",
    )
    study: str | None = setting(None, "The study's name in that database. By default AGENT on ENV.")
