"""`--seeds`: a run for each seed, and their mean."""

import collections
import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.errors import UsageError
from ...environments.episodes import confidence_interval
from ...environments.infos import SUCCESS_RATE
from ..config.resolve import resolve
from ..config.settings import LaunchSettings
from ..logs.console import Console, format_scores, warn, with_interval
from ..storage.folder import RunFolder
from .events import Progress, Ready, RunFailure, Runner, SetupFailure
from .pool import open_pool

_MAX_SEEDS = 1000


def _check(launch: LaunchSettings, given: Mapping[str, Any]) -> None:
    folder, seeds = RunFolder(launch.logdir), launch.seeds
    if "seed" in given:
        raise UsageError("Give --seed or --seeds, not both.")
    if len(seeds) > _MAX_SEEDS:
        raise UsageError(f"seeds has {len(seeds):,} values: the most is {_MAX_SEEDS:,}.")
    if repeated := [seed for seed, count in collections.Counter(seeds).items() if count > 1]:
        raise UsageError(f"seeds has {repeated[0]} twice.")
    if not folder.seeds() and folder.resumable_config():
        raise UsageError(f"{folder.name} holds a single run. Use another --logdir for --seeds.")


class _Series:
    """Hands out the seeds, and follows their runs."""

    def __init__(self, launch: LaunchSettings, given: Mapping[str, Any]) -> None:
        self._folder, self._seeds = RunFolder(launch.logdir), launch.seeds
        self.console, self._lock = Console(launch.quiet), threading.Lock()
        self._expected: tuple[int, dict[str, Any]] | None = None
        for seed in sorted(set(self._folder.seeds()) - set(self._seeds)):
            if not self._expected and (saved := self._folder.of_seed(seed).resumable_config()):
                self._expected = (seed, resolve({}, saved=saved).values())
        for seed in self._seeds:
            saved = self._folder.of_seed(seed).resumable_config()
            settings = resolve({**given, "seed": seed}, launch, saved).values()
            if saved:
                self._compare(seed, settings)
        self._waiting = collections.deque(self._seeds)
        self._steps: dict[int, int] = {}
        self._first: Ready | None = None
        self._scores: dict[int, dict[str, float]] = {}
        self._failed: list[int] = []
        self._started = time.perf_counter()

    def _compare(self, seed: int, settings: dict[str, Any]) -> None:
        """A resumed run keeps what an earlier command gave it, and a new one does not."""
        other, expected = self._expected = self._expected or (seed, settings)
        for name in sorted(settings.keys() - {"seed"}):
            if settings[name] != expected.get(name):
                raise UsageError(
                    f"Seed {seed} would have {name}={settings[name]}, but seed {other} has "
                    f"{expected.get(name)}. The runs in one folder may differ only in their seed: "
                    f"give --{name} and all the seeds, or use another --logdir."
                )

    def _introduce(self, ready: Ready) -> None:
        self._first, settings = ready, ready.settings
        presets = f"preset {', '.join(ready.presets)}" if ready.presets else "no preset"
        self.console.say(
            f"{settings['agent']} on {settings['env']} ({presets}): {len(self._seeds)} "
            f"seed{'s' * (len(self._seeds) > 1)} of {settings['steps']:,} steps, "
            f"{ready.at_once} at a time."
        )

    def _watch(self, seed: int, event: Ready | Progress) -> None:
        with self._lock:
            if isinstance(event, Ready):
                self._compare(seed, event.settings)
                if not self._first:
                    self._introduce(event)
                if 0 < event.step < event.settings["steps"]:
                    self.console.say(f"Seed {seed}: resuming from step {event.step:,}.")
            assert self._first
            self._steps[seed] = min(event.step, steps := self._first.settings["steps"])
            self.console.progress(sum(self._steps.values()), steps * len(self._seeds), None)

    def train_next(self, runner: Runner) -> bool:
        """Trains one seed, unless none is left."""
        with self._lock:
            if not self._waiting:
                return False
            seed = self._waiting.popleft()
        changes = {"seed": seed, "logdir": self._folder.of_seed(seed).name}
        try:
            step, scores = runner.train(changes, lambda event: self._watch(seed, event))
        except SetupFailure:
            raise
        except RunFailure as error:
            warn(f"Seed {seed} failed. {error}")
            self._failed.append(seed)
            return True
        self._scores[seed] = scores
        shown = {name: scores[name] for name in self._names() if name in scores}
        self.console.say(
            f"Seed {seed}: {format_scores(shown)} at its best checkpoint in {step:,} steps."
        )
        return True

    def _names(self) -> list[str]:
        assert self._first
        return list(dict.fromkeys(filter(None, (self._first.score, "return_mean", SUCCESS_RATE))))

    def conclude(self) -> None:
        """Says the mean of each headline score. Without the seeds that failed, it would flatter."""
        if self._failed:
            raise UsageError(
                f"{len(self._failed)} of {len(self._seeds)} seeds failed "
                f"({', '.join(map(str, sorted(self._failed)))}); the causes are above. "
                "The same command resumes."
            )
        seconds = time.perf_counter() - self._started
        self.console.say(f"Finished in {seconds:.1f} s. The runs are in {self._folder.name}.")
        for name in self._names():
            values = [self._scores[seed].get(name, np.nan) for seed in self._seeds]
            if len(values) > 1 and not np.isnan(values).any():
                mean = with_interval(float(np.mean(values)), confidence_interval(values))
                self.console.say(f"{name} over {len(values)} seeds: {mean}.")


def train_seeds(settings: Mapping[str, Any]) -> None:
    """Trains, or resumes, a run for each of the `seeds` among these settings of `fit`."""
    launch, given = LaunchSettings.split(settings)
    given.pop("hooks", None)
    _check(launch, given)
    series = _Series(launch, given)
    try:
        with open_pool(settings, len(launch.seeds)) as pool:
            pool.repeat(series.train_next)
    except KeyboardInterrupt, SystemExit:
        series.console.say("Stopped, and saved. The same command resumes.")
        raise
    finally:
        series.console.close()
    series.conclude()
