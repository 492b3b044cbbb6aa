"""The default discriminator of GAIL, which scores each frame of a window."""

from collections.abc import Sequence

import keras
from gymnasium import spaces

from .builders import conv_layers, keras_inputs, leaf_spaces, orthogonal
from .keras_models.defaults import keras_defaults
from .leaf_encoders import Image

_KERNEL = 3


@keras_defaults()
def frames(
    space: spaces.Space, hidden_sizes: Sequence[int] = (64, 64), activation: str = "tanh"
) -> keras.Model:
    """From leaves [N, window, ...] to scores [N, window], by causal convolutions over time.

    Each layer looks three times as far back as the last, while the window is that long.
    """
    inputs = keras_inputs(space)
    parts = []
    for leaf, value in zip(leaf_spaces(space), keras.tree.flatten(inputs), strict=True):
        window, *shape = leaf.shape
        if isinstance(leaf, Image):
            pictures = conv_layers(keras.ops.reshape(value, (-1, *shape)))
            value = keras.ops.reshape(pictures, (-1, window, *pictures.shape[1:]))
        parts.append(keras.layers.Reshape((window, -1))(value))
    features = keras.layers.Concatenate()(parts)
    window = features.shape[1]
    for depth, size in enumerate(hidden_sizes):
        # As shifted copies and a dense layer, so that a window of one frame costs no more.
        shifts = [step * _KERNEL**depth for step in range(1, _KERNEL)]
        earlier = [
            keras.layers.ZeroPadding1D((shift, 0))(features[:, :-shift])
            for shift in shifts
            if shift < window
        ]
        if earlier:
            features = keras.layers.Concatenate()([features, *earlier])
        features = keras.layers.Dense(size, activation, kernel_initializer=orthogonal())(features)
    scores = keras.layers.Dense(1, kernel_initializer=orthogonal(0.1))(features)
    return keras.Model(inputs, keras.layers.Flatten()(scores))
