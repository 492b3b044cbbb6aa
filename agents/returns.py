"""Returns and advantages. Unless a docstring says otherwise, tensors are [time, environment]."""

import itertools
import operator

import tensorflow as tf

from ..data.loops import scan
from ..data.tensors import valid_mean
from ..data.transition import Nest
from ..networks.normalizers import AllMean, alone

type Factor = float | tf.Tensor
"""A number or a scalar. Products and powers are taken in its own precision."""


def discounted_sums(values: tf.Tensor, done: tf.Tensor, discount: Factor) -> tf.Tensor:
    """`sums[t] = values[t] + discount * sums[t + 1]`, within an episode and within the rollout."""

    def step(later: tf.Tensor, row: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        total = row[0] + row[1] * later
        return total, total

    zeros = tf.zeros(values.shape[1:])
    discounts = tf.where(tf.ensure_shape(done, values.shape), 0.0, tf.cast(discount, tf.float32))
    return scan(step, zeros, (values, discounts), outputs=zeros, reverse=True)[1]


def running_sums(
    values: tf.Tensor, done: tf.Tensor, discount: Factor, carry: tf.Variable
) -> tf.Tensor:
    """`sums[t] = values[t] + discount * sums[t - 1]`, within an episode.

    `carry` [environment] links one unroll to the next.
    """
    factor = tf.cast(discount, tf.float32)

    def step(earlier: tf.Tensor, row: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        total = row[0] + factor * earlier
        return tf.where(row[1], 0.0, total), total

    last, sums = scan(step, tf.convert_to_tensor(carry), (values, done), outputs=carry)
    carry.assign(last)
    return sums


def generalized_advantages(
    reward: tf.Tensor,
    value: tf.Tensor,
    next_value: tf.Tensor,
    terminated: tf.Tensor,
    done: tf.Tensor,
    *,
    discount: Factor,
    gae_lambda: Factor,
) -> tf.Tensor:
    """GAE (Schulman et al. 2016, eq. 16). With `gae_lambda` 1, the n-step return less the value.

    A truncated episode ends the sum, but still bootstraps from the value of its last observation.
    """
    future = tf.where(terminated, 0.0, tf.ensure_shape(next_value, reward.shape))
    error = reward + tf.cast(discount, tf.float32) * future - tf.ensure_shape(value, reward.shape)
    return discounted_sums(error, done, discount * gae_lambda)


def discount_powers(discount: Factor, count: int) -> tf.Tensor:
    """[count]: 1, `discount`, its square and so on."""
    powers = itertools.accumulate([discount] * (count - 1), operator.mul, initial=1.0)
    return tf.stack([tf.cast(power, tf.float32) for power in powers])


def n_step_target(
    rewards: tf.Tensor,
    steps: tf.Tensor,
    terminated: tf.Tensor,
    next_value: tf.Tensor,
    *,
    discount: Factor,
) -> tf.Tensor:
    """`sum_k discount^k rewards[k] + discount^steps next_value`.

    `rewards` is [N, n]. `next_value` is [N], or [M, N] for M returns that may follow each step.
    """
    powers = discount_powers(discount, rewards.shape[1] + 1)
    shape = [*next_value.shape[:-1][:1], *steps.shape]
    future = tf.where(terminated, 0.0, tf.ensure_shape(next_value, shape))
    return tf.reduce_sum(rewards * powers[:-1], 1) + tf.gather(powers, steps) * future


def standardize(values: tf.Tensor, all_mean: AllMean = alone, valid: Nest = ()) -> tf.Tensor:
    """Zero mean and unit deviation of the valid values, over all replicas. Equal ones give 0."""
    centre = all_mean(valid_mean(values, valid))
    deviation = tf.sqrt(all_mean(valid_mean(tf.square(values - centre), valid)))
    # The floor follows the mean, whose rounding error is all that is left of equal values.
    return (values - centre) / (deviation + 1e-4 * tf.abs(centre) + 1e-8)


def describe_returns(
    returns: tf.Tensor, probabilities: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    """A distribution along the last axis, for `Agent.describe`. Quantiles are equally likely."""
    if probabilities is None:
        probabilities = tf.ones_like(returns) / returns.shape[-1]
    return {"returns": returns, "return_probabilities": probabilities}
