"""Adam, AMSGrad and RMSProp over one flat vector of gradients.

One vector is what replicas exchange, and XLA compiles it in half the time that it needs for Keras'
optimizers, which update each variable apart.
"""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from ..data.errors import UsageError
from ..data.loops import Metrics, fused
from ..networks.keras_models.naming import Variables
from ..networks.keras_models.running import added_losses
from ..networks.normalizers import AllMean, alone
from .settings import AgentSettings

_ADAM_DECAY, _RMSPROP_DECAY = 0.999, 0.99
_SHORT_SUM, _LONG_VECTOR = 32, 2**17


def _flatten(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)


def _norm(flat: tf.Tensor) -> tf.Tensor:
    """As `tf.norm`, whose one long sum XLA splits into several kernels that are slow to compile."""
    if flat.shape[0] >= _LONG_VECTOR:  # Padding would take longer than the sum.
        return tf.sqrt(tf.tensordot(flat, flat, 1))
    rows = tf.reshape(tf.pad(flat, [[0, -flat.shape[0] % _SHORT_SUM]]), [-1, _SHORT_SUM])
    return tf.sqrt(tf.reduce_sum(tf.matmul(tf.ones([1, rows.shape[0]]), rows * rows)))


class Optimizer:
    """Trains a fixed list of weights, under their Keras losses, regularizers and constraints.

    An agent usually makes one with `Agent.new_optimizer`.

    Args:
        weights: The float32 variables to train.
        settings: Give the algorithm (Adam, AMSGrad or RMSProp), its epsilon and gradient clipping.
        all_mean: Averages the gradient over replicas.

    Attributes:
        weights: The TensorFlow variables behind the given ones.
        gradient: The last gradient, flat and before clipping. It is only for histograms.

    Raises:
        UsageError: If a weight is not float32.
    """

    def __init__(
        self, weights: Sequence[keras.Variable], settings: AgentSettings, all_mean: AllMean = alone
    ) -> None:
        if odd := [weight for weight in weights if weight.dtype != "float32"]:
            raise UsageError(
                f"The network's {odd[0].path} is {odd[0].dtype}, but trained weights must be "
                "float32. A mixed precision policy keeps them so."
            )
        self.weights = [weight.value for weight in weights]
        self._regularized = [
            (weight.value, weight.regularizer) for weight in weights if weight.regularizer
        ]
        self._constrained = [
            (weight.value, weight.constraint) for weight in weights if weight.constraint
        ]
        self._sizes = [weight.shape.num_elements() for weight in self.weights]
        self._settings = settings
        self._all_mean = all_mean
        slots = {
            "adam": ["mean", "square"],
            "amsgrad": ["mean", "square", "largest_square"],
            "rmsprop": ["square"],
        }[settings.optimizer]
        zeros = tf.zeros(sum(self._sizes))
        self._slots = {name: tf.Variable(zeros, trainable=False) for name in slots}
        self._updates = tf.Variable(0.0, trainable=False)
        self.gradient = tf.Variable(zeros, trainable=False)

    def minimize(
        self, loss: Callable[[], tuple[tf.Tensor, Metrics]], learning_rate: tf.Tensor
    ) -> Metrics:
        """Takes one gradient step.

        Args:
            loss: Computes a scalar loss from the weights, and metrics to log.
            learning_rate: The step size.

        Returns:
            The metrics that `loss` gave.
        """
        parts, metrics = self._gradients(loss)
        fused(self._step)(parts, tf.convert_to_tensor(learning_rate, tf.float32))
        return metrics

    def differentiate(
        self, loss: Callable[[], tuple[tf.Tensor, Metrics]], share: tf.Tensor | float = 1.0
    ) -> tuple[tf.Tensor, Metrics]:
        """The flat gradient of `loss` and of what the layers add to it, and its metrics.

        Where an update is summed from parts, `share` is how much this part's layer losses count.
        """
        parts, metrics = self._gradients(loss, share)
        return _flatten(parts), metrics

    def _gradients(
        self, loss: Callable[[], tuple[tf.Tensor, Metrics]], share: tf.Tensor | float = 1.0
    ) -> tuple[list[tf.Tensor], Metrics]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.weights)
            with added_losses(self.weights) as added:
                value, metrics = loss()
            if added:
                value += share * tf.add_n(added)
        gradients = tape.gradient(value, self.weights, unconnected_gradients="zero")
        return list(map(tf.convert_to_tensor, gradients)), metrics

    def apply(self, gradient: tf.Tensor, learning_rate: tf.Tensor) -> None:
        """One step against a flat gradient. `learning_rate` is one number, or as flat as that."""
        fused(self._step)([gradient], tf.convert_to_tensor(learning_rate, tf.float32))

    def _step(self, parts: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> tuple[()]:
        gradient = self._all_mean(_flatten(parts))
        if self._regularized:
            gradient += self.differentiate(self._penalty)[0]
        self.gradient.assign(gradient)
        change = self.split(learning_rate * self._direction(self._clip(gradient)))
        for weight, part in zip(self.weights, change, strict=True):
            weight.assign_sub(part, read_value=False)
        for weight, constraint in self._constrained:
            weight.assign(constraint(weight), read_value=False)
        return ()

    def _penalty(self) -> tuple[tf.Tensor, Metrics]:
        return tf.add_n([regularizer(weight) for weight, regularizer in self._regularized]), {}

    def split(self, flat: tf.Tensor) -> list[tf.Tensor]:
        """A flat vector as one tensor per weight."""
        parts = zip(tf.split(flat, self._sizes), self.weights, strict=True)
        return [tf.reshape(part, weight.shape) for part, weight in parts]

    def marks(self, chosen: Sequence[keras.Variable]) -> tf.Tensor:
        """A flat vector that is True where the `chosen` weights lie."""
        wanted = {id(weight.value) for weight in chosen}
        return tf.constant(
            np.repeat([id(weight) in wanted for weight in self.weights], self._sizes)
        )

    def _clip(self, gradient: tf.Tensor) -> tf.Tensor:
        limit = self._settings.max_gradient_norm
        if not limit:
            return gradient
        if self._settings.gradient_norm == "global":
            return gradient * (limit / tf.maximum(_norm(gradient), limit))
        parts = zip(tf.split(gradient, self._sizes), self._sizes, strict=True)
        return tf.concat([tf.clip_by_norm(part, limit * size) for part, size in parts], 0)

    def _average(self, slot: str, value: tf.Tensor, decay: float) -> tf.Tensor:
        average = decay * self._slots[slot] + (1 - decay) * value
        self._slots[slot].assign(average, read_value=False)
        return average

    def _direction(self, gradient: tf.Tensor) -> tf.Tensor:
        epsilon = self._settings.optimizer_epsilon
        if "mean" not in self._slots:
            return gradient / (
                tf.sqrt(self._average("square", gradient**2, _RMSPROP_DECAY)) + epsilon
            )
        updates, momentum = self._updates.assign_add(1.0), self._settings.adam_beta1
        mean = self._average("mean", gradient, momentum)
        square = self._average("square", gradient * gradient, _ADAM_DECAY)
        if "largest_square" in self._slots:
            largest = self._slots["largest_square"]
            square = largest.assign(tf.maximum(largest, square))
        unbias = tf.sqrt(1 - _ADAM_DECAY**updates) / (1 - momentum**updates)
        return unbias * mean / (tf.sqrt(square) + epsilon)

    def variables(self) -> Variables:
        """The state to checkpoint: the count of updates and the moment estimates."""
        return {"updates": self._updates, **self._slots}
