"""Knowing a network by what it computes, whatever its layers are called or made of."""

import math

import keras
import numpy as np
import tensorflow as tf

_ROWS, _SAMPLED_OUTPUTS = 3, 8


def signature(model: keras.Model) -> list[float]:
    """The model's size, and some outputs under weights and inputs that are always the same."""
    random = np.random.RandomState(0)  # Its stream stays the same in every NumPy.

    def stand_in(weight: keras.Variable) -> np.ndarray:
        shape = tuple(weight.shape)
        values = np.resize(random.uniform(-1, 1, 4099), shape)
        if len(shape) > 1:
            return values * math.sqrt(3 / max(1, math.prod(shape[:-1])))
        return values / 2 + (0 if "bias" in weight.name else 1)

    floats = [weight for weight in model.weights if "float" in weight.dtype]
    with tf.device("/device:CPU:0"):
        state = [(weight, stand_in(weight).astype(np.float32)) for weight in floats]
        inputs = keras.tree.map_structure(
            lambda leaf: tf.constant(
                random.uniform(0, 1, (_ROWS, *leaf.shape[1:])) * 4 - 2, tf.float32
            ),
            model.input,
        )
        with keras.StatelessScope(state, initialize_variables=False):
            outputs = np.asarray(model(inputs, training=False), np.float64).reshape(_ROWS, -1)
    sampled = np.column_stack([outputs[:, :_SAMPLED_OUTPUTS], outputs.mean(1), outputs.std(1)])
    size = sum(math.prod(weight.shape) for weight in floats)
    return [
        size,
        *(float(f"{value:.4g}") for value in np.where(np.isfinite(sampled), sampled, 0).ravel()),
    ]
