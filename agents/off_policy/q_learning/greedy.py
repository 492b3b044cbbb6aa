"""Epsilon-greedy choices among the legal actions."""

import tensorflow as tf

from ....data import randomness
from ....data.spaces import action_mask
from ....data.transition import Nest
from ....networks.heads import ChoiceHead
from ...agent import Agent
from .settings import EpsilonSettings


class GreedyHead(ChoiceHead):
    """For a Discrete action. A choice is an index [N, 1]."""

    def choose(self, scores: tf.Tensor, observation: Nest) -> tf.Tensor:
        """The legal action with the highest score [N, actions]."""
        return self.distribution(scores, action_mask(observation)).mode()

    def best(self, q: tf.Tensor, observation: Nest) -> tf.Tensor:
        """[N]: the highest legal value."""
        return self.pick(q, self.choose(q, observation))

    def exploration(self, seed: tf.Tensor, count: int, epsilon: tf.Tensor) -> tf.Tensor:
        """Positive random scores for the rows that explore, and zeros for the rest."""
        uniform = randomness.uniform(seed, [count, 1 + self.size])
        return tf.where(uniform[:, :1] < epsilon, 1 + uniform[:, 1:], 0.0)

    def act(self, q: tf.Tensor, observation: Nest, exploration: tf.Tensor | None = None) -> Nest:
        """The greedy actions, except in the rows that explore."""
        scores = q if exploration is None else tf.where(exploration > 0, exploration, q)
        return self.to_action(self.choose(scores, observation))


def scheduled_epsilon[Kind: EpsilonSettings](agent: Agent[Kind], step: tf.Tensor) -> tf.Tensor:
    """The share of random actions at this step."""
    fallen = tf.minimum(
        agent.progress(step) * (1 / agent.setting_value("epsilon_decay_share")), 1.0
    )
    return agent.settings.start_epsilon * (1 - fallen) + agent.live["end_epsilon"].value * fallen
