"""Distributions over a batch of actions. Randomness comes in as noise, so sampling is pure."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

IMPOSSIBLE = -1e9
"""The logit of an action that cannot be taken. It is finite so that 0 * logit is 0."""

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Categorical(NamedTuple):
    """D independent choices among K. `logits` is [N, D, K] and a sample is [N, D] int32."""

    logits: tf.Tensor

    def sample(self, gumbel: tf.Tensor) -> tf.Tensor:
        return tf.argmax(self.logits + gumbel, -1, tf.int32)

    def mode(self) -> tf.Tensor:
        return tf.argmax(self.logits, -1, tf.int32)

    def log_probabilities(self) -> tf.Tensor:
        """[N, D, K]."""
        shifted = self.logits - tf.stop_gradient(tf.reduce_max(self.logits, -1, keepdims=True))
        return shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), -1, keepdims=True))

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        chosen = tf.one_hot(sample, self.logits.shape[-1])
        return tf.reduce_sum(chosen * self.log_probabilities(), [1, 2])

    def entropy(self) -> tf.Tensor:
        log_p = self.log_probabilities()
        return -tf.reduce_sum(tf.exp(log_p) * log_p, [1, 2])

    def kl(self, other: Categorical) -> tf.Tensor:
        log_p = self.log_probabilities()
        return tf.reduce_sum(tf.exp(log_p) * (log_p - other.log_probabilities()), [1, 2])


class Categoricals(NamedTuple):
    """Choices in several tables, each with its own K. A sample is [N, D] for them all, in order."""

    tables: tuple[Categorical, ...]

    def sample(self, gumbel: tuple[tf.Tensor, ...]) -> tf.Tensor:
        return tf.concat(Product(self.tables).sample(gumbel), 1)

    def mode(self) -> tf.Tensor:
        return tf.concat(Product(self.tables).mode(), 1)

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        widths = [table.logits.shape[1] for table in self.tables]
        return Product(self.tables).log_prob(tf.split(sample, widths, 1))

    def entropy(self) -> tf.Tensor:
        return Product(self.tables).entropy()

    def kl(self, other: Categoricals) -> tf.Tensor:
        return Product(self.tables).kl(Product(other.tables))


class Gaussian(NamedTuple):
    """D independent normals. `mean`, `log_std` and a sample are [N, D]."""

    mean: tf.Tensor
    log_std: tf.Tensor

    def sample(self, normal: tf.Tensor) -> tf.Tensor:
        return self.mean + tf.exp(self.log_std) * normal

    def mode(self) -> tf.Tensor:
        return self.mean

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        score = (sample - self.mean) * tf.exp(-self.log_std)
        return -tf.reduce_sum(0.5 * tf.square(score) + self.log_std + _LOG_ROOT_TWO_PI, -1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self.log_std + 0.5 + _LOG_ROOT_TWO_PI, -1)

    def kl(self, other: Gaussian) -> tf.Tensor:
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) * tf.exp(-other.log_std)
        return tf.reduce_sum(0.5 * (tf.exp(2 * log_ratio) + tf.square(shift) - 1) - log_ratio, -1)


class Product(NamedTuple):
    """Independent distributions, one per leaf of an action space. Samples are tuples."""

    parts: tuple[Any, ...]

    def sample(self, noise: tuple) -> tuple:
        return tuple(part.sample(draw) for part, draw in zip(self.parts, noise, strict=True))

    def mode(self) -> tuple:
        return tuple(part.mode() for part in self.parts)

    def log_prob(self, sample: tuple) -> tf.Tensor:
        """[N]."""
        pairs = zip(self.parts, sample, strict=True)
        return tf.add_n([part.log_prob(value) for part, value in pairs])

    def entropy(self) -> tf.Tensor:
        """[N]."""
        return tf.add_n([part.entropy() for part in self.parts])

    def kl(self, other: Product) -> tf.Tensor:
        """KL(self || other), [N]."""
        pairs = zip(self.parts, other.parts, strict=True)
        return tf.add_n([part.kl(other_part) for part, other_part in pairs])


def squash(
    gaussian: Gaussian, normal: tf.Tensor, bounded: np.ndarray
) -> tuple[tf.Tensor, tf.Tensor]:
    """A sample with tanh on `bounded` axes, and its log density (Haarnoja 2018, eq. 21)."""
    sample = gaussian.sample(normal)
    log_slope = 2 * (math.log(2) - sample - tf.nn.softplus(-2 * sample))
    log_prob = gaussian.log_prob(sample) - tf.reduce_sum(tf.where(bounded, log_slope, 0.0), -1)
    return tf.where(bounded, tf.tanh(sample), sample), log_prob
