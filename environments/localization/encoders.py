"""Where features come from: a pretrained network, the user's file, or no model at all."""

import functools
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ...data.errors import UsageError
from ...data.files.paths import model_source
from ...data.images.feature_file import FeatureTable, read_feature_file
from ...data.transition import Nest
from ..task import TaskContext
from .settings import IMAGE_ENCODER, SENTENCE_ENCODER, SearchSettings

SentenceEncoder = Callable[[Sequence[str]], np.ndarray]
_WORD_WIDTH = 128


class Networks(NamedTuple):
    """What `lockstep.train` hands to the task.

    Attributes:
        image_encoder: `(name, stages)` -> a function from pixels to a list of feature maps.
        sentence_encoder: `(name)` -> a function from sentences to vectors.
        Guide: `(outputs, seed)` -> a layer from maps and queries to logits.
        local_model: `(name)` -> the folder of a model that needs no download, or None.
    """

    image_encoder: Callable[[str, Sequence[str]], keras.Model]
    sentence_encoder: Callable[[str], SentenceEncoder]
    Guide: Callable[[int, int], keras.Layer]
    local_model: Callable[[str], Path | None]


def encode_patches(pixels: tf.Tensor) -> tf.Tensor:
    """The image encoder `patches`: a cell's features are its own 8 x 8 pixels."""
    side = pixels.shape[1] // 8 * 8
    return tf.nn.space_to_depth(pixels[:, :side, :side] / 255, 8)


@functools.lru_cache(maxsize=4096)
def _word_code(word: str) -> np.ndarray:
    return np.random.RandomState(zlib.crc32(word.encode())).randn(3, _WORD_WIDTH)


def encode_words(sentences: Sequence[str]) -> np.ndarray:
    """The sentence encoder `words`: sums of fixed random codes, weighted by each word's place."""
    vectors = np.zeros((len(sentences), 3, _WORD_WIDTH), np.float32)
    for vector, sentence in zip(vectors, sentences, strict=True):
        words = [word for word in re.findall(r"\w+", sentence.lower()) if word not in ("a", "the")]
        for place, word in enumerate(words):
            weights = [1, 0.5**place, 0.5 ** (len(words) - 1 - place)]
            vector += _word_code(word) * np.array(weights)[:, None]
    return vectors.reshape(len(sentences), -1) / np.float32(np.sqrt(_WORD_WIDTH))


class Encoders:
    """A run's encoders, each loaded when first needed.

    Attributes:
        names: The `images` and the `sentences` encoder.
    """

    def __init__(self, context: TaskContext, networks: Networks) -> None:
        settings: SearchSettings = context.settings
        self._settings = settings
        self._chosen = context.chosen
        self._networks = networks
        has_photos = settings.data is not None
        self.names = {
            "images": settings.image_encoder or (IMAGE_ENCODER if has_photos else "patches"),
            "sentences": getattr(settings, "sentence_encoder", None)
            or (SENTENCE_ENCODER if has_photos else "words"),
        }

    @functools.cached_property
    def supplied(self) -> dict[str, FeatureTable]:
        """The tables of `features_file`, which take the place of the encoders of the same names."""
        return (
            read_feature_file(Path(self._settings.features_file))
            if self._settings.features_file
            else {}
        )

    def _source(self, setting: str, name: str) -> str:
        is_trusted = setting in self._chosen or name in (IMAGE_ENCODER, SENTENCE_ENCODER)
        return model_source(setting, name, is_trusted, self._networks.local_model)

    @functools.cached_property
    def images(self) -> Callable[[tf.Tensor], Nest]:
        """Float pixels -> one feature map, or a list of them."""
        if self.names["images"] == "patches":
            return encode_patches
        source = self._source("image_encoder", self.names["images"])
        return _load(self._networks.image_encoder, source, self._settings.backbone_stages)

    @functools.cached_property
    def sentences(self) -> SentenceEncoder:
        """Sentences -> vectors."""
        if "sentences" in self.supplied:
            return self.supplied["sentences"].read
        if self.names["sentences"] == "words":
            return encode_words
        source = self._source("sentence_encoder", self.names["sentences"])
        return _load(self._networks.sentence_encoder, source)


def _load[Loaded](load: Callable[..., Loaded], *arguments: object) -> Loaded:
    try:
        return load(*arguments)
    except ValueError as error:
        raise UsageError(str(error)) from None
