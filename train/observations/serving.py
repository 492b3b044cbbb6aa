"""What an export takes in place of the leaves that stand for text, and how it reads that."""

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ...data.boxes import Codes, SentenceVector, Utf8, Words
from ...data.spaces import field_name, leaves, map_space, replace_leaves
from ...data.transition import Nest
from ...networks.language.words import as_bytes, word_ids


def served_space(space: spaces.Space, *, has_strings: bool) -> spaces.Space:
    """Floats for a pretrained encoder's vectors, and strings for words if the format has any."""

    def served(_: tuple, leaf: spaces.Space) -> spaces.Space:
        if isinstance(leaf, SentenceVector):
            return spaces.Box(-np.inf, np.inf, leaf.shape, np.float32)
        return Utf8() if has_strings and isinstance(leaf, Words) else leaf

    return replace_leaves(served, space)


def read_served(space: spaces.Space, observation: Nest, *, checks: bool) -> Nest:
    """A batch of `served_space` as one of `space`. With `checks`, a code out of range raises."""
    paths = (path for path, _ in leaves(space))

    def read(leaf: spaces.Space, value: tf.Tensor) -> tf.Tensor:
        path = next(paths)
        if isinstance(leaf, SentenceVector):
            return as_bytes(value)
        if isinstance(leaf, Words) and value.dtype == tf.string:
            return word_ids(value, leaf.shape[-1])
        if checks and isinstance(leaf, Codes):
            codes = tf.cast(value, tf.int64)
            fits = tf.reduce_all((codes >= 0) & (codes <= int(leaf.high.max())))
            tf.Assert(fits, [leaf.refusal(field_name("observation", path), path, "another value")])
        return value

    return map_space(read, space, observation)
