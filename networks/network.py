"""A trunk from a builder, an optional GRU, and linear outputs."""

import math
from collections.abc import Mapping

import keras
import tensorflow as tf

from ..data.transition import Nest
from .builders import orthogonal
from .keras_models.defaults import keras_defaults
from .keras_models.naming import Variables, named_variables
from .keras_models.running import infer, update_statistics
from .normalizers import AllMean, alone

_FEW_OUTPUTS, _MANY_ROWS = range(2, 5), 32
_FIRST_NOISE = 0.5


class Linear(keras.layers.Dense):
    """An output layer. For a few outputs of many rows, it takes one product for each output.

    On a CPU, XLA needs twice as long for the gradient of a single product with so narrow a kernel.
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.units not in _FEW_OUTPUTS or (inputs.shape[0] or 0) < _MANY_ROWS:
            return super().call(inputs)
        columns = tf.split(keras.ops.convert_to_tensor(self.kernel), self.units, 1)
        return tf.concat([inputs @ column for column in columns], 1) + self.bias


class NoisyLinear(Linear):
    """An output layer whose weights have factorised noise of learned size (Fortunato et al. 2018).

    Its `noise` is standard normal: [N or 1, inputs + outputs]. Without it, it is a plain layer.
    """

    def build(self, input_shape: tuple) -> None:
        super().build(input_shape)
        start = keras.initializers.Constant(_FIRST_NOISE / math.sqrt(input_shape[-1]))
        self.kernel_noise = self.add_weight(self.kernel.shape, start, name="kernel_noise")
        self.bias_noise = self.add_weight(self.bias.shape, start, name="bias_noise")

    def call(self, inputs: tf.Tensor, noise: tf.Tensor | None = None) -> tf.Tensor:
        outputs = super().call(inputs)
        if noise is None:
            return outputs
        rows, columns = tf.split(tf.sign(noise) * tf.sqrt(tf.abs(noise)), self.kernel.shape, 1)
        return outputs + (tf.matmul(inputs * rows, self.kernel_noise) + self.bias_noise) * columns


class Network:
    """What agents train. Its variables are named `0/kernel`, ..., `gru/kernel` and `head/kernel`.

    By default the trunk runs in inference mode, so an output depends on its own row alone.

    Args:
        trunk: A model from encoded observations to features [N, width].
        heads: The size and initial gain of each linear output, by name.
        recurrent_size: The width of a GRU after the trunk; 0 for none.
        noisy: Whether the outputs are noisy layers.

    Attributes:
        trainable_weights: For `Agent.new_optimizer`.
    """

    @keras_defaults()
    def __init__(
        self,
        trunk: keras.Model,
        heads: Mapping[str, tuple[int, float]],
        recurrent_size: int = 0,
        *,
        noisy: bool = False,
    ) -> None:
        self.trunk = trunk
        self.cell = (
            keras.layers.GRUCell(recurrent_size, dtype="float32") if recurrent_size else None
        )
        width = trunk.outputs[0].shape[-1]
        if self.cell:
            self.cell.build((None, width))
        self.heads, layer = {}, NoisyLinear if noisy else Linear
        for name, (size, gain) in heads.items():
            self.heads[name] = layer(size, kernel_initializer=orthogonal(gain), dtype="float32")
            self.heads[name].build((None, recurrent_size or width))
        self.weights = [
            weight
            for layer in (trunk, self.cell, *self.heads.values())
            if layer
            for weight in layer.weights
        ]
        self.trainable_weights = [weight for weight in self.weights if weight.trainable]

    def initial_state(self, batch_size: int | tf.Tensor) -> Nest:
        """The GRU's state at an episode's start; () without one."""
        return tf.zeros([batch_size, self.cell.units]) if self.cell else ()

    def features(self, inputs: Nest, training: bool = False) -> tf.Tensor:
        """The trunk's output, as float32 under mixed precision too."""
        return infer(self.trunk, inputs, training)

    def remember(self, features: tf.Tensor, state: Nest) -> tuple[tf.Tensor, Nest]:
        """One step of the GRU: the heads' input and the next state."""
        if not self.cell:
            return features, state
        output, _ = self.cell(features, [state])
        return output, output

    def __call__(self, inputs: Nest, head: str = "head") -> tf.Tensor:
        """One output of a network without a GRU."""
        return self.heads[head](self.features(inputs))

    def update_statistics(self, inputs: Nest, all_mean: AllMean = alone) -> None:
        """Moves the running statistics of batch normalisation, if any, towards this batch."""
        update_statistics(self.trunk, inputs, all_mean)

    def follow(self, source: Network, share: tf.Tensor | float | None = None) -> None:
        """Copies all of `source`'s weights, or moves that `share` of the way towards them."""
        for weight, leader in zip(self.weights, source.weights, strict=True):
            if share is None or not weight.trainable:
                weight.assign(leader.value)
            else:
                weight.assign(weight.value + share * (leader.value - weight.value))

    def variables(self) -> Variables:
        return named_variables({"": self.trunk, "gru": self.cell, **self.heads})
