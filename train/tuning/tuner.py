"""`tune_settings`, which can be imported without the extra that it needs."""

import importlib.util
from typing import Any

from ...data.errors import UsageError
from .budget import Budget
from .results import Tuning
from .settings import TuneSettings


def tune_settings(**settings: Any) -> Tuning:
    """Searches for an agent's best settings on an environment, or resumes that search.

    Args:
        **settings: Any flag of `lockstep tune`. What `fit` takes holds for every trial, and is
            not searched.
    """
    tune = TuneSettings.pick(settings)
    budget = Budget(tune.seconds)
    if not all(map(importlib.util.find_spec, ("optuna", "tomli_w"))):
        raise UsageError(
            'tune needs the tune extra. In Lockstep\'s folder, run: pip install ".[tune]"'
        )
    from .session import run_study

    others = {name: value for name, value in settings.items() if name not in tune.declarations()}
    return run_study(tune, others, budget)
