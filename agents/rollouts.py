"""Running networks over a rollout, for the agents that learn from it directly."""

from collections.abc import Callable

import tensorflow as tf

from ..data import randomness, tensors
from ..data.loops import scan
from ..data.transition import Nest, Transition
from ..networks.network import Network
from .settings import EpochSettings


def over_time(network: Network, inputs: Nest, done: tf.Tensor, state: Nest) -> tf.Tensor:
    """The last hidden layer [time * row, width], forgetting at the end of each episode.

    `inputs` are flat, `done` is [time, row] and the first `state` is [1, row, ...].
    """
    features = network.features(inputs)
    if not network.cell:
        return features

    def step(state: tf.Tensor, row: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        hidden, state = network.remember(row[0], state)
        return tf.where(row[1][:, None], 0.0, state), hidden

    rows = (tensors.split_axis(features, done.shape[0]), done)
    return tensors.merge_axes(scan(step, state[0], rows, outputs=state[0])[1])


def next_values(
    unroll: Transition, value: tf.Tensor, after: Nest, evaluate: Callable[[Nest, Nest], tf.Tensor]
) -> tf.Tensor:
    """The value of each next observation [time, env], except where the episode terminated.

    Most are the values one step on. `evaluate` runs only on truncations and on the last step. It
    takes observations, and their rows of `after` [time * env, ...]: the state after each step.
    """
    length, count = value.shape
    following = tensors.merge_axes(unroll.next_observation)
    is_last = tf.range(length)[:, None] == length - 1

    def fill_one_each(pending: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        time = tf.reduce_max(tf.where(pending, tf.range(length)[:, None], 0), 0)
        found = evaluate(*tensors.gather((following, after), time * count + tf.range(count)))
        filled = pending & (tf.range(length)[:, None] == time)
        return pending & ~filled, tf.where(filled, found, values)

    start = (is_last | (unroll.truncated & ~unroll.terminated), tf.roll(value, -1, 0))
    return tf.while_loop(lambda pending, _: tf.reduce_any(pending), fill_one_each, start)[1]


def shuffled_rows(seed: tf.Tensor, rows: int, settings: EpochSettings) -> tf.Tensor:
    """[update, row]: the minibatches of every epoch."""
    order = randomness.permutations(seed, settings.num_epochs, rows)
    return tf.reshape(order, [-1, rows // settings.num_minibatches])


def minibatch(sequences: Nest, order: tf.Tensor, index: tf.Tensor) -> Nest:
    """The rows of each leaf [time, row, ...] that `order` has for this update."""
    if order.shape[1] == tf.nest.flatten(sequences)[0].shape[1]:
        return sequences
    rows = tf.gather(order, index)
    return tf.nest.map_structure(lambda leaf: tf.gather(leaf, rows, axis=1), sequences)
