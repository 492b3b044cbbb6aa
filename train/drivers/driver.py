"""Drivers alternate collecting and learning, in one XLA program where they can."""

import abc
import collections
import concurrent.futures
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...agents.agent import Agent, Fork
from ...data import tensors
from ...data.buffers.memory import write_rows
from ...data.loops import Metrics, as_scalars, average_over
from ...data.seeds import derive_seed, seed_globals
from ...data.transition import Nest, Transition
from ...environments.environment import Environment
from ..distributed.team import Team
from ..logs.tally import Tally
from ..process.interrupts import Abandoned
from ..process.programs import compiling, inner_program, prepared, program
from .collectors import Collector, Plan

_CALL_SECONDS, _MAX_STEPS_IN_A_CALL = 1.0, 2**17


def _pace(seconds: float, overlaps: bool) -> int:
    """Iterations for a call. Its first overlaps with nothing, so it may take 16, or 8 seconds."""
    return int(max(1, _CALL_SECONDS / seconds, overlaps * min(16, 8 * _CALL_SECONDS / seconds)))


class Driver(abc.ABC):
    """Runs iterations: each collects an unroll and learns from it.

    Results never depend on how iterations are split between calls.

    Args:
        seed: The run's.
        xla: Whether learning may be compiled.
        forks: Whether the branches of `Agent.fork` get a core each. XLA would run them in turn.

    Attributes:
        step, stride: The environment steps of all replicas so far, and in one iteration.
        around_parts: Wraps each part of an iteration that does not fork, for its tracing.
    """

    def __init__(
        self, agent: Agent, collector: Collector, team: Team, seed: int, *, xla: bool, forks: bool
    ) -> None:
        self.agent, self.collector, self.xla, self.tally = agent, collector, xla, Tally()
        self.step, self.stride = 0, agent.settings.unroll_steps * team.size
        self._team, self._seed, self._may_fork = team, seed, xla and forks
        # Eagerly, an iteration without an update has fewer metrics than one with.
        most_steps = 1 if tf.config.functions_run_eagerly() else _MAX_STEPS_IN_A_CALL
        self._pace, self._max_iterations = 1, max(1, most_steps // agent.settings.unroll_steps)
        self._names: list[str] = []
        self.around_parts: Callable[[Callable], Callable] = lambda function: function

    @functools.cached_property
    def _fork(self) -> Fork:
        return self.agent.faithful_fork()

    @property
    def _forks(self) -> bool:
        return self._may_fork and len(self._fork.branches) > 1

    def run(self, until: int) -> int:
        """Trains towards that step for a second or a few, and returns the step reached."""
        iterations = min(-(-(until - self.step) // self.stride), self._pace, self._max_iterations)
        start, learned = time.perf_counter(), int(self.agent.step)
        try:
            with compiling():
                if not self._names:
                    self._prepare()
                sums = self._run(iterations).tolist()
        except Abandoned:
            self.step += int(self.agent.step) - learned
            raise
        seconds, steps = time.perf_counter() - start, iterations * self.stride
        pace = _pace(seconds / iterations, self.agent.settings.overlap)
        self._pace = self._team.from_chief(pace)
        self.step += steps
        self.tally.add(dict(zip(self._names, sums, strict=True)), steps, seconds, self.step)
        return self.step

    @abc.abstractmethod
    def _prepare(self) -> None:
        """Traces its programs. Until the first call, the caller may yet change the agent."""

    @abc.abstractmethod
    def _run(self, iterations: int) -> np.ndarray:
        """The sums of the metrics."""

    def _piece(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A part of an iteration. Where learning forks, each is an XLA program of its own."""
        return inner_program(function) if self._forks else self.around_parts(function)

    def _begin(self, unroll: Transition) -> tuple[Nest, tf.Tensor]:
        """What the branches learn from, and what the episode log needs."""
        self.collector.catch_up()
        return self._fork.begin(unroll), self.collector.outcomes(unroll)

    def _finish(self, batch: Nest) -> Metrics:
        """The metrics times their number of `updates`, so that they add up."""
        metrics = as_scalars(self._fork.finish(batch, self._piece))
        self.agent.step.assign_add(self.agent.settings.unroll_steps, read_value=False)
        if (updates := metrics.pop("updates", None)) is not None:
            metrics = {name: value * updates for name, value in metrics.items()}
        metrics["updates"] = tf.constant(1.0) if updates is None else updates
        self._names = list(metrics)
        return metrics

    def _log_episodes(self, outcomes: np.ndarray) -> None:
        if self.collector.episodes:
            steps_before = self.step // self._team.size // self.agent.settings.num_envs
            rewards, marks = np.concatenate(outcomes, axis=1)
            self.collector.episodes.add(rewards, marks, steps_before)

    @property
    def is_slow(self) -> bool:
        """Whether a single iteration fills a call."""
        return self._pace == 1

    def reset_environments(self) -> None:
        """Starts new episodes everywhere."""
        seed = derive_seed(self._seed, self._team.rank, self.step, 1)
        seed_globals(derive_seed(seed))
        self.collector.reset(seed)
        self.agent.abandon_episodes()

    def warm_up(self, say: Callable[[str], None]) -> None:
        """Lets the agent prepare for a run's first step."""
        self.agent.warm_up(functools.partial(program, xla=self.xla), say)
        self.collector.catch_up()

    def restart(self, fresh: Agent, environment: Environment, seed: int) -> None:
        """Becomes a new driver of this agent, environment and seed, but keeps its programs."""
        self.agent.restart(fresh)
        self.step, self._seed, self.tally = 0, seed, Tally()
        self.collector.restart(environment)

    def use(self, environment: Environment) -> None:
        """Trains on this batch from now on. One in the graph cannot be replaced."""
        if not self.collector.in_graph:
            self.collector.environment = environment
            self.reset_environments()

    def variables(self) -> dict[str, Any]:
        """All that an iteration carries to the next."""
        return {"": self.agent.variables(), "live": self.agent.live, **self.collector.variables()}


class FusedDriver(Driver):
    """Many iterations as one program."""

    def _prepare(self) -> None:
        shape = [self._max_iterations, 2, self.collector.length, self.agent.settings.num_envs]
        self._outcomes = tensors.make_variables(tf.zeros(shape))
        specs = [tf.TensorSpec((), tf.int32)]
        self._call = prepared(self._iterate, specs, xla=self.xla and not self._forks)

    def _iterate(self, iterations: tf.Tensor) -> tf.Tensor:
        collector = self.collector

        def iteration(index: tf.Tensor) -> Metrics:
            batch, outcomes = self._piece(lambda: self._begin(collector(collector.plan())))()
            write_rows(self._outcomes, index[None], outcomes[None])
            return self._finish(batch)

        means = average_over(iterations, iteration)
        return tf.stack(list(means.values()))

    def _run(self, iterations: int) -> np.ndarray:
        means = self._call(np.int32(iterations)).numpy()
        self._log_episodes(np.asarray(self._outcomes.value())[:iterations])
        return means * iterations


class StepwiseDriver(Driver):
    """One iteration at a time. With `overlap`, a thread learns during the next collection."""

    def _prepare(self) -> None:
        collector, lag = self.collector, int(self.agent.settings.overlap)
        self._plans = prepared(lambda: [collector.plan(ahead) for ahead in range(1 + lag)], [])

        def learn(*leaves: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Plan]:
            unroll = tf.nest.pack_sequence_as(collector.row, list(leaves))
            batch, outcomes = self._piece(self._begin)(unroll)
            metrics = tf.stack(list(self._finish(batch).values()))
            return metrics, outcomes, self._piece(lambda: collector.plan(lag))()

        rows = tf.nest.flatten(collector.row)
        specs = [tf.TensorSpec([collector.length, *row.shape], row.dtype) for row in rows]
        self._learn_and_plan = prepared(learn, specs, xla=self.xla and not self._forks)
        self._collect = collector.on_its_own(self._plans)
        self._thread = concurrent.futures.ThreadPoolExecutor(1)  # It ends with the driver.

    def _learn_from(self, unroll: Transition) -> tuple[tf.Tensor, tf.Tensor, Plan]:
        with tf.device(self.agent.step.device):
            return self._learn_and_plan(*tf.nest.flatten(unroll))

    def _run(self, iterations: int) -> np.ndarray:
        threaded = self.agent.settings.overlap and not tf.config.functions_run_eagerly()
        plans, sums, logged = collections.deque(self._plans()), [], []
        pending: list[concurrent.futures.Future] = []

        def keep(metrics: tf.Tensor, outcomes: tf.Tensor, plan: Plan) -> None:
            sums.append(metrics.numpy())
            logged.append(outcomes.numpy())
            plans.append(plan)

        try:
            for _ in range(iterations):
                with tf.device(self.collector.device):
                    unroll = self._collect(plans.popleft())
                if pending:
                    keep(*pending.pop().result())
                if threaded:
                    pending.append(self._thread.submit(self._learn_from, unroll))
                else:
                    keep(*self._learn_from(unroll))
        finally:
            if pending:
                keep(*pending.pop().result())
            if logged:  # After a failure too, since an earlier NaN is then the cause to report.
                self._log_episodes(np.array(logged))
        return np.sum(sums, axis=0)
