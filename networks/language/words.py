"""From strings to numbers, in TensorFlow's operations so that a SavedModel can hold them."""

import numpy as np
import tensorflow as tf

from ...data.boxes import MAX_TEXT_BYTES, USUAL_WORDS, WORD_IDS

# Scripts that put no spaces between their words, and whatever is no letter, mark or digit.
_STANDS_ALONE = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]|[^\pL\pM\pN]"


def word_ids(sentences: tf.Tensor | list[str] | str, max_words: int = USUAL_WORDS) -> tf.Tensor:
    """Splits sentences into lower-case words, and gives each word an id without a vocabulary.

    A punctuation mark is a word, and so is each character of a script without spaces. An id is one
    more than the word's UTF-8 bytes, read as a little-endian number, modulo 1,040,399.

    Args:
        sentences: N strings, or one.
        max_words: How many words to keep, as in the run's settings.

    Returns:
        int32 ids [N, max_words], padded with zeros.
    """
    sentences = tf.reshape(sentences, [-1])
    text = tf.strings.substr(tf.strings.lower(sentences, "utf-8"), 0, MAX_TEXT_BYTES)
    text = tf.strings.regex_replace(text, r"\pZ", " ")
    words = tf.strings.split(tf.strings.regex_replace(text, _STANDS_ALONE, r" \0 "))[:, :max_words]
    longest = tf.maximum(tf.reduce_max(tf.strings.length(words.values)), 1)
    digits = tf.io.decode_raw(words.values, tf.uint8, fixed_length=longest)
    powers = np.array([pow(256, place, WORD_IDS) for place in range(MAX_TEXT_BYTES)], np.int64)
    sums = tf.reduce_sum(tf.cast(digits, tf.int64) * tf.constant(powers)[:longest], 1)
    return words.with_values(tf.cast(1 + sums % WORD_IDS, tf.int32)).to_tensor(
        0, shape=[None, max_words]
    )


def as_bytes(vectors: tf.Tensor | np.ndarray) -> tf.Tensor:
    """The direction of each vector [N, width] as int8, which takes a quarter of the memory."""
    largest = tf.maximum(tf.reduce_max(tf.abs(vectors), -1, keepdims=True), 1e-30)
    return tf.cast(tf.round(vectors / largest * 127), tf.int8)
