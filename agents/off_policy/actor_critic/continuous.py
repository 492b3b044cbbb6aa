"""What the off-policy actor-critics for Box actions share: acting, and critics of pairs."""

import abc
import math
from typing import Any

import keras
import tensorflow as tf

from ....data import randomness, tensors
from ....data.transition import Nest, Transition
from ....networks.heads import BoxHead
from ....networks.network import Network
from ...agent import Context
from ..q_ensemble import QEnsemble
from .base import CriticAgent
from .settings import CriticSettings


def pairs(inputs: Nest, action: tf.Tensor) -> dict[str, Nest]:
    """What the critics take."""
    return {"observation": inputs, "action": action}


class ContinuousAgent[SettingsType: CriticSettings](CriticAgent[SettingsType]):
    """Networks see actions in [-1, 1], which tanh enforces on bounded axes.

    Args:
        outputs_per_axis: Of the policy. The first of them are the best action, before tanh.
        *more: Further weights that learn with the policy.
        **critics: Options of `QEnsemble.of_pairs`.
    """

    def __init__(
        self,
        settings: SettingsType,
        context: Context,
        outputs_per_axis: int,
        *more: keras.Variable,
        **critics: Any,
    ) -> None:
        super().__init__(settings, context)
        self.head = BoxHead(context.action_space)  # type: ignore
        self.bounded, size = self.head.bounds.bounded.ravel(), self.head.size
        self._heads = {"head": (outputs_per_axis * size, 0.01)}
        self.networks = [policy := self.new_policy()]
        critics |= {"count": settings.num_critics, "sizes": settings.critic_sizes}
        self.use(policy, QEnsemble.of_pairs(self, size, **critics), *more)

    def new_policy(self) -> Network:
        """A policy network with fresh weights."""
        return Network(self.new_trunk(), self._heads)

    def squashed(self, outputs: tf.Tensor) -> tf.Tensor:
        """The action [N, size] that a policy's outputs, or a draw before tanh, stand for."""
        unsquashed = outputs[:, : self.head.size]
        return tf.where(self.bounded, tf.tanh(unsquashed), unsquashed)

    @abc.abstractmethod
    def explore(self, inputs: Nest, normal: tf.Tensor) -> tf.Tensor:
        """An action [N, size] to train with, from encoded observations and standard noise."""

    def worth(self, inputs: Nest, action: tf.Tensor) -> tf.Tensor:
        """[N]: the value of these actions that the policy climbs."""
        return tf.reduce_min(self.critics(pairs(inputs, action)), 0)

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        normal = randomness.normal(seed, [count, self.head.size])
        # An axis without bounds has no uniform distribution, and stays normal.
        is_random, uniform = self.is_warming_up(step), tf.math.erf(normal / math.sqrt(2))
        return {
            "value": tf.where(is_random & self.bounded, uniform, normal),
            "is_random": tf.fill([count, 1], tf.cast(is_random, tf.float32)),
        }

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        own = self.explore(self.encoder(observation), noise["value"])
        return self.head.to_action(tf.where(noise["is_random"] > 0, noise["value"], own)), (), state

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        return self.head.to_action(self.squashed(self.policy(self.encoder(observation)))), state

    def value(self, observation: Nest) -> tf.Tensor:
        """The estimated return of the best action, in the environment's units."""
        action = self.head.from_action(self.best_action(observation, ())[0])
        return self.worth(self.encoder(observation), action) * self.rewards.scale()

    def update_critic_statistics(self, inputs: Nest) -> None:
        """Lets the critics' batch normalisation, if any, see a rollout's pairs."""
        for critic in self.critics.members:
            critic.update_statistics(inputs, self.context.all_mean)

    def update_statistics(self, unroll: Transition) -> None:
        super().update_statistics(unroll)
        steps, valid = tensors.merge_axes(((unroll.observation, unroll.action), unroll.valid))
        observation, action = tensors.only_valid(steps, valid)
        self.update_critic_statistics(
            pairs(self.encoder(observation), self.head.from_action(action))
        )
