"""Pretrained image and sentence encoders, through keras-hub."""

from collections.abc import Callable, Sequence

import keras
import keras_hub
import numpy as np
from gymnasium import spaces
from tqdm import trange

from ..data.errors import UsageError
from .builders import dense_layers, join, keras_inputs, leaf_spaces
from .hubs import loading_model
from .keras_models.defaults import keras_defaults
from .leaf_encoders import Image

_SENTENCES_PER_BATCH = 64


@keras_defaults()
def image_encoder(name: str, stages: Sequence[str] = ("P3", "P4", "P5")) -> keras.Model:
    """Loads a pretrained convolutional backbone, downloading it if need be.

    Args:
        name: A keras-hub preset, `hf://OWNER/MODEL` or a folder. It must be a backbone with a
            feature pyramid, such as a ResNet, DenseNet, EfficientNet or CSPNet.
        stages: The levels to return; level Pk has one cell for 2**k pixels.

    Returns:
        A model from pixels [N, height, width, 3] in 0..255 to a feature map for each stage.

    Raises:
        UsageError: If the model cannot be loaded, or lacks one of the stages.
    """
    with loading_model(name):
        backbone = keras_hub.models.Backbone.from_preset(name)
        converter = keras_hub.layers.ImageConverter.from_preset(name, image_size=None)
        if converter is None:
            raise UsageError("It does not say how to scale its pixels.")
    pyramid = getattr(backbone, "pyramid_outputs", {})
    if not set(stages) <= set(pyramid):
        raise UsageError(
            f"The encoder {name!r} has the stages {', '.join(pyramid) or '(none)'}, "
            f"not {', '.join(stages)}. Set backbone_stages, or choose a convolutional backbone."
        )
    trunk = keras.Model(backbone.input, [pyramid[stage] for stage in stages])
    pixels = keras.Input((None, None, 3))
    scaled = keras.layers.Rescaling(converter.scale or 1.0, converter.offset or 0.0)(pixels)
    return keras.Model(pixels, trunk(scaled))


def pretrained_trunk(
    space: spaces.Space,
    hidden_sizes: Sequence[int] = (1024, 1024),
    activation: str = "relu",
    *,
    name: str = "hf://timm/resnet50.a1_in1k",
) -> keras.Model:
    """A builder: the frozen backbone's mean last stage for each RGB image, then dense layers."""
    leaves = leaf_spaces(space)
    is_photo = [isinstance(leaf, Image) and leaf.shape[-1] == 3 for leaf in leaves]
    if not any(is_photo):
        raise UsageError(f"A pretrained network needs [height, width, 3] input, not {space}.")
    backbone = image_encoder(name, ("P5",))
    backbone.trainable = False

    def look(image: keras.KerasTensor) -> keras.KerasTensor:
        (stage,) = keras.tree.flatten(backbone(keras.layers.Rescaling(255.0)(image)))
        return keras.layers.GlobalAveragePooling2D()(stage)

    inputs = keras_inputs(space)
    pairs = zip(is_photo, keras.tree.flatten(inputs), strict=True)
    features = join([look(value) if photo else value for photo, value in pairs])
    return keras.Model(inputs, dense_layers(features, hidden_sizes, activation))


def sentence_encoder(name: str) -> Callable[[Sequence[str]], np.ndarray]:
    """Loads a pretrained text embedder, downloading it if need be.

    Args:
        name: A keras-hub preset, `hf://OWNER/MODEL` or a folder.

    Returns:
        A function from N sentences to float32 vectors [N, width].

    Raises:
        UsageError: If the model cannot be loaded.
    """
    with loading_model(name):
        embedder = keras_hub.models.TextEmbedder.from_preset(name)
    tokenizer = embedder.preprocessor.tokenizer
    # Uncased BERT was trained without accents. keras-hub keeps them, so "café" would be unknown.
    if getattr(tokenizer, "lowercase", False) and "é" not in tokenizer.get_vocabulary():
        tokenizer.strip_accents = True

    def encode_batch(sentences: Sequence[str]) -> np.ndarray:
        tokens = embedder.preprocessor(list(sentences))
        # Expressions are short, and nearly all the time would go to their padding.
        length = np.asarray(tokens["padding_mask"]).sum(1).max()
        trimmed = {
            key: keras.ops.convert_to_tensor(value)[:, :length] for key, value in tokens.items()
        }
        return np.asarray(embedder(trimmed), np.float32)

    def encode(sentences: Sequence[str]) -> np.ndarray:
        starts = trange(
            0,
            len(sentences),
            _SENTENCES_PER_BATCH,
            desc="Sentences",
            disable=None,
            leave=False,
            delay=2,
        )
        return np.concatenate(
            [encode_batch(sentences[start : start + _SENTENCES_PER_BATCH]) for start in starts]
        )

    return encode
