"""The study in its database: its trials, and what this folder has done for it."""

import contextlib
import functools
import random
import secrets
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from ...data.errors import UsageError
from ...data.files import outputs
from ...data.files.outputs import check_inside, write_text
from ...data.files.text import read_text
from ...data.seeds import derive_seed
from ..storage.folder import RunFolder
from ..storage.identity import is_same
from .settings import TuneSettings
from .space import Space

FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_UNPRUNED_TRIALS, _UNPRUNED_SHARE = 3, 0.2
_BUSY_SECONDS = 60
_OWNER, _SPACE = ".study_member", "the space of "
_MAY_DIFFER = ("seed", "num_workers", "env_timeout")
"""Between the launches of one study."""


def make_pruner(steps: int) -> optuna.pruners.BasePruner:
    """Stops a trial whose best score is below the median of the whole trials' at that point."""
    return optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, int(_UNPRUNED_SHARE * steps))


def has_runs(folder: RunFolder) -> bool:
    """Whether the names under which a study keeps its runs are taken."""
    return any((folder.path / name).exists() for name in ("trials", "finals"))


def _address(storage: str) -> sqlalchemy.URL:
    try:
        return sqlalchemy.make_url(storage)
    except ArgumentError, ValueError:
        raise UsageError("storage must be a URL, such as postgresql://USER@HOST/NAME.") from None


def _connect(folder: RunFolder, url: str | None) -> optuna.storages.RDBStorage:
    if url:
        return optuna.storages.RDBStorage(url, {"pool_pre_ping": True})
    # Not every path can be written as a URL.
    file = check_inside(folder.path, folder.study)
    connect = functools.partial(sqlite3.connect, file, _BUSY_SECONDS, check_same_thread=False)
    return optuna.storages.RDBStorage(f"sqlite:///{file.name}", {"creator": connect})


@contextlib.contextmanager
def open_study(folder: RunFolder, tune: TuneSettings, usual_name: str) -> Iterator[Study]:
    """For a block, in which a failure of the database is one message, without its password."""
    shown = _address(tune.storage).set(query={}) if tune.storage else folder.study
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        try:
            storage = _connect(folder, tune.storage)
        except ImportError as error:
            raise UsageError(f"{shown} needs its driver: {error.__cause__}.") from None
        try:
            names = [] if tune.storage else optuna.get_all_study_names(storage)
            name = tune.study or next(iter(names), usual_name)
            yield Study(storage, name, folder, is_shared=bool(tune.storage))
        finally:
            storage.engine.dispose()
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error.__cause__ or error, "orig", None) or error.__cause__ or error
        reason = str(cause).strip().partition("\n")[0]
        raise UsageError(f"Could not use the study in {shown}: {reason:.200}") from None
    finally:
        optuna.logging.set_verbosity(verbosity)


class Study:
    """Safe to use from several threads. Higher values are better.

    Attributes:
        optuna: Optuna's own object.
    """

    def __init__(
        self, storage: optuna.storages.BaseStorage, name: str, folder: RunFolder, *, is_shared: bool
    ) -> None:
        self.optuna = optuna.create_study(
            storage=storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._folder, self._is_shared, self._lock = folder, is_shared, threading.Lock()
        if not (file := folder.path / _OWNER).exists():
            write_text(file, secrets.token_hex(6) + "\n")
        self._owner = read_text(file, max_bytes=100).strip()

    def _check(self, ours: Mapping[str, Any]) -> None:
        if not self.noted("joined", own=True) and has_runs(self._folder):
            raise UsageError(
                f"{self._folder.name} holds runs that are not of this study. Repeat the --storage "
                "and --study that it had, or use another --logdir."
            )
        theirs = self.noted("search") if self.optuna.get_trials(deepcopy=False) else None
        if not theirs:
            return self.note("search", ours)
        # A setting that only a later release has is no difference.
        for name in sorted(theirs.keys() | {name for name in ours if name.startswith(_SPACE)}):
            if ours.get(name) != theirs.get(name):
                raise UsageError(
                    f"The study has {theirs.get(name)} as {name}, not {ours.get(name)}. Repeat its "
                    "flags to go on, or use another --logdir (with --storage, another --study)."
                )

    def check_identity(self, identity: Mapping[str, Any], *, may_differ: bool) -> None:
        """Refuses another environment or network than the study's, whatever its name."""
        theirs = self.noted("identity") if self.finished() else None
        if not theirs:
            self.note("identity", identity)
        elif not (may_differ or is_same(theirs, identity)):
            raise UsageError(
                "The environment or the network is not what the study's trials had. Use "
                "another --logdir. To go on all the same, give --allow_changed_env."
            )

    def join(self, settings: Mapping[str, Any], space: Space) -> None:
        """Refuses another search than the study's, and takes up the trials that a kill cut off."""
        self.space, self.optuna.pruner = space, make_pruner(settings["steps"])
        fixed = {name: value for name, value in settings.items() if name not in _MAY_DIFFER}
        self._check(fixed | {_SPACE + name: value for name, value in space.described().items()})
        self.note("joined", True, own=True)
        for trial in self.optuna.get_trials(states=[TrialState.RUNNING]):
            if not self._is_shared or trial.user_attrs.get("owner") == self._owner:
                self.put_back(trial)
        if not self.optuna.get_trials(deepcopy=False):
            self.optuna.enqueue_trial(space.nearest_to_defaults(), skip_if_exists=True)

    def put_back(self, trial: FrozenTrial | optuna.Trial) -> None:
        """Has a trial that was cut off start again, under a new number."""
        self.optuna.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
        if trial.params:
            self.optuna.enqueue_trial(trial.params)
        outputs.remove(self.folder_of(trial).path)

    def folder_of(self, trial: FrozenTrial | optuna.Trial) -> RunFolder:
        """Where a trial's run is, if this machine trained it."""
        folder = RunFolder(self._folder.name / "trials" / str(trial.number))
        check_inside(self._folder.path, folder.path)
        return folder

    def finished(self) -> list[FrozenTrial]:
        """The trials that were trained to their end, were pruned or failed."""
        return self.optuna.get_trials(deepcopy=False, states=FINISHED)

    def begin_trial(self, seed: int, most: float) -> optuna.Trial | None:
        """The next one, unless the study has the `most` already."""
        with self._lock:
            trials = self.optuna.get_trials(deepcopy=False)
            if sum(trial.state in (*FINISHED, TrialState.RUNNING) for trial in trials) >= most:
                return None
            # With one seed, each launch and each machine would begin with the same trials.
            machine = zlib.crc32(self._owner.encode()) * self._is_shared
            sampler = optuna.samplers.TPESampler(seed=derive_seed(seed, len(trials), machine))
            self.optuna.sampler = sampler
            trial = self.optuna.ask(self.space.distributions)
            trial.set_user_attr("owner", self._owner)
            return trial

    def in_own_order[Work](self, work: list[Work]) -> list[Work]:
        """Shuffled if the study is shared, so that machines seldom do the same part at once."""
        return random.Random(self._owner).sample(work, len(work)) if self._is_shared else work

    def note(self, key: str, value: Any, *, own: bool = False) -> None:
        """Stores a value with the study, or with `own` for this folder alone."""
        self.optuna.set_user_attr(key + f" of {self._owner}" * own, value)

    def noted(self, key: str, *, own: bool = False) -> Any:
        """What `note` stored, or None."""
        return self.optuna.user_attrs.get(key + f" of {self._owner}" * own)
