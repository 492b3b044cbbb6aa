"""Loops that compile under XLA, trace their body once, and also run eagerly."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from .errors import UsageError
from .tensors import gather
from .transition import Nest

Metrics = dict[str, tf.Tensor]
_USUAL_METRICS = 16
_compile_parts: contextvars.ContextVar[tuple[Callable | None, bool]] = contextvars.ContextVar(
    "compile_parts", default=(None, False)
)


def compiled(function: Callable[..., Any], *, xla: bool = True) -> Any:
    """`tf.function` as Lockstep uses it. Without AutoGraph, tracing is several times faster."""
    return tf.function(function, jit_compile=xla, autograph=False)


@contextlib.contextmanager
def fusing(compile: Callable | None, *, networks: bool = False) -> Iterator[None]:
    """A block that traces outside XLA, and has `compile` make a program of each `fused` part.

    With `networks`, it does so for each `compilable` part too.
    """
    token = _compile_parts.set((compile, networks))
    try:
        yield
    finally:
        _compile_parts.reset(token)


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks many passes over much data, which XLA makes into one. It must need no gradient."""
    compile, _ = _compile_parts.get()
    return compile(fusing(None)(function)) if compile else function


def compilable(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `fused`, for a part that runs networks, in an update that calls Python elsewhere."""
    _, networks = _compile_parts.get()
    return fused(function) if networks else function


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


def as_scalars(metrics: Metrics) -> Metrics:
    """The metrics as float32 scalars. Each may be a tensor, an array or a number, of any type."""

    def scalar(name: str, value: tf.Tensor) -> tf.Tensor:
        value = tf.cast(value, tf.float32)
        if value.shape.num_elements() not in (1, None):
            raise UsageError(
                f"The metric {name!r} has the shape {value.shape}, but only single numbers are "
                "logged. Reduce it, as with tf.reduce_mean."
            )
        return value if value.shape.rank == 0 else tf.reshape(value, [])

    return {name: scalar(name, value) for name, value in metrics.items()}


class _NeedsRoom(Exception):
    """A loop's body gave more metrics than its sums have room for."""


def average_over(count: int | tf.Tensor, body: Callable[[tf.Tensor], Metrics]) -> Metrics:
    """Runs `body(index)` `count` times and averages its scalars (0 if never run)."""
    if tf.executing_eagerly():
        rows = [as_scalars(body(index)) for index in tf.range(count)]
        return {name: tf.reduce_mean([row.get(name, 0.0) for row in rows]) for name in merged(rows)}
    names: list[str] = []

    def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        metrics = as_scalars(body(index))
        names[:] = metrics
        if len(names) > total.shape[0]:
            raise _NeedsRoom
        padding = [0.0] * (total.shape[0] - len(names))
        return index + 1, total + tf.stack([*metrics.values(), *padding])

    def add_up(width: int) -> tf.Tensor:
        start = (tf.constant(0), tf.zeros(width))
        return tf.while_loop(lambda index, _: index < count, step, start, parallel_iterations=1)[1]

    # The names are known only once the body is traced. A guess saves tracing it twice.
    try:
        total = add_up(_USUAL_METRICS)
    except _NeedsRoom:
        total = add_up(len(names))
    mean = total / tf.maximum(tf.cast(count, tf.float32), 1.0)
    return dict(zip(names, tf.unstack(mean), strict=False))
