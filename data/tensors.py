"""Operations on nests of tensors that share their leading axes."""

import tensorflow as tf
from gymnasium import spaces

from .spaces import array_dtype, map_space
from .transition import Nest


def tensor_specs(space: spaces.Space, *batch_shape: int | None) -> Nest:
    """The `TensorSpec`s of a batch of the space's values."""
    return map_space(
        lambda leaf: tf.TensorSpec((*batch_shape, *leaf.shape), array_dtype(leaf)), space
    )


def batch_size(nest: Nest) -> int | tf.Tensor:
    """The length of the first axis: a number where it is known while tracing."""
    leaf = tf.nest.flatten(nest)[0]
    return tf.shape(leaf)[0] if leaf.shape[0] is None else leaf.shape[0]


def where(condition: tf.Tensor, chosen: Nest, otherwise: Nest) -> Nest:
    """Row by row, `chosen` where `condition` holds. `condition` has the leading axes only."""

    def select(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        new_axes = (None,) * (len(left.shape) - len(condition.shape))
        return tf.where(condition[(..., *new_axes)], left, right)

    return tf.nest.map_structure(select, chosen, otherwise)


def gather(nest: Nest, indices: tf.Tensor | int) -> Nest:
    """The given rows of every leaf."""
    return tf.nest.map_structure(lambda leaf: tf.gather(leaf, indices), nest)


def merge_axes(nest: Nest) -> Nest:
    """[A, B, ...] -> [A * B, ...]."""
    return tf.nest.map_structure(
        lambda leaf: tf.reshape(leaf, [leaf.shape[0] * leaf.shape[1], *leaf.shape[2:]]), nest
    )


def split_axis(nest: Nest, first: int) -> Nest:
    """[A * B, ...] -> [A, B, ...], where A is `first`."""
    return tf.nest.map_structure(
        lambda leaf: tf.reshape(leaf, [first, leaf.shape[0] // first, *leaf.shape[1:]]), nest
    )


def make_variables(nest: Nest) -> Nest:
    """Untrainable variables that start at the given values."""
    return tf.nest.map_structure(lambda leaf: tf.Variable(leaf, trainable=False), nest)


def read(variables: Nest) -> Nest:
    """The variables' present values."""
    return tf.nest.map_structure(tf.convert_to_tensor, variables)


def assign(variables: Nest, values: Nest) -> None:
    """Sets each variable to its value."""
    for variable, value in zip(tf.nest.flatten(variables), tf.nest.flatten(values), strict=True):
        variable.assign(value)


def clear(variables: Nest) -> None:
    """Sets each variable to zeros."""
    assign(variables, tf.nest.map_structure(tf.zeros_like, variables))
