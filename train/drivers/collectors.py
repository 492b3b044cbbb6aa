"""Collectors give one unroll: from environments in the graph or on the host, or from a data set."""

import abc
from collections.abc import Callable, Set
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...agents.agent import Agent
from ...data import tensors
from ...data.buffers.pool import Batches
from ...data.loops import scan
from ...data.randomness import RandomStream
from ...data.transition import Nest, Transition
from ...environments.environment import Environment, Step
from ...environments.failures import EnvironmentFailure
from ...environments.graph import GraphEnvironment
from ..logs.episodes import EpisodeLog, explain_failure, mark_steps
from ..playing.host_policy import HostPolicy
from ..playing.policy_calls import acting_policy
from ..process.interrupts import waiting
from ..process.programs import prepared

_FEW_ROWS, _FEW_WEIGHTS, _LONG_RUN = 4, 10_000, 400_000


class Plan(NamedTuple):
    """All that an unroll needs of the agent: weights, and the leaves of noise [time, env, ...]."""

    weights: list[tf.Tensor]
    noise: list[tf.Tensor]


class Collector(abc.ABC):
    """Turns a plan into an unroll.

    Attributes:
        in_graph: Whether calling this can be traced.
        row: The specs of one step of an unroll.
        episodes: Their log, if it plays any.
        replica_state, derived_state: As for `Agent`. `catch_up` makes the latter anew.
    """

    in_graph = True
    row: Transition
    episodes: EpisodeLog | None = None
    replica_state, derived_state = ("environment",), ("acting_weights",)

    def __init__(self, agent: Agent, environment: Environment, device: str | None = None) -> None:
        self.agent, self.environment = agent, environment
        self.length, self.device = agent.settings.unroll_length, device or agent.step.device

    @abc.abstractmethod
    def __call__(self, plan: Plan) -> Transition:
        """The next unroll [time, environment]."""

    def on_its_own(self, plans: Callable[[], list[Plan]]) -> Callable[[Plan], Transition]:
        """The call for a driver that does not compile it into its own program."""
        return self

    def plan(self, ahead: int = 0) -> Plan:
        """For the next unroll, or with `overlap` for the one `ahead` of it."""
        return Plan([], [])

    def catch_up(self) -> None:
        """Makes the next unroll use the present weights."""

    def outcomes(self, unroll: Transition) -> tf.Tensor:
        """[2, time, environment]: the rewards and marks that `episodes` takes."""
        return tf.zeros([2, *unroll.reward.shape])

    def reset(self, seed: int) -> None:
        """Starts new episodes."""

    def restart(self, environment: Environment) -> None:
        """Follows the agent, which has started afresh, with a new batch like its own."""
        raise NotImplementedError  # A run on a data set is never restarted.

    @abc.abstractmethod
    def variables(self) -> dict[str, Any]:
        """What a checkpoint needs of it."""

    def can_resume(self, fresh: Set[str]) -> bool:
        """Whether it goes on in mid-episode, from a checkpoint that lacked these `variables`."""
        return self.in_graph and "environment" not in fresh


class DatasetCollector(Collector):
    """Draws from the agent's demonstrations."""

    def __init__(self, agent: Agent, environment: Environment, device: str | None = None) -> None:
        super().__init__(agent, environment, device)
        settings, pools = agent.settings, agent.context.demonstrations
        assert pools
        shape = (settings.unroll_length, settings.num_envs)
        self._batches = Batches(pools.train, agent.random, *shape, in_order=settings.reads_in_order)

    def __call__(self, plan: Plan) -> Transition:
        return self._batches.draw()

    def variables(self) -> dict[str, Any]:
        return {"unfinished": self._batches}


class ActingCollector(Collector):
    """Runs the agent's `act` as `policy`. With `overlap`, its weights are one update old."""

    episodes: EpisodeLog

    def __init__(self, agent: Agent, environment: Environment, device: str | None = None) -> None:
        super().__init__(agent, environment, device)
        count = environment.num_envs
        self.policy = acting_policy(agent, count)
        observation, (action, extras, _) = self.policy.inputs[0], self.policy.outputs
        reward, flag = tf.TensorSpec([count]), tf.TensorSpec([count], tf.bool)
        valid = flag if environment.has_invalid_steps else ()
        self.row = Transition(observation, action, reward, flag, flag, observation, extras, valid)
        with tf.device(agent.step.device):
            self.episodes = EpisodeLog(environment)
            self._noise = RandomStream(agent.context.seed, "acting")
            stale = self.policy.current_weights() if agent.settings.overlap else []
            self._stale = tensors.make_variables(stale)

    def plan(self, ahead: int = 0) -> Plan:
        settings = self.agent.settings
        step = self.agent.step + ahead * settings.unroll_steps
        noise = self.agent.draw_noise(self._noise.at(step), settings.unroll_steps, step)
        is_stale = settings.overlap and not ahead
        weights = tensors.read(self._stale) if is_stale else self.policy.current_weights()
        return Plan(weights, tf.nest.flatten(tensors.split_axis(noise, self.length)))

    def catch_up(self) -> None:
        if self._stale:
            tensors.assign(self._stale, self.policy.current_weights())

    def restart(self, environment: Environment) -> None:
        if self.in_graph:
            self.environment.set_step_limit(environment.max_episode_steps)
        else:
            self.environment = environment
        self._noise.reseed(self.agent.context.seed)
        self.episodes = EpisodeLog(self.environment)

    def outcomes(self, unroll: Transition) -> tf.Tensor:
        return tf.stack([unroll.reward, mark_steps(unroll)])

    def variables(self) -> dict[str, Any]:
        return {"acting_weights": self._stale}


class GraphCollector(ActingCollector):
    """Acts and steps in a loop of TensorFlow operations."""

    environment: GraphEnvironment

    def __init__(self, agent: Agent, environment: Environment, device: str | None = None) -> None:
        super().__init__(agent, environment, device)
        self.state = tensors.make_variables(agent.initial_state(environment.num_envs))

    def reset(self, seed: int) -> None:
        self.environment.reset(seed)
        self.episodes.abandon()
        tensors.clear(self.state)

    def inputs(self, plan: Plan) -> tuple[Nest, Nest]:
        """The noise and the first states for every step, [time, env, ...]."""
        noise = tf.nest.pack_sequence_as(self.policy.inputs[2], plan.noise)
        starts = self.environment.draw_starts(self.agent.settings.unroll_steps)
        return noise, tensors.split_axis(starts, self.length)

    def _act(self, weights: list[tf.Tensor], *inputs: Nest) -> Nest:
        """The policy, row by row if it and the batch are small and the run repays the compiling.

        XLA makes one kernel of a loop of matrix-vector products. For several rows it would call a
        library at each layer, which costs more than the arithmetic.
        """
        count, size = self.environment.num_envs, sum(w.shape.num_elements() for w in weights)
        if count > _FEW_ROWS or size > _FEW_WEIGHTS or self.agent.settings.steps < _LONG_RUN:
            return self.policy(weights, *inputs)
        rows = [self.policy(weights, *tensors.gather(inputs, [row])) for row in range(count)]
        return tf.nest.map_structure(lambda *leaves: tf.concat(leaves, 0), *rows)

    def __call__(self, plan: Plan) -> Transition:
        def body(carry: tuple, inputs: tuple) -> tuple[tuple, Transition]:
            (observation, state), (noise, starts) = carry, inputs
            action, extras, state = self._act(plan.weights, observation, state, noise)
            step = self.environment.step(action, starts)
            row = step.after(observation, action, extras)
            state = tensors.where(row.done, tf.nest.map_structure(tf.zeros_like, state), state)
            return (step.observation, state), row

        start = (self.environment.observation(), tensors.read(self.state))
        (_, state), unroll = scan(body, start, self.inputs(plan), outputs=self.row)
        tensors.assign(self.state, state)
        return unroll

    def on_its_own(self, plans: Callable[[], list[Plan]]) -> Callable[[Plan], Transition]:
        sample = plans()[0]
        collect = prepared(
            lambda *leaves: self(tf.nest.pack_sequence_as(sample, list(leaves))),
            tensors.specs_of(tf.nest.flatten(sample)),
            xla=not self.agent.acts_on_host,
        )
        return lambda plan: collect(*plan.weights, *plan.noise)

    def variables(self) -> dict[str, Any]:
        state = {"": self.environment, "policy_state": self.state, "episodes": self.episodes}
        return {"environment": state} | super().variables()


class HostCollector(ActingCollector):
    """Acts and steps in a Python loop, on flat lists of arrays."""

    in_graph = False

    def __init__(self, agent: Agent, environment: Environment, device: str | None = None) -> None:
        super().__init__(agent, environment, device)
        self._host_policy = HostPolicy(self.policy, device)
        self._step: Step | None = None

    def reset(self, seed: int) -> None:
        self._observation = tf.nest.flatten(self.environment.reset(seed))
        self._host_policy.restart()
        self.episodes.abandon()

    def act(self) -> Nest:
        """The next batch of actions."""
        time = self._time
        action, outputs = self._host_policy(self._observation, [leaf[time] for leaf in self._drawn])
        for array, value in zip(self._before, self._observation + outputs, strict=False):
            array[time] = value
        return action

    def advance(self, action: Nest) -> Step:
        """Steps the environments."""
        step, time = self.environment.step(action), self._time
        # Most environments fill the same arrays each time, which saves flattening them.
        if step is not self._step:
            self._step, self._results = step, tf.nest.flatten(step.after((), ()))
            self._following = tf.nest.flatten(step.observation)
        for array, value in zip(self._after, self._results, strict=True):
            array[time] = value
        self._observation, self._time = self._following, time + 1
        if step.info:
            self.episodes.infos.add(step.info.values())
        if self._host_policy.state:
            self._host_policy.forget(step.done)
        return step

    def roll(self) -> None:
        """Takes the steps of one unroll."""
        for _ in range(self.length):
            self.advance(self.act())

    def __call__(self, plan: Plan) -> Transition:
        unroll = tf.nest.map_structure(
            lambda spec: np.empty((self.length, *spec.shape), spec.dtype.as_numpy_dtype), self.row
        )
        self._before = tf.nest.flatten((unroll.observation, unroll.action, unroll.extras))
        self._after = tf.nest.flatten(unroll._replace(observation=(), action=(), extras=()))
        self._drawn, self._time = [leaf.numpy() for leaf in plan.noise], 0
        self._host_policy.load(plan.weights)
        try:
            with waiting():
                self.roll()
        except EnvironmentFailure:
            explain_failure(unroll, self._time, self.environment, int(self.agent.step))
            raise
        return unroll
