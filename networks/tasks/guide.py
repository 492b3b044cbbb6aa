"""A small network that marks, on a feature map, the cells that a query speaks of."""

import keras
import numpy as np
import tensorflow as tf

from ..keras_models import onednn
from ..keras_models.defaults import keras_defaults

_FINE, _WIDTH, _PROFILE, _ROUNDS = 32, 48, 16, 3


class Guide(keras.Layer):
    """Marks, on a feature map, the cells that a query refers to.

    It takes maps [N, H, W, C] and K queries for each [N, K, Q], and gives logits
    [N, K, H, W, outputs].

    Convolutions run once for a map, at half its resolution. What runs for each query is cheap:
    rounds in which the query scales and shifts each cell's channels (FiLM, Perez et al. 2018), and
    each cell learns what lies to its left and right, above and below.

    Args:
        outputs: The number of logits for each cell.
        seed: Fixes the initial weights.
    """

    def __init__(self, outputs: int, seed: int) -> None:
        with keras_defaults():
            super().__init__()
            self.outputs = outputs
            self._make_layers(outputs, seed)

    def _make_layers(self, outputs: int, seed: int) -> None:
        seeds = iter(np.random.default_rng(seed).integers(2**31, size=64).tolist())

        def start(gain: float) -> dict[str, keras.Initializer]:
            return {
                "kernel_initializer": keras.initializers.VarianceScaling(gain, seed=next(seeds))
            }

        def dense(width: int, gain: float = 1.0) -> keras.Layer:
            return keras.layers.Dense(width, **start(gain))

        def conv(width: int, stride: int = 1, gain: float = 1.0) -> keras.Layer:
            return keras.layers.Conv2D(width, 3, stride, "same", **start(gain))

        self.narrow, self.halve = dense(_FINE, 2), conv(_WIDTH, 2, 2)
        self.convolutions = [conv(_WIDTH, gain=0.5) for _ in range(3)]
        self.read, self.place = dense(128, 2), dense(_WIDTH, 0.1)
        self.films = [dense(2 * _WIDTH, 0.3) for _ in range(_ROUNDS)]
        self.mixes = [dense(_WIDTH) for _ in range(_ROUNDS)]
        self.looks = [[dense(_WIDTH, 0.1) for _ in range(2)] for _ in range(_ROUNDS - 1)]
        self.coarse, self.fine = dense(4 * outputs, 0.1), dense(outputs, 0.1)

    def call(self, maps: tf.Tensor, queries: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training and onednn.is_built_in() and not tf.config.list_logical_devices("GPU"):
            with onednn.tracing(tf.float32), onednn.layers_of(self):
                return self._logits(maps, queries)
        return self._logits(maps, queries)

    def _logits(self, maps: tf.Tensor, queries: tf.Tensor) -> tf.Tensor:
        # The gradient of a slice is slow, so axes are added and split by their own operations.
        height, width = maps.shape[1:3]
        fine = tf.nn.relu(self.narrow(maps))
        cells = tf.nn.relu(self.halve(fine))
        for convolution in self.convolutions:
            cells += tf.nn.relu(convolution(_unit(cells)))
        rows, columns = cells.shape[1:3]
        places = np.stack(np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows)), -1)
        cells = tf.expand_dims(_unit(cells) + self.place(tf.constant(places, tf.float32)), 1)
        meaning = tf.nn.relu(self.read(queries))
        for index, (film, mix) in enumerate(zip(self.films, self.mixes, strict=True)):
            scale, shift = tf.split(film(meaning)[:, :, None, None], 2, -1)
            found = tf.nn.relu(mix(cells * (1 + scale) + shift))
            cells += found
            if index < len(self.looks):
                shown, _ = tf.split(found, [_PROFILE, -1], -1)
                for look, axis in zip(self.looks[index], (3, 2), strict=True):
                    cells += tf.expand_dims(look(_sides(tf.reduce_max(shown, axis))), axis)
        count = queries.shape[1]
        blocks = tf.reshape(self.coarse(cells), [-1, count, rows, columns, 2, 2, self.outputs])
        blocks = tf.transpose(blocks, [0, 1, 2, 4, 3, 5, 6])
        logits = tf.reshape(blocks, [-1, count, 2 * rows, 2 * columns, self.outputs])
        if height % 2 or width % 2:
            logits = logits[:, :, :height, :width]
        # Most cells are outside the target, and starting there saves the first updates.
        return logits + tf.expand_dims(self.fine(fine), 1) - 3


def _unit(cells: tf.Tensor) -> tf.Tensor:
    return cells * tf.math.rsqrt(tf.reduce_mean(tf.square(cells), -1, keepdims=True) + 1e-3)


def _sides(profile: tf.Tensor) -> tf.Tensor:
    """[N, K, L, C], non-negative -> each place's values, and the largest before and after it."""
    earlier = np.tri(profile.shape[2], k=-1, dtype=np.float32)
    sides = [
        tf.reduce_max(profile[:, :, None] * mask[..., None], 3) for mask in (earlier, earlier.T)
    ]
    return tf.concat([profile, *sides], -1)
