"""The weight of the entropy bonus, learned towards a target entropy (Haarnoja et al. 2018)."""

import math

import keras
import tensorflow as tf

from ....data.buffers.replay import Sample
from ....data.loops import Metrics


class Temperature:
    """Calling it gives its present value.

    Attributes:
        log: The weight, which learns with the policy.
    """

    def __init__(self, initial: float) -> None:
        self.log = keras.Variable(math.log(initial), dtype="float32")

    def __call__(self) -> tf.Tensor:
        return tf.stop_gradient(tf.exp(self.log.value))

    def policy_loss(
        self, sample: Sample, q: tf.Tensor, entropy: tf.Tensor, wanted: tf.Tensor | float
    ) -> tuple[tf.Tensor, Metrics]:
        """Its own loss and the policy's together, from the policy's value and entropy [N]."""
        loss = -sample.mean(q + self() * entropy)
        own_loss = self.log.value * tf.stop_gradient(sample.mean(entropy - wanted))
        metrics = {"policy_loss": loss, "entropy": sample.mean(entropy), "temperature": self()}
        return loss + own_loss, metrics
