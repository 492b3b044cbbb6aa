"""The network in which a sentence gates visual features (Wu, Xu and Yang 2017)."""

import math
from collections.abc import Sequence

import keras
from gymnasium import spaces

from ..data.errors import UsageError
from .builders import conv_layers, dense_layers, join, keras_inputs, leaf_spaces, orthogonal
from .keras_models.defaults import keras_defaults
from .leaf_encoders import Image

_LANGUAGE_KEYS = ("query", "sentence", "language", "instruction", "mission", "text", "goal")
_VISUAL_KEYS = ("visual", "image", "pixels", "camera", "features", "observation")
_LEAST_LENGTH = 1e-7


def _choose(
    space: spaces.Dict, given: str | None, usual: Sequence[str], taken: str | None
) -> str | None:
    if given is not None and given not in space.spaces:
        raise UsageError(f"The observation has no {given!r}, only {', '.join(space.spaces)}.")
    return given or next((key for key in usual if key in space.spaces and key != taken), None)


def _unit(features: keras.KerasTensor) -> keras.KerasTensor:
    """Rows of length 1. Keras' `UnitNormalization` has a NaN gradient at zeros and at huge rows."""
    ops = keras.ops
    scaled = features / ops.maximum(ops.max(ops.abs(features), -1, keepdims=True), _LEAST_LENGTH)
    return scaled / ops.sqrt(ops.maximum(ops.sum(ops.square(scaled), -1, keepdims=True), 1.0))


@keras_defaults()
def fusion(
    space: spaces.Space,
    hidden_sizes: Sequence[int] = (1024, 1024),
    activation: str = "relu",
    *,
    language: str | None = None,
    visual: str | None = None,
) -> keras.Model:
    """Dense layers over `unit(relu(W language + b) * visual)`, joined with the other keys.

    Args:
        space: An encoded Dict space with two keys or more. Images pass through convolutions first.
        hidden_sizes, activation: Of the dense layers.
        language, visual: The two keys. By default they are found by name, such as `query` and
            `visual`; failing that, the widest key is the visual one and the next the language.
    """
    if not isinstance(space, spaces.Dict) or len(space.spaces) < 2:
        raise UsageError(
            f"The fusion network needs a Dict observation of two keys or more, not {space}."
        )
    language = _choose(space, language, _LANGUAGE_KEYS, visual)
    visual = _choose(space, visual, _VISUAL_KEYS, language)
    others = sorted(
        (key for key in sorted(space.spaces) if key not in (language, visual)),
        key=lambda key: -sum(math.prod(leaf.shape) for leaf in leaf_spaces(space[key])),
    )
    visual = visual or others.pop(0)
    language = language or others.pop(0)
    inputs = keras_inputs(space)

    def vector(key: str) -> keras.KerasTensor:
        pairs = zip(leaf_spaces(space[key]), keras.tree.flatten(inputs[key]), strict=True)
        return join(
            [conv_layers(value) if isinstance(leaf, Image) else value for leaf, value in pairs]
        )

    seen = vector(visual)
    # The gates start open, since one that starts shut for a sentence never learns to open.
    gates = keras.layers.Dense(
        seen.shape[-1], "relu", kernel_initializer=orthogonal(0.1), bias_initializer="ones"
    )(vector(language))
    fused = _unit(keras.layers.Multiply()([gates, seen]))
    features = join([fused, *map(vector, sorted(others))])
    return keras.Model(inputs, dense_layers(features, hidden_sizes, activation))
