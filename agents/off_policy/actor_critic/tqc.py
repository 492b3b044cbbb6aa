"""Truncated quantile critics (Kuznetsov et al. 2020)."""

from collections.abc import Sequence

import tensorflow as tf

from ....data.buffers.replay import Sample
from ....data.transition import Nest
from ...agent import Context
from ...losses import quantile_huber_loss
from ...returns import describe_returns
from .continuous import pairs
from .sac import Sac
from .settings import TqcSettings


def _without_highest(values: tf.Tensor, count: int) -> tf.Tensor:
    """[M - count, N], from [M, N]. For a few, this takes XLA a tenth of the time of sorting."""
    for _ in range(count):
        is_before = tf.range(values.shape[0] - 1)[:, None] < tf.argmax(values, 0, tf.int32)
        values = tf.where(is_before, values[:-1], values[1:])
    return values


class Tqc(Sac[TqcSettings]):
    """SAC whose critics give quantiles. Dropping the highest targets curbs overestimation."""

    def __init__(self, settings: TqcSettings, context: Context) -> None:
        super().__init__(settings, context, outputs=(settings.num_quantiles,))

    def _quantiles(self, inputs: Nest, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self.critics(pairs(inputs, action)), 0)

    def worth(self, inputs: Nest, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self._quantiles(inputs, action), 1)

    def judge(
        self, sample: Sample, taken: Nest, following: Nest
    ) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        pooled = tf.transpose(tf.concat(self.critics.target_values(following), 1))
        dropped = self.settings.num_critics * self.settings.dropped_quantiles
        return self.critics(taken), _without_highest(pooled, dropped)

    def critic_errors(
        self, values: Sequence[tf.Tensor], target: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        threshold = self.settings.huber_threshold
        losses = [quantile_huber_loss(own, target, threshold=threshold) for own in values]
        loss = tf.reduce_mean(losses, 0)
        return loss, loss

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        inputs = self.encoder(observation)
        quantiles = self._quantiles(inputs, self.squashed(self.policy(inputs)))
        return describe_returns(quantiles * self.rewards.scale())
