"""Streaming means and variances."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from .naming import Variables

AllMean = Callable[[tf.Tensor], tf.Tensor]
"""Averages a tensor over the replicas of a run."""

LARGEST = 1e15
"""A larger value is no measurement: sensors give float32's largest for "nothing"."""

_RARE_SHARE, _RARE_ROWS, _ENOUGH_ROWS = 0.02, 2.0, 100


def alone(value: tf.Tensor) -> tf.Tensor:
    """The `AllMean` of a run with one replica."""
    return value


def bulk_reach(distance: tf.Tensor, least: tf.Tensor) -> tf.Tensor:
    """How far from a centre all but a rare few rows lie, to within a factor of 3.

    Args:
        distance: [N, ...], each row's from the centre. Values beyond `LARGEST` do not count.
        least: [...], where the search starts.
    """
    distance = tf.where(distance < LARGEST, distance, 0.0)
    # Where nearly all rows are at the centre, as with sparse rewards, the others are the bulk.
    away = tf.reduce_sum(tf.sign(distance), 0)
    few = tf.minimum(max(_RARE_ROWS, _RARE_SHARE * distance.shape[0]), away / 4)

    def widen(reach: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_short = tf.reduce_sum(tf.cast(distance > reach, tf.float32), 0) > few
        return tf.where(is_short, 3 * reach, reach), tf.reduce_any(is_short)

    start = (tf.maximum(least, 1e-12), tf.constant(True))
    return tf.while_loop(lambda _, is_short: is_short, widen, start)[0]


class Normalizer:
    """The mean and variance of all rows seen so far (Chan et al. 1979), less their outliers.

    Args:
        shape: Of one row.
        all_mean: Combines statistics over replicas.
        tolerance: Multiplies how far out a value must be to count as an outlier.
        version: 1 magnifies the least change in a feature that has been constant so far.
    """

    def __init__(
        self,
        shape: Sequence[int] = (),
        all_mean: AllMean = alone,
        *,
        tolerance: float = 1.0,
        version: int = 2,
    ) -> None:
        self.count, self.mean, self.variance = (
            keras.Variable(value, dtype="float32", trainable=False)
            for value in (0.0, np.zeros(shape), np.ones(shape))
        )
        self._all_mean, self._tolerance, self._version = all_mean, tolerance, version

    def update(self, rows: tf.Tensor) -> None:
        """Takes in a batch [N, *shape].

        Rare values that lie far beyond the others and beyond 12 deviations are left out. Common
        ones count as 100 deviations at most, so a burst does little, yet a lasting change is
        followed within a few batches.
        """
        offset = rows - self.mean.value
        deviation = tf.where(self.count.value < _ENOUGH_ROWS, 0.0, tf.sqrt(self.variance.value))
        reach = 4 * self._tolerance * bulk_reach(tf.abs(offset), 3 * deviation)
        limit = tf.where(deviation > 0, 100 * self._tolerance * deviation, LARGEST)
        kept = tf.cast(tf.abs(offset) <= tf.minimum(reach, LARGEST), tf.float32)
        self._add(tf.clip_by_value(offset, -limit, limit), kept)

    def include(self, rows: tf.Tensor) -> None:
        """Takes in a batch [N, *shape] that has no outliers."""
        self._add(rows - self.mean.value, None)

    def _add(self, offset: tf.Tensor, kept: tf.Tensor | None) -> None:
        """`offset` is from the present mean. `kept` is 0 for the values to leave out."""
        kept_share = 1.0 if kept is None else self._all_mean(tf.reduce_mean(kept, 0))

        def average(values: tf.Tensor) -> tf.Tensor:
            mean = self._all_mean(tf.reduce_mean(values if kept is None else kept * values, 0))
            return tf.math.divide_no_nan(mean, kept_share)

        shift = average(offset)
        spread = average(tf.square(offset - shift))
        if kept is not None:
            # A sum's rounding error would else pass for the variance of a constant.
            error = average(offset - shift)
            shift += error
            spread = tf.where(0.99 * spread > error * error, spread - error * error, 0.0)
        count = float(offset.shape[0])
        share = count / (self.count.value + count)
        variance = (1 - share) * (self.variance.value + share * shift * shift) + share * spread
        self.variance.assign(variance)
        self.mean.assign(self.mean.value + share * shift)
        self.count.assign_add(count)

    def standardize(self, rows: tf.Tensor) -> tf.Tensor:
        """Centres and scales."""
        mean, deviation = self.mean.value, tf.sqrt(self.variance.value)
        # The floor follows the mean, so that rounding errors are not blown up, yet observations
        # of any scale are.
        if self._version == 1:
            return (rows - mean) * (1 / (deviation + (1e-6 * tf.abs(mean) + 1e-12)))
        scale = tf.where(deviation > 1e-12, deviation + 1e-7 * tf.abs(mean), 1.0)
        return (rows - mean) * (1 / scale)

    def root_mean_square(self, otherwise: float = 1.0) -> tf.Tensor:
        """The size of a typical value, or `otherwise` while all have been zero."""
        size = tf.sqrt(self.variance.value + tf.square(self.mean.value))
        return tf.where((size > 1e-12) & (self.count.value > 0), size, otherwise)

    def variables(self) -> Variables:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}
