"""Turning sentences into the arrays that an agent takes, once for each distinct one."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ...data.boxes import USUAL_WORDS, ReadText, SentenceVector, Words, from_utf8
from ...data.files.paths import model_source
from ...data.loops import compiled
from ...environments.failures import warn_once
from ...environments.host.text import limited
from ...networks.language.words import as_bytes, word_ids
from ..config.config import Config

_REMEMBERED = 100_000


class SentenceReader:
    """A function from UTF-8 strings to a batch of its `space`. It remembers the latest ones.

    Args:
        convert: The same function, for strings that it does not know.
    """

    def __init__(self, space: Words | SentenceVector, convert: ReadText) -> None:
        self.space, self._convert = space, convert
        self._known: dict[bytes, bytes] = {}

    def __call__(self, texts: Sequence[bytes]) -> np.ndarray:
        known = self._known
        if len(known) > _REMEMBERED:
            known = self._known = dict(itertools.islice(known.items(), len(known) // 2, None))
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            rows = self._convert([limited(text) for text in new])
            known.update(zip(new, map(np.ndarray.tobytes, rows), strict=True))
        joined = bytearray().join([known[text] for text in texts])
        return np.frombuffer(joined, self.space.dtype).reshape(len(texts), *self.space.shape)


def word_reader(length: int = USUAL_WORDS) -> SentenceReader:
    """For the learned encoder."""

    @functools.cache
    def with_one_more() -> Callable[[tf.Tensor], tf.Tensor]:
        function = compiled(lambda texts: word_ids(texts, length + 1), xla=False)
        return function.get_concrete_function(tf.TensorSpec([None], tf.string))

    def convert(texts: Sequence[bytes]) -> np.ndarray:
        with tf.device("/CPU:0"):
            ids = with_one_more()(tf.constant(texts)).numpy()
        if ids[:, -1].any():
            warn_once(
                f"A text in the observation was cut after {length} words. "
                "To read more, train with a larger --max_words."
            )
        return ids[:, :-1]

    return SentenceReader(Words.up_to(length), convert)


def _pretrained_reader(config: Config, name: str) -> SentenceReader:
    from ...networks import hubs, pretrained

    is_chosen = "sentence_encoder" in config.given
    encode = pretrained.sentence_encoder(
        model_source("sentence_encoder", name, is_chosen, hubs.local_folder)
    )
    space = SentenceVector.of_width(encode(["a"]).shape[1])
    return SentenceReader(space, lambda texts: as_bytes(encode(from_utf8(texts))).numpy())


def sentence_reader(config: Config) -> SentenceReader:
    """The run's. This loads its pretrained encoder, if it has one."""
    settings = config.sentences
    assert settings
    if settings.pretrained:
        return _pretrained_reader(config, settings.pretrained)
    return word_reader(settings.max_words)
