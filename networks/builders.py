"""Builders: functions from an encoded observation space to a Keras model that gives features."""

import math
import warnings
from collections.abc import Callable, Sequence

import keras
from gymnasium import spaces

from ..data.errors import UsageError
from ..data.spaces import map_space
from ..data.transition import Nest
from .keras_models.defaults import keras_defaults
from .leaf_encoders import Image

Builder = Callable[[spaces.Space, Sequence[int], str], keras.Model]
"""`builder(space, hidden_sizes, activation)`."""

# Inputs are matched by structure. They have no names, since a Dict's keys need not be valid ones.
warnings.filterwarnings("ignore", "When providing `inputs` as a dict", module="keras")

_Convolutions = tuple[tuple[int, int, int], ...]
"""The filters, kernel and stride of each."""
_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015.
_LIGHT = ((16, 4, 2), (32, 4, 2), (32, 3, 1))
_SMALL = ((16, 3, 2), (32, 3, 1))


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
        features = keras.layers.Dense(size, activation, kernel_initializer=orthogonal())(features)
    return features if hidden_sizes else keras.layers.Identity()(features)


@keras_defaults()
def conv_layers(image: keras.KerasTensor, if_large: _Convolutions = _NATURE) -> keras.KerasTensor:
    """Applies new ReLU convolutions, sized for the symbolic image [N, height, width, channels]."""
    layers, padding = (if_large, "valid") if min(image.shape[1:3]) >= 36 else (_SMALL, "same")
    for filters, kernel, stride in layers:
        image = keras.layers.Conv2D(
            filters, kernel, stride, padding, activation="relu", kernel_initializer=orthogonal()
        )(image)
    return image


def _build(
    space: spaces.Space,
    hidden_sizes: Sequence[int],
    activation: str,
    convolve: Callable[[spaces.Box], bool],
    layers: _Convolutions = _NATURE,
) -> keras.Model:
    inputs = keras_inputs(space)
    pairs = zip(leaf_spaces(space), keras.tree.flatten(inputs), strict=True)
    features = join(
        [conv_layers(value, layers) if convolve(leaf) else value for leaf, value in pairs]
    )
    return keras.Model(inputs, dense_layers(features, hidden_sizes, activation))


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

    Args:
        space: The encoded observation space, which marks the leaves that are images.
        hidden_sizes: The width of each dense layer.
        activation: The Keras name of their activation. The convolutions use ReLU.

    Returns:
        A model from a batch of encoded observations to features [N, width].
    """
    return _build(space, hidden_sizes, activation, lambda leaf: isinstance(leaf, Image))


def light(
    space: spaces.Space, hidden_sizes: Sequence[int] = (256,), activation: str = "relu"
) -> keras.Model:
    """As `standard`, with narrower and finer convolutions for images of about 42 x 42 pixels."""
    return _build(space, hidden_sizes, activation, lambda leaf: isinstance(leaf, Image), _LIGHT)
