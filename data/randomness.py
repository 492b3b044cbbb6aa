"""Stateless random numbers from a counter in a variable, so that a checkpoint captures them."""

import zlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

# With any other algorithm, results differ with and without XLA.
_ALGORITHM = "philox"


class RandomStream:
    """An endless supply of seeds. Streams with different `seed` or `name` are independent."""

    def __init__(self, seed: int, name: str) -> None:
        key = np.random.SeedSequence([seed, zlib.crc32(name.encode())]).generate_state(1)[0]
        self._state = tf.Variable([int(key), 0], dtype=tf.int64, trainable=False)

    def next(self) -> tf.Tensor:
        """A new seed for the functions below."""
        return tf.convert_to_tensor(self._state.assign_add(tf.constant([0, 1], tf.int64)))

    def at(self, position: tf.Tensor) -> tf.Tensor:
        """The seed at an int64 position, without moving on."""
        return tf.stack([self._state[0], position])

    def variables(self) -> dict[str, tf.Variable]:
        return {"seed": self._state}


def fold(seed: tf.Tensor, index: int | tf.Tensor) -> tf.Tensor:
    """An independent seed for each `index`, for code that draws more than once from one seed."""
    golden_ratio = 0x1E3779B97F4A7C15
    return tf.stack([seed[0] * golden_ratio + tf.cast(index, tf.int64) + 1, seed[1]])


def uniform(seed: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Floats in [0, 1)."""
    return tf.random.stateless_uniform(shape, seed, alg=_ALGORITHM)


def normal(seed: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Standard normal floats."""
    return tf.random.stateless_normal(shape, seed, alg=_ALGORITHM)


def integers(seed: tf.Tensor, shape: Sequence[int], count: int | tf.Tensor) -> tf.Tensor:
    """int32 values in [0, count)."""
    return tf.random.stateless_uniform(shape, seed, 0, count, tf.int32, alg=_ALGORITHM)


def permutations(seed: tf.Tensor, rows: int, size: int) -> tf.Tensor:
    """[rows, size]: each row is 0..size-1 in random order."""
    return tf.argsort(uniform(seed, [rows, size]))
