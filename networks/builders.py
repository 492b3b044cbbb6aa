"""Builders: functions from an encoded observation space to a Keras model that gives features."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence

import keras
import numpy as np
from gymnasium import spaces

from ..data.errors import UsageError
from ..data.spaces import map_space, replace_leaves
from ..data.transition import Nest
from .keras_models.defaults import keras_defaults
from .language.embedding import (
    SENTENCE_WIDTH,
    Meaning,
    Sentence,
    SentenceEmbedding,
    TableRows,
    narrowed,
)
from .leaf_encoders import Grid, Image, grid_axes, sides_first

Builder = Callable[[spaces.Space, Sequence[int], str], keras.Model]
"""`builder(space, hidden_sizes, activation)`."""

# Inputs are matched by structure. They have no names, since a Dict's keys need not be valid ones.
warnings.filterwarnings("ignore", "When providing `inputs` as a dict", module="keras")

_Convolutions = tuple[tuple[int, int, int], ...]
"""The filters, kernel and stride of each."""
_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015.
_LIGHT = ((16, 4, 2), (32, 4, 2), (32, 3, 1))
_SMALL = ((16, 3, 2), (32, 3, 1))
_GATED_CHANNELS, _KEPT_CHANNELS = 32, 8


class AfterLayerNorm(str):
    """An activation's name, which has our layers normalise first. To Keras it is just the name."""


def _relu_like(activation: str) -> str:
    return type(activation)("relu")


def _activated(
    layer: Callable[..., keras.Layer], features: keras.KerasTensor, activation: str
) -> keras.KerasTensor:
    """Applies a new `layer`, which is made with or without an `activation`."""
    if not isinstance(activation, AfterLayerNorm):
        return layer(activation=activation)(features)
    normalized = keras.layers.LayerNormalization(epsilon=1e-5)(layer(activation=None)(features))
    return keras.layers.Activation(str(activation))(normalized)


def keras_inputs(space: spaces.Space) -> Nest:
    """The symbolic inputs from which a builder makes its model.

    Args:
        space: The encoded observation space that the builder was given.

    Returns:
        A float32 `keras.Input` for each leaf of the space, in the same dicts and tuples.
    """
    return map_space(lambda leaf: keras.Input(leaf.shape, dtype="float32"), space)


def leaf_spaces(space: spaces.Space) -> list[spaces.Box]:
    """The leaves of an encoded space, in the order in which their values are flattened."""
    found: list[spaces.Box] = []
    map_space(found.append, space)
    return found


def orthogonal(gain: float = math.sqrt(2)) -> keras.Initializer:
    """The initialiser of all our layers."""
    return keras.initializers.Orthogonal(gain)


@keras_defaults()
def join(features: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
    """Flattens each tensor to [N, width] and concatenates them."""
    flat = [keras.layers.Flatten()(part) if len(part.shape) != 2 else part for part in features]
    return keras.layers.Concatenate()(flat) if len(flat) > 1 else flat[0]


@keras_defaults()
def dense_layers(
    features: keras.KerasTensor, hidden_sizes: Sequence[int], activation: str
) -> keras.KerasTensor:
    """Applies new dense layers to a symbolic tensor."""
    for size in hidden_sizes:
        dense = functools.partial(keras.layers.Dense, size, kernel_initializer=orthogonal())
        features = _activated(dense, features, activation)
    return features if hidden_sizes else keras.layers.Identity()(features)


@keras_defaults()
def conv_layers(
    image: keras.KerasTensor, if_large: _Convolutions = _NATURE, relu: str = "relu"
) -> keras.KerasTensor:
    """Applies new ReLU convolutions, sized for the symbolic image [N, height, width, channels]."""
    layers, padding = (if_large, "valid") if min(image.shape[1:3]) >= 36 else (_SMALL, "same")
    for shape in layers:
        convolution = functools.partial(
            keras.layers.Conv2D, *shape, padding, kernel_initializer=orthogonal()
        )
        image = _activated(convolution, image, relu)
    return image


@keras_defaults()
def with_embeddings(
    builder: Builder, space: spaces.Space, hidden_sizes: Sequence[int], activation: str
) -> keras.Model:
    """The builder's model, behind new layers that turn each sentence into a short vector."""
    if not any(isinstance(leaf, TableRows | Meaning) for leaf in leaf_spaces(space)):
        return builder(space, hidden_sizes, activation)

    def embedded(_: tuple, leaf: spaces.Box) -> spaces.Box:
        if not isinstance(leaf, TableRows | Meaning):
            return leaf
        frames = leaf.shape[: -2 if isinstance(leaf, TableRows) else -1]
        return Sentence(-np.inf, np.inf, (*frames, SENTENCE_WIDTH), np.float32)

    def embed(leaf: spaces.Box, value: keras.KerasTensor) -> keras.KerasTensor:
        if isinstance(leaf, Meaning):
            return narrowed(value)
        return SentenceEmbedding()(value) if isinstance(leaf, TableRows) else value

    inputs, model = (
        keras_inputs(space),
        builder(replace_leaves(embedded, space), hidden_sizes, activation),
    )
    return keras.Model(inputs, model(map_space(embed, space, inputs)))


def _is_map(leaf: spaces.Box) -> bool:
    return isinstance(leaf, Grid | Image) or (type(leaf) is spaces.Box and len(leaf.shape) > 2)


def _has_text_and_map(space: spaces.Space) -> bool:
    """Whether an encoded space has both a sentence, and a grid or a picture for it to gate."""
    found = leaf_spaces(space)
    return any(isinstance(leaf, Sentence | TableRows | Meaning) for leaf in found) and any(
        map(_is_map, found)
    )


def chosen_network(name: str, space: spaces.Space) -> str:
    """The network that a name comes to on an encoded space."""
    gated = {"standard": "film", "light": "film, light"}
    return gated.get(name, name) if _has_text_and_map(space) else name


def _cells(
    leaf: spaces.Box, value: keras.KerasTensor, layers: _Convolutions, relu: str
) -> keras.KerasTensor:
    """A feature map [N, height, width, channels]."""
    if isinstance(leaf, Image):
        return conv_layers(value, layers, relu)
    sides = grid_axes(leaf.shape[:-1] if isinstance(leaf, Grid) else leaf.shape)
    if sides[0]:
        value = keras.layers.Permute(sides_first(sides, len(leaf.shape)))(value)
    cells = keras.layers.Reshape((*(leaf.shape[axis] for axis in sides), -1))(value)
    return keras.layers.Dense(_GATED_CHANNELS, kernel_initializer=orthogonal())(cells)


def _gate(cells: keras.KerasTensor, sentence: keras.KerasTensor, relu: str) -> keras.KerasTensor:
    """Scales and shifts each cell's channels by the sentence, and sums each cell up in a few."""

    def for_all_cells(start: str) -> keras.KerasTensor:
        layer = keras.layers.Dense(cells.shape[-1], None, True, orthogonal(0.5), start)
        return keras.layers.Reshape((1, 1, -1))(layer(sentence))

    gated = keras.layers.ReLU()(cells * for_all_cells("ones") + for_all_cells("zeros"))
    return dense_layers(gated, [_KEPT_CHANNELS], relu)


@keras_defaults()
def _build_gated(
    space: spaces.Space, hidden_sizes: Sequence[int], activation: str, layers: _Convolutions
) -> keras.Model:
    inputs = keras_inputs(space)
    pairs = list(zip(leaf_spaces(space), keras.tree.flatten(inputs), strict=True))
    others = [value for leaf, value in pairs if not _is_map(leaf)]
    sentence = join([value for leaf, value in pairs if isinstance(leaf, Sentence)] or others)
    relu = _relu_like(activation)
    maps = [
        _gate(_cells(leaf, value, layers, relu), sentence, relu)
        for leaf, value in pairs
        if _is_map(leaf)
    ]
    return keras.Model(inputs, dense_layers(join([*maps, *others]), hidden_sizes, activation))


def film(
    space: spaces.Space, hidden_sizes: Sequence[int] = (128,), activation: str = "relu"
) -> keras.Model:
    """Builds a network in which a sentence gates each cell of a feature map (Perez et al. 2018).

    A picture's map comes from convolutions, and a grid's from a dense layer on each cell. Dense
    layers then take the gated maps and the other leaves. Without text, all those leaves gate.

    Args:
        space: The encoded observation space.
        hidden_sizes: The width of each dense layer.
        activation: The Keras name of their activation. The gates use ReLU.

    Returns:
        A model from a batch of encoded observations to features [N, width].

    Raises:
        UsageError: If there is no grid or picture, or nothing else.
    """
    if len(set(map(_is_map, leaf_spaces(space)))) < 2:
        raise UsageError(
            f"The film network needs a grid or a picture, and a sentence or a vector, not {space}."
        )
    return _build_gated(space, hidden_sizes, activation, _NATURE)


def _build(
    space: spaces.Space,
    hidden_sizes: Sequence[int],
    activation: str,
    convolve: Callable[[spaces.Box], bool],
    layers: _Convolutions = _NATURE,
) -> keras.Model:
    inputs = keras_inputs(space)
    pairs = zip(leaf_spaces(space), keras.tree.flatten(inputs), strict=True)
    relu = _relu_like(activation)
    features = join(
        [conv_layers(value, layers, relu) if convolve(leaf) else value for leaf, value in pairs]
    )
    return keras.Model(inputs, dense_layers(features, hidden_sizes, activation))


def _build_standard(
    space: spaces.Space, hidden_sizes: Sequence[int], activation: str, layers: _Convolutions
) -> keras.Model:
    if _has_text_and_map(space):
        return _build_gated(space, hidden_sizes, activation, layers)
    return _build(space, hidden_sizes, activation, lambda leaf: isinstance(leaf, Image), layers)


def dense(
    space: spaces.Space, hidden_sizes: Sequence[int] = (64, 64), activation: str = "tanh"
) -> keras.Model:
    """Builds a multilayer perceptron over all leaves of the observation, flattened and joined.

    Args:
        space: The encoded observation space.
        hidden_sizes: The width of each dense layer.
        activation: The Keras name of their activation.

    Returns:
        A model from a batch of encoded observations to features [N, width].
    """
    return _build(space, hidden_sizes, activation, lambda leaf: False)


def conv(
    space: spaces.Space, hidden_sizes: Sequence[int] = (512,), activation: str = "relu"
) -> keras.Model:
    """Builds convolutions over every leaf with three axes, then dense layers over all leaves.

    The convolutions are those of Mnih et al. 2015, or smaller ones for sides below 36 pixels.

    Args:
        space: The encoded observation space.
        hidden_sizes: The width of each dense layer.
        activation: The Keras name of their activation. The convolutions use ReLU.

    Returns:
        A model from a batch of encoded observations to features [N, width].

    Raises:
        UsageError: If no leaf has the shape [height, width, channels].
    """
    if not any(len(leaf.shape) == 3 for leaf in leaf_spaces(space)):
        raise UsageError(f"The conv network needs [height, width, channels] input, not {space}.")
    return _build(space, hidden_sizes, activation, lambda leaf: len(leaf.shape) == 3)


def standard(
    space: spaces.Space, hidden_sizes: Sequence[int] = (64, 64), activation: str = "tanh"
) -> keras.Model:
    """Builds the default network: convolutions over any images, then dense layers over all leaves.

    Where there is text and a grid or a picture, it is `film`.

    Args:
        space: The encoded observation space, which marks the leaves that are images.
        hidden_sizes: The width of each dense layer.
        activation: The Keras name of their activation. The convolutions use ReLU.

    Returns:
        A model from a batch of encoded observations to features [N, width].
    """
    return _build_standard(space, hidden_sizes, activation, _NATURE)


def light(
    space: spaces.Space, hidden_sizes: Sequence[int] = (256,), activation: str = "relu"
) -> keras.Model:
    """As `standard`, with narrower and finer convolutions for images of about 42 x 42 pixels."""
    return _build_standard(space, hidden_sizes, activation, _LIGHT)
