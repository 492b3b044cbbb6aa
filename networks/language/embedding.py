"""From token ids to a vector for the whole sentence, which depends on the order of its words."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

# Each id has a row in both tables (Svenstrup et al. 2017). A million ids differ in one at least.
_TABLE_SIZES = (1021, 1019)
_ROWS, _HALF = 1 + sum(_TABLE_SIZES), 16
_INITIAL_DEVIATION = 0.1
SENTENCE_WIDTH = 5 * _HALF
_SHORT = 16


class TableRows(spaces.Box):
    """Marks an encoded leaf [..., tokens, 2] of `table_rows`, which a trunk must yet embed."""


class Meaning(spaces.Box):
    """Marks an encoded leaf with a pretrained encoder's vector, which a trunk must yet narrow."""


class Sentence(spaces.Box):
    """Marks an encoded leaf that stands for a sentence."""


def table_rows(ids: tf.Tensor) -> tf.Tensor:
    """The two rows of each id [..., tokens], as floats [..., tokens, 2]. Padding has row 0.

    Tokenisers differ in their id for it, so it is whatever repeats at the end.
    """
    places = np.arange(1, ids.shape[-1] + 1, dtype=np.int32)
    length = tf.reduce_max(tf.cast(ids != ids[..., -1:], tf.int32) * places, -1, keepdims=True)
    first, second = _TABLE_SIZES
    rows = tf.stack([1 + ids % first, 1 + first + ids % second], -1)
    return tf.cast(rows * tf.cast(places <= length + 1, tf.int32)[..., None], tf.float32)


def unit_scale(vectors: tf.Tensor) -> tf.Tensor:
    """Scales the last axis to a root mean square of 1."""
    return vectors * tf.math.rsqrt(tf.reduce_mean(tf.square(vectors), -1, keepdims=True) + 1e-8)


def sentence_vectors(rows: tf.Tensor, table: tf.Tensor, place_weights: tf.Tensor) -> tf.Tensor:
    """Three sums over the words: as they are, weighted by place, and times the word before.

    They tell which words there are, where, and next to which, for far less than a GRU would cost.

    Args:
        rows: [N, tokens, 2], from `table_rows`.
        table: [rows, half]. A word's embedding is its two rows, end to end.
        place_weights: [tokens, 2, half].

    Returns:
        [N, 5 * half].
    """
    words = tf.gather(table, tf.cast(rows, tf.int32)) * tf.expand_dims(tf.minimum(rows, 1.0), 3)
    sums = (
        tf.reduce_sum(words, 1),
        tf.reduce_sum(words * place_weights, 1),
        tf.reduce_sum(words[:, 1:, :1] * words[:, :-1, 1:], 1),
    )
    flat = (tf.reshape(part, [-1, part.shape[1] * part.shape[2]]) for part in sums)
    return tf.concat([unit_scale(part) for part in flat], -1)


def first_place_weights(shape: Sequence[int], dtype: str = "float32") -> np.ndarray:
    """Waves of many lengths, so that a word which moves by one place changes little."""
    tokens, *width = shape
    frequencies = np.geomspace(np.pi / 2, np.pi / (2 * tokens), np.prod(width))
    return np.cos(np.outer(np.arange(tokens), frequencies)).reshape(shape).astype(dtype)


def _over_frames(rows: tf.Tensor, table: tf.Tensor, place_weights: tf.Tensor) -> tf.Tensor:
    """`sentence_vectors` of [N, ..., tokens, 2]. Where all are short, it skips the padding."""
    flat = tf.reshape(rows, [-1, *rows.shape[-2:]])

    def of_first(count: int | None) -> Callable[[], tf.Tensor]:
        # The product makes the table's gradient dense, so that both branches give one shape.
        return lambda: sentence_vectors(flat[:, :count], table * 1.0, place_weights[:count])

    if flat.shape[1] > _SHORT:
        vectors = tf.cond(tf.reduce_max(flat[:, _SHORT:]) > 0, of_first(None), of_first(_SHORT))
    else:
        vectors = of_first(None)()
    return tf.reshape(vectors, [-1, *rows.shape[1:-2], SENTENCE_WIDTH])


def fixed_sentence_vectors(rows: tf.Tensor) -> tf.Tensor:
    """What a `SentenceEmbedding` might give before it has learned. It is the same in every run."""
    table = np.random.RandomState(0).randn(_ROWS, _HALF).astype(np.float32)
    return _over_frames(rows, table, first_place_weights((rows.shape[-2], 2, _HALF)))


class SentenceEmbedding(keras.Layer):
    """Learns `sentence_vectors`: [N, ..., tokens, 2] -> [N, ..., width]."""

    def __init__(self) -> None:
        super().__init__(dtype="float32")  # Mixed precision would round the rows' numbers.

    def build(self, input_shape: tuple) -> None:
        start = keras.initializers.RandomNormal(stddev=_INITIAL_DEVIATION)
        self.table = self.add_weight((_ROWS, _HALF), start, name="table")
        # A weight of three axes would pass for a convolution's kernel.
        self.places = self.add_weight(
            (input_shape[-2], 2 * _HALF), first_place_weights, name="places"
        )

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-2], SENTENCE_WIDTH)

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        table, places = map(keras.ops.convert_to_tensor, (self.table, self.places))
        return _over_frames(rows, table, tf.reshape(places, [-1, 2, _HALF]))


def narrowed(meaning: keras.KerasTensor) -> keras.KerasTensor:
    """A new linear map from a pretrained encoder's vector to one of `SENTENCE_WIDTH`.

    It starts near zero, so it ignores the directions in which training's sentences never differed.
    Another wording lies mostly along those.
    """
    start = keras.initializers.RandomNormal(stddev=1e-3)
    scaled = keras.layers.Rescaling(4 / meaning.shape[-1] ** 0.5)(meaning)
    return keras.layers.Dense(SENTENCE_WIDTH, use_bias=False, kernel_initializer=start)(scaled)
