"""Loops that compile under XLA, trace their body once, and also run eagerly."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from .tensors import gather
from .transition import Nest

Metrics = dict[str, tf.Tensor]
MAX_METRICS = 16


def compiled(function: Callable[..., Any], *, xla: bool = True) -> Any:
    """`tf.function` as Lockstep uses it. Without AutoGraph, tracing is several times faster."""
    return tf.function(function, jit_compile=xla, autograph=False)


def scan(
    body: Callable[[Nest, Nest], tuple[Nest, Nest]],
    carry: Nest,
    inputs: Nest,
    *,
    outputs: Nest,
    reverse: bool = False,
) -> tuple[Nest, Nest]:
    """Runs `carry, output = body(carry, inputs[t])` along the first axis.

    `outputs` gives the shapes and types of one step's output, as tensors or specs. Returns the last
    carry and the stacked outputs.
    """
    length = tf.nest.flatten(inputs)[0].shape[0]
    arrays = [
        tf.TensorArray(spec.dtype, length, element_shape=spec.shape)
        for spec in tf.nest.flatten(outputs)
    ]

    def step(index: tf.Tensor, flat_carry: list, arrays: list) -> tuple:
        time = length - 1 - index if reverse else index
        after, output = body(tf.nest.pack_sequence_as(carry, flat_carry), gather(inputs, time))
        pairs = zip(arrays, tf.nest.flatten(output), strict=True)
        return index + 1, tf.nest.flatten(after), [array.write(time, row) for array, row in pairs]

    _, flat_carry, arrays = tf.while_loop(
        lambda index, *_: index < length,
        step,
        (tf.constant(0), tf.nest.flatten(carry), arrays),
        maximum_iterations=length,
        parallel_iterations=1,
    )
    stacked = tf.nest.pack_sequence_as(outputs, [array.stack() for array in arrays])
    return tf.nest.pack_sequence_as(carry, flat_carry), stacked


def merged(parts: Iterable[Metrics]) -> Metrics:
    """The metrics of all the parts."""
    return {name: value for part in parts for name, value in part.items()}


def average_over(count: int | tf.Tensor, body: Callable[[tf.Tensor], Metrics]) -> Metrics:
    """Runs `body(index)` `count` times and averages its scalars (0 if never run)."""
    names: list[str] = []

    def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        metrics = body(index)
        names[:] = metrics
        # The names are known only once the body is traced, so the sums have a fixed width.
        padding = [0.0] * (MAX_METRICS - len(names))
        return index + 1, total + tf.stack([*metrics.values(), *padding])

    start = (tf.constant(0), tf.zeros(MAX_METRICS))
    _, total = tf.while_loop(lambda index, _: index < count, step, start, parallel_iterations=1)
    mean = total / tf.maximum(tf.cast(count, tf.float32), 1.0)
    return dict(zip(names, tf.unstack(mean), strict=False))
