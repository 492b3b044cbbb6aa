"""What agents that sample from a policy network share: acting."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..data import randomness
from ..data.spaces import action_mask
from ..data.transition import Nest
from ..networks.distributions import Categorical, Categoricals, Product
from ..networks.heads import ActionHead
from ..networks.network import Network
from .agent import Agent, Context
from .settings import PolicyGradientSettings


class StochasticAgent[SettingsType: PolicyGradientSettings](Agent[SettingsType]):
    """A policy over any action space. The extras are the raw sample and the state before it.

    Attributes:
        keeps_acting_policy: Whether the extras also hold the `policy` that was sampled from.
    """

    keeps_acting_policy = False

    def __init__(
        self,
        settings: SettingsType,
        context: Context,
        *,
        more_heads: Mapping[str, tuple[int, float]] | None = None,
        recurrent_size: int = 0,
    ) -> None:
        super().__init__(settings, context)
        self.head = ActionHead(context.action_space, settings.initial_std, settings.tanh_mean)
        # A small gain makes the first policy nearly uniform.
        heads = {"head": (self.head.size, 0.01), **(more_heads or {})}
        self.policy = Network(self.new_trunk(), heads, recurrent_size)
        self.policy_weights = [*self.policy.trainable_weights, *self.head.variables().values()]

    def distribution(self, hidden: tf.Tensor, observation: Nest) -> Product:
        """The policy, given the last hidden layer [N, width] for `observation`."""
        outputs = self.policy.heads["head"](hidden)
        return self.head.distribution(
            outputs, action_mask(observation), self.live["explore_factor"].value
        )

    def step_policy(self, observation: Nest, state: Nest = ()) -> tuple[Product, Nest]:
        """The policy for a batch of raw observations, and the next state."""
        hidden, state = self.policy.remember(self.policy.features(self.encoder(observation)), state)
        return self.distribution(hidden, observation), state

    def initial_state(self, batch_size: int | tf.Tensor) -> Nest:
        return self.policy.initial_state(batch_size)

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        return self.head.noise(randomness.uniform(seed, [count, self.head.size]))

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        distribution, next_state = self.step_policy(observation, state)
        sample = distribution.sample(noise)
        extras = {"sample": sample, "state": state}
        if self.keeps_acting_policy:
            extras["policy"] = distribution
        return self.head.to_action(sample), extras, next_state

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        distribution, state = self.step_policy(observation, state)
        return self.head.to_action(distribution.mode()), state

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        parts = self.step_policy(observation, state)[0].parts
        tables = [
            tf.exp(table.log_probabilities())
            for part in parts
            for table in (part.tables if isinstance(part, Categoricals) else [part])
            if isinstance(table, Categorical)
        ]
        rows = [tf.reshape(table, [-1, table.shape[1] * table.shape[2]]) for table in tables]
        return {"probabilities": tf.concat(rows, 1)} if rows else {}

    def models(self) -> dict[str, Any]:
        return {"policy": self.policy.variables() | self.head.variables()}
