"""The base of agents that change what another agent sees."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ...data.loops import Metrics
from ...data.transition import Nest, Transition
from ..agent import Agent


class AgentWrapper(Agent):
    """Passes everything on to `inner`, whose step, settings and optimizers it shares."""

    def __init__(self, inner: Agent) -> None:
        self.inner = inner
        self.acts_on_host, self.honours_valid = inner.acts_on_host, inner.honours_valid
        self.replica_state, self.derived_state = inner.replica_state, inner.derived_state
        self.score, self.learns_on_host = self.score or inner.score, inner.learns_on_host

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def initial_state(self, batch_size: int | tf.Tensor) -> Nest:
        return self.inner.initial_state(batch_size)

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        return self.inner.draw_noise(seed, count, step)

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        return self.inner.act(observation, state, noise)

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        return self.inner.best_action(observation, state)

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        return self.inner.describe(observation, state)

    def learn(self, unroll: Transition) -> Metrics:
        return self.inner.learn(unroll)

    def models(self) -> dict[str, Any]:
        return self.inner.models()

    def training_state(self) -> dict[str, Any]:
        return self.inner.training_state()

    def on_initialized(self) -> None:
        self.inner.on_initialized()

    def warm_up(self, compile: Callable, say: Callable[[str], None]) -> None:
        self.inner.warm_up(compile, say)

    def enter_stage(self, values: Mapping[str, Any]) -> None:
        self.inner.enter_stage(values)

    def validate(self, episode_length: float) -> dict[str, float]:
        return self.inner.validate(episode_length)

    def frame_scores(self, observation: Nest, action: Nest = ()) -> tf.Tensor | None:
        return self.inner.frame_scores(observation, action)

    def restart(self, fresh: Agent) -> None:
        assert isinstance(fresh, AgentWrapper)
        self.inner.restart(fresh.inner)
        self.context = fresh.context

    def learning_rate(self) -> tf.Tensor:
        return self.inner.learning_rate()

    def abandon_episodes(self) -> None:
        self.inner.abandon_episodes()
