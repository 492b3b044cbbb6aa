"""Running anyone's Keras model inside compiled programs, as Keras itself would run it."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf
from keras import layers

from ...data.errors import UsageError
from ...data.loops import compiled
from ...data.transition import Nest
from ..normalizers import AllMean, alone
from . import onednn
from .defaults import keras_defaults
from .naming import inner_layers

SHORT_SEQUENCE, LONG_SEQUENCE = 16, 256
_TABLES = (layers.IntegerLookup, layers.StringLookup, layers.TextVectorization)

_added_losses: contextvars.ContextVar[dict[keras.Model, list[tf.Tensor]] | None] = (
    contextvars.ContextVar("added_losses", default=None)
)


class _FreshNormalization:
    """A `Normalization`'s call, from its weights as they are now.

    Keras works from a copy of them, which loading, following or passing in weights leaves stale.
    """

    def __init__(self, layer: layers.Normalization) -> None:
        self._layer = layer

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        layer = self._layer
        copies = layer.mean, layer.variance
        try:
            layer.finalize_state()
            return type(layer).call(layer, inputs)
        finally:
            layer.mean, layer.variance = copies


def check_layers(model: keras.Layer) -> None:
    """Refuses the layers whose state cannot be compiled, saved and exported."""
    for layer in [model, *inner_layers(model)]:
        if isinstance(layer, _TABLES):
            raise UsageError(
                f"The network's {type(layer).__name__} layer keeps a lookup table, which XLA "
                "cannot compile and checkpoints do not hold. Look the values up in the "
                "environment or a wrapper, and give them a Discrete space."
            )
        if isinstance(layer, layers.RNN) and layer.stateful:
            raise UsageError(
                f"The network's {type(layer).__name__} layer is stateful, so it would carry "
                "memory between unrelated batches. Use --recurrent_size or --frame_stack instead."
            )


def _sequence_length(layer: layers.RNN) -> int | None:
    built = layer.get_build_config() or {}
    shape = built.get("input_shape") or built.get("shapes_dict", {}).get("sequences_shape")
    return shape[1] if shape and isinstance(shape[1], int) else None


def adopt(model: keras.Model, unroll_up_to: int = SHORT_SEQUENCE) -> keras.Model:
    """Readies a built model, in place, for compiling and exporting. What it computes is the same.

    Args:
        model: From any builder.
        unroll_up_to: Recurrent layers over at most this many steps run without a loop, which
            TFLite cannot convert and XLA cannot differentiate twice.
    """
    check_layers(model)
    for layer in inner_layers(model):
        if isinstance(layer, layers.Normalization):
            layer.call = _FreshNormalization(layer)  # type: ignore
        if isinstance(layer, layers.GRU | layers.LSTM):
            # XLA cannot compile cuDNN's operations, and a CPU cannot load an export with them.
            layer.use_cudnn = False  # type: ignore
        if isinstance(layer, layers.RNN) and (length := _sequence_length(layer)):
            layer.unroll = layer.unroll or length <= unroll_up_to
    return model


def operations_of(model: keras.Model) -> set[str]:
    """The types of the TensorFlow operations that the model runs."""
    specs = keras.tree.map_structure(
        lambda leaf: tf.TensorSpec([1, *leaf.shape[1:]], leaf.dtype), model.input
    )
    call = compiled(lambda inputs: infer(model, inputs), xla=False)
    return {
        operation.type for operation in call.get_concrete_function(specs).graph.get_operations()
    }


def infer(model: keras.Model, inputs: Nest, training: bool = False) -> tf.Tensor:
    """The model's output, as float32 under mixed precision too."""
    with keras_defaults(), onednn.layers_of(model):
        outputs = model(inputs, training=training)
    if (added := _added_losses.get()) is not None:
        # Keras lists the weights' penalties last. The optimizer adds those once for each update.
        penalties = sum(bool(weight.regularizer) for weight in model.trainable_weights)
        losses = model.losses[: -penalties or None]
        terms = [tf.cast(tf.reduce_sum(loss), tf.float32) for loss in losses]
        if terms:
            added.setdefault(model, []).append(tf.add_n(terms))
    return tf.cast(outputs, tf.float32)


@contextlib.contextmanager
def added_losses(weights: Sequence[tf.Variable]) -> Iterator[list[tf.Tensor]]:
    """A list that holds, after the block, what `add_loss` and activity regularizers gave in it.

    It has the mean over the calls of `infer` for each model that has some of these `weights`.
    """
    added, means = {}, []
    token = _added_losses.set(added)
    try:
        yield means
    finally:
        _added_losses.reset(token)
    trained = set(map(id, weights))
    means += [
        tf.add_n(calls) / len(calls)
        for model, calls in added.items()
        if any(id(weight.value) in trained for weight in model.trainable_weights)
    ]


def _statistics(model: keras.Model) -> list[keras.Variable]:
    return [weight for weight in model.weights if weight.name.startswith(("moving_", "renorm_"))]


def share_statistics(model: keras.Model, all_mean: AllMean) -> None:
    """Averages the running statistics of batch normalisation over the replicas."""
    for weight in _statistics(model):
        weight.assign(all_mean(weight.value))


def update_statistics(model: keras.Model, inputs: Nest, all_mean: AllMean = alone) -> None:
    """Lets the layers that adapt in training mode, as batch normalisation does, see a batch."""
    is_spectral = any(
        isinstance(layer, layers.SpectralNormalization) for layer in inner_layers(model)
    )
    if _statistics(model) or is_spectral:
        with keras_defaults():
            model(inputs, training=True)
    share_statistics(model, all_mean)
