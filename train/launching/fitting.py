"""`fit`, which trains whatever its settings ask for: a run, its replicas or several seeds."""

from collections.abc import Sequence
from typing import Any, overload

from ..config.resolve import resolve
from ..config.settings import LaunchSettings
from ..distributed.launcher import fit_replicas
from ..loop.trainer import Trainer
from ..run import Run
from ..storage.folder import RunFolder
from .seeds import train_seeds


@overload
def fit(*, seeds: Sequence[int], **settings: Any) -> list[Run]: ...
@overload
def fit(**settings: Any) -> Run: ...


def fit(**settings: Any) -> Run | list[Run]:
    """Trains a run to its end, or resumes it, and returns it. Takes what `Trainer` takes.

    With `seeds`, it trains a run for each, on all cores, and returns a list of them.
    """
    launch, given = LaunchSettings.split(settings)
    folder = RunFolder(launch.logdir)
    if launch.seeds:
        train_seeds(settings | {"seeds": launch.seeds})
    elif launch.replicas > 1:
        fit_replicas(settings)
    else:
        return Trainer(**settings).train()
    given.pop("hooks", None)
    folders = [folder.of_seed(seed) for seed in launch.seeds] or [folder]
    code = resolve(given, launch, folders[0].read_config()).python_values()
    runs = [Run(each, device=launch.device if launch.seeds else "auto", **code) for each in folders]
    return runs if launch.seeds else runs[0]
