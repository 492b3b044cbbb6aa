"""Streaming means and variances."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from .naming import Variables

AllMean = Callable[[tf.Tensor], tf.Tensor]
"""Averages a tensor over the replicas of a run."""

_LARGEST = 1e15
"""Sums of squares must fit in float32, even if a sensor gives its largest value for "nothing"."""


def alone(value: tf.Tensor) -> tf.Tensor:
    """The `AllMean` of a run with one replica."""
    return value


class Normalizer:
    """The mean and variance of all rows seen so far (Chan et al. 1979)."""

    def __init__(self, shape: Sequence[int] = (), all_mean: AllMean = alone) -> None:
        self.count = keras.Variable(0.0, trainable=False)
        self.mean = keras.Variable(np.zeros(shape, np.float32), trainable=False)
        self.variance = keras.Variable(np.ones(shape, np.float32), trainable=False)
        self._all_mean = all_mean

    def update(self, rows: tf.Tensor) -> None:
        """Takes in a batch [N, *shape]."""
        rows = tf.clip_by_value(rows, -_LARGEST, _LARGEST)
        mean, variance = self.mean.value, self.variance.value
        shift = self._all_mean(tf.reduce_mean(rows - mean, 0))
        spread = self._all_mean(tf.reduce_mean(tf.square(rows - mean - shift), 0))
        share = rows.shape[0] / (self.count.value + rows.shape[0])
        self.variance.assign((1 - share) * (variance + share * shift * shift) + share * spread)
        self.mean.assign(mean + share * shift)
        self.count.assign_add(float(rows.shape[0]))

    def standardize(self, rows: tf.Tensor) -> tf.Tensor:
        """Centres and scales."""
        mean = self.mean.value
        # The floor follows the mean, so a constant's rounding errors are not blown up, yet
        # observations of any scale are.
        floor = 1e-6 * tf.abs(mean) + 1e-12
        return (rows - mean) * (1 / (tf.sqrt(self.variance.value) + floor))

    def root_mean_square(self) -> tf.Tensor:
        """The size of a typical value, or 1 while all have been zero."""
        size = tf.sqrt(self.variance.value + tf.square(self.mean.value))
        return tf.where(size > 1e-12, size, 1.0)

    def variables(self) -> Variables:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}
