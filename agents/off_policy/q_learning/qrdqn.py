"""Quantile regression DQN (Dabney et al. 2018)."""

import tensorflow as tf

from ....data.buffers.replay import Sample
from ....data.transition import Nest
from ...agent import Context
from ...losses import quantile_huber_loss
from ...returns import describe_returns
from .dqn import Dqn
from .settings import QrDqnSettings


class QrDqn(Dqn[QrDqnSettings]):
    """Learns quantiles of each action's return, and acts greedily on their mean."""

    def __init__(self, settings: QrDqnSettings, context: Context) -> None:
        super().__init__(settings, context, outputs=(settings.num_quantiles,))

    def expected(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(outputs, -1)

    def errors(
        self, sample: Sample, taken: tf.Tensor, following: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        targets = self.target(sample, tf.transpose(following))
        loss = quantile_huber_loss(taken, targets, threshold=self.settings.huber_threshold)
        return loss, loss

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        quantiles = self.q(self.encoder(observation))[0] * self.rewards.scale()
        return super().describe(observation, state) | describe_returns(quantiles)
