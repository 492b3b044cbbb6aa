"""Measuring a run in training, and writing its log."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...agents.agent import Agent
from ...networks.keras_models.naming import tensorflow_variable
from ..assembly.parts import Parts
from ..distributed.team import Team
from ..logs.episodes import EpisodeLog, diverged
from ..logs.row import Row
from ..logs.writer import Logs
from ..process.programs import prepared
from .live_settings import LiveSettings


class Clock:
    """The time spent training.

    Attributes:
        earlier: The seconds of earlier launches.
        first_step: Where this launch began to train, if it has.
    """

    def __init__(self) -> None:
        self.earlier, self._started = 0.0, time.perf_counter()
        self.first_step: int | None = None

    def start(self, step: int) -> None:
        self.first_step, self._started = step, time.perf_counter()

    def launch_seconds(self) -> float:
        return time.perf_counter() - self._started

    def run_seconds(self) -> float:
        return self.earlier + self.launch_seconds()


def episode_statistics(episodes: EpisodeLog, team: Team) -> dict[str, float]:
    """Of the episodes that ended since the last call. Only the first means span all replicas."""
    returns, lengths = episodes.take()
    count, *totals = team.total([len(returns), returns.sum(), lengths.sum()])
    if not count:
        return {}
    statistics: dict[str, float] = {"episodes": int(count)}
    for name, values, total in zip(("return", "length"), (returns, lengths), totals, strict=True):
        statistics[f"{name}_mean"] = float(total / count)
        if len(values):
            statistics[f"{name}_median"] = float(np.median(values))
            statistics[f"{name}_variance"] = float(values.var())
    return statistics | episodes.infos.take(len(returns))


def weights_and_gradients(agent: Agent) -> dict[str, np.ndarray]:
    """Each trained weight and its last gradient."""
    variables = agent.model_variables()
    names = {id(tensorflow_variable(variable)): name for name, variable in variables.items()}
    arrays = {}
    for optimizer in agent.optimizers:
        gradients = optimizer.split(optimizer.gradient)
        for weight, gradient in zip(optimizer.weights, gradients, strict=True):
            if name := names.get(id(weight)):
                arrays[f"weights/{name}"] = weight.numpy()
                arrays[f"gradients/{name}"] = gradient.numpy()
    return arrays


class Log:
    """Every replica measures, and the chief writes."""

    def __init__(self, parts: Parts, clock: Clock, live: LiveSettings) -> None:
        self._parts, self._clock, self._live = parts, clock, live
        self._recent_return: float | None = None

    @functools.cached_property
    def _learning_rate(self) -> Callable[[], Any]:
        """Eagerly, its few operations would take a tenth of a small run's time."""
        return prepared(self._parts.agent.learning_rate, [], xla=False)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """A block in which rows can be written."""
        parts = self._parts
        self._files = Logs(parts.folder, parts.driver.step, parts.config.values())
        with contextlib.closing(self._files):
            yield

    def show_progress(self, step: int, row: Row) -> None:
        self._parts.console.progress(step, self._parts.config.agent.steps, self._recent_return)

    def measure(self, step: int, row: Row) -> None:
        """Starts the row with what has happened since the last one."""
        agent, driver = self._parts.agent, self._parts.driver
        steps_per_second, metrics = driver.tally.take()
        row |= {"step": step, "seconds": round(self._clock.run_seconds(), 3)}
        row["steps_per_second"] = steps_per_second
        if driver.collector.episodes:
            statistics = episode_statistics(driver.collector.episodes, self._parts.team)
            row |= {f"train/{name}": value for name, value in statistics.items()}
        self._recent_return = row.get("train/return_mean", self._recent_return)
        row |= {f"agent/{name}": value for name, value in metrics.items()}
        if agent.settings.overlap:
            row["agent/policy_lag"] = 1
        row |= {f"settings/{name}": value for name, value in self._live.values().items()}
        row["agent/learning_rate"] = float(self._learning_rate())

    def write_histograms(self, step: int, row: Row) -> None:
        arrays = weights_and_gradients(self._parts.agent)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise diverged(step, "weights are")
        self._files.histograms(step, arrays)

    def write(self, step: int, row: Row) -> None:
        self._files.write(row)
