"""Categorical DQN (Bellemare et al. 2017). With DQN's options, it is Rainbow."""

from typing import Any

import keras
import tensorflow as tf

from ....data.buffers.replay import Sample
from ....data.transition import Nest
from ...agent import Context
from ...losses import kl_divergence, project_onto_atoms
from ...returns import describe_returns
from .dqn import Dqn
from .settings import C51Settings


class C51(Dqn[C51Settings]):
    """Learns the probability of each of some evenly spaced returns, its atoms.

    Attributes:
        support: The lowest and the highest atom, in scaled rewards.
    """

    def __init__(self, settings: C51Settings, context: Context) -> None:
        super().__init__(settings, context, outputs=(settings.num_atoms,))
        self.support = keras.Variable(list(settings.support), dtype="float32", trainable=False)

    def atoms(self) -> tf.Tensor:
        """[atoms], in scaled rewards."""
        low, high = tf.unstack(self.support.value)
        count = self.settings.num_atoms
        return low + (high - low) * tf.constant([atom / (count - 1) for atom in range(count)])

    def expected(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self.atoms(), -1)

    def _widen(self, sample: Sample, returns: tf.Tensor, probabilities: tf.Tensor) -> None:
        """Moves each end out by the mean return that was lost beyond it, until none is."""
        low, high = tf.unstack(self.support.value)
        # Without the cap, one glitch in the rewards would leave all else to a single atom.
        beyond = tf.clip_by_value(tf.stack([low - returns, returns - high]), 0.0, high - low)
        lost = tf.reduce_mean(sample.weight * tf.reduce_sum(beyond * probabilities, 2), 1)
        self.support.assign_add(self.context.all_mean(lost) * [-1.0, 1.0])

    def errors(
        self, sample: Sample, taken: tf.Tensor, following: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        atoms = tf.broadcast_to(self.atoms()[:, None], following.shape[::-1])
        returns, probabilities = tf.transpose(self.target(sample, atoms)), tf.nn.softmax(following)
        target = project_onto_atoms(returns, probabilities, *tf.unstack(self.support.value))
        if self.settings.widen_support:
            self._widen(sample, returns, probabilities)
        loss = kl_divergence(taken, target)
        return loss, loss

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        probabilities = tf.nn.softmax(self.q(self.encoder(observation))[0])
        returns = self.atoms() * self.rewards.scale() + tf.zeros_like(probabilities)
        return super().describe(observation, state) | describe_returns(returns, probabilities)

    def models(self) -> dict[str, Any]:
        return super().models() | {"policy": {"": self.q.members[0], "support": self.support}}
