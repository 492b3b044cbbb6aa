"""Losses as pure functions. Every tensor is [N], and so is the result unless it says otherwise."""

import tensorflow as tf

from ..data.loops import fused, scan


def _like(tensor: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """A constant of `other`'s shape. [N] against [N, 1] would broadcast silently."""
    return tf.stop_gradient(tf.ensure_shape(tensor, other.shape))


def policy_gradient_loss(log_prob: tf.Tensor, advantage: tf.Tensor) -> tf.Tensor:
    """The likelihood-ratio loss (Williams 1992)."""
    return -log_prob * _like(advantage, log_prob)


def clipped_policy_loss(
    log_prob: tf.Tensor, old_log_prob: tf.Tensor, advantage: tf.Tensor, *, clip: tf.Tensor | float
) -> tf.Tensor:
    """PPO's pessimistic policy loss (Schulman et al. 2017, eq. 7)."""
    ratio = tf.exp(log_prob - _like(old_log_prob, log_prob))
    advantage = _like(advantage, log_prob)
    return -tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage)


def kl_policy_loss(
    log_prob: tf.Tensor,
    old_log_prob: tf.Tensor,
    advantage: tf.Tensor,
    kl: tf.Tensor,
    *,
    beta: tf.Tensor | float,
    cutoff: float,
    cutoff_weight: float,
) -> tf.Tensor:
    """BatchPPO's loss (Hafner et al. 2017): a KL penalty, steep once mean KL is past `cutoff`."""
    ratio = tf.exp(log_prob - _like(old_log_prob, log_prob))
    excess = tf.nn.relu(tf.reduce_mean(kl) - cutoff)
    penalty = beta * tf.ensure_shape(kl, log_prob.shape) + cutoff_weight * tf.square(excess)
    return -ratio * _like(advantage, log_prob) + penalty


def adapt_kl_weight(beta: tf.Tensor, kl: tf.Tensor, *, target: float) -> tf.Tensor:
    """The next penalty weight, a scalar. It is bounded so that it can always come back."""
    factor = tf.where(kl > 1.3 * target, 1.5, tf.where(kl < 0.7 * target, 1 / 1.5, 1.0))
    return tf.clip_by_value(beta * factor, 1e-4, 1e4)


def squared_error(value: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """`(value - target)^2`."""
    return tf.square(value - _like(target, value))


def huber_error(value: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Half the squared error up to an error of 1, and linear beyond."""
    error = tf.abs(value - _like(target, value))
    quadratic = tf.minimum(error, 1.0)
    return quadratic * (error - 0.5 * quadratic)


def quantile_huber_loss(quantiles: tf.Tensor, targets: tf.Tensor, *, threshold: float) -> tf.Tensor:
    """The mean over all pairs of `quantiles` [N, K] and `targets` [M, N] (Dabney et al. 2018).

    Quantile k is at the level (k + 1/2) / K. The loss is their eq. 10, divided by the `threshold`.
    """
    rows, count = quantiles.shape
    levels = (tf.range(count, dtype=tf.float32)[:, None] + 0.5) / count

    def sum_over_targets(columns: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The losses and their slopes [K, N]. All pairs at once take XLA five times as long."""

        def add(sums: tuple[tf.Tensor, tf.Tensor], target: tf.Tensor) -> tuple[tuple, tuple]:
            error = target - columns
            clipped = tf.clip_by_value(error, -threshold, threshold)
            pull = tf.where(error < 0, 1 - levels, levels) * clipped
            return (sums[0] + pull * (error - clipped / 2), sums[1] - pull), ()

        return scan(add, (tf.zeros_like(columns),) * 2, targets, outputs=())[0]

    columns, targets = tf.transpose(quantiles), tf.ensure_shape(targets, [None, rows])
    fixed = tf.stop_gradient(columns)
    losses, slopes = fused(sum_over_targets)(fixed, tf.stop_gradient(targets))
    # The second term is 0, and carries the gradient.
    return tf.reduce_mean(losses + slopes * (columns - fixed), 0) / (threshold * targets.shape[0])


def project_onto_atoms(
    returns: tf.Tensor, probabilities: tf.Tensor, low: tf.Tensor, high: tf.Tensor
) -> tf.Tensor:
    """A distribution [N, K], moved onto K even atoms (Bellemare et al. 2017, eq. 7).

    Each return's probability is shared between its neighbours, or goes to the nearer end.
    """
    count = returns.shape[1]
    place = (tf.clip_by_value(returns, low, high) - low) * ((count - 1) / (high - low))
    share = tf.nn.relu(1 - tf.abs(place[:, :, None] - tf.range(count, dtype=tf.float32)))
    return tf.einsum("nj,nji->ni", probabilities, share)


def kl_divergence(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """The cross-entropy of `logits` [N, K], less the entropy of the `target` probabilities."""
    target = _like(target, logits)
    return tf.reduce_sum(tf.math.xlogy(target, target) - target * tf.nn.log_softmax(logits), 1)
