import keras
import numpy as np
import pytest
import tensorflow as tf

from lockstep.agents import losses, returns
from lockstep.agents.optimizer import Optimizer
from lockstep.agents.settings import AgentSettings
from lockstep.data.loops import compiled

both_ways = pytest.mark.parametrize("xla", [False, True])


def normal(*shape):
    return np.random.default_rng(0).normal(0, 0.5, shape).astype("float32")


@both_ways
def test_the_clipped_loss_matches_its_two_cases(xla):
    new, old, advantage = normal(3, 200)
    pairs = zip(np.exp(new - old), advantage, strict=True)
    expected = [-own * (min(ratio, 1.2) if own > 0 else max(ratio, 0.8)) for ratio, own in pairs]
    loss = compiled(losses.clipped_policy_loss, xla=xla)(new, old, advantage, clip=0.2)
    np.testing.assert_allclose(loss, expected, rtol=1e-5)


@pytest.mark.parametrize(("kl", "extra"), [(0.015, 0), (0.05, 1000 * 0.03**2)])
def test_the_kl_loss_has_its_steep_term_only_past_the_cutoff(kl, extra):
    new, old, advantage = map(tf.constant, normal(3, 8))
    loss = losses.kl_policy_loss(
        new, old, advantage, tf.fill([8], kl), beta=2.0, cutoff=0.02, cutoff_weight=1000
    )
    np.testing.assert_allclose(loss, -np.exp(new - old) * advantage + 2 * kl + extra, rtol=1e-4)


@pytest.mark.parametrize(("kl", "weight"), [(0.006, 2.0), (0.01, 3.0), (0.014, 4.5)])
def test_the_kl_weight_follows_the_kl(kl, weight):
    assert float(losses.adapt_kl_weight(3.0, tf.constant(kl), target=0.01)) == pytest.approx(weight)


def test_a_column_is_not_broadcast_against_a_row():
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        losses.squared_error(tf.zeros([4]), tf.zeros([4, 1]))


def test_the_huber_error_matches_keras():
    value, target = 5 * normal(2, 50)
    np.testing.assert_allclose(
        losses.huber_error(value, target),
        keras.losses.huber(target[:, None], value[:, None]),
        rtol=1e-5,
    )


@both_ways
def test_advantages_are_the_weighted_sum_of_errors_up_to_the_episodes_end(xla):
    reward, value, next_value, coin = normal(4, 30, 3)
    done, terminated = coin > 0.3, coin > 0.6
    expected = np.zeros_like(reward)
    for start, env in np.ndindex(reward.shape):
        for time in range(start, 30):
            error = (
                reward[time, env]
                + 0.9 * next_value[time, env] * (not terminated[time, env])
                - value[time, env]
            )
            expected[start, env] += (0.9 * 0.8) ** (time - start) * error
            if done[time, env]:
                break
    found = compiled(returns.generalized_advantages, xla=xla)(
        reward, value, next_value, terminated, done, discount=0.9, gae_lambda=0.8
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_n_step_target_bootstraps_unless_terminated():
    rewards = tf.constant([[1.0, 2, 4], [1, 2, 0], [1, 0, 0]])
    target = returns.n_step_target(
        rewards,
        tf.constant([3, 2, 1]),
        tf.constant([False, False, True]),
        tf.fill([3], 8.0),
        discount=0.5,
    )
    assert target.numpy().tolist() == [4, 4, 1]


@pytest.mark.parametrize("values", [[0.0] * 4, [1e3 / 3] * 7, [5.0]])
def test_standardising_equal_values_gives_about_zero(values):
    np.testing.assert_allclose(returns.standardize(tf.constant(values)), 0, atol=1e-2)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("adam", lambda: keras.optimizers.Adam(0.01, epsilon=1e-8, global_clipnorm=0.5)),
        (
            "amsgrad",
            lambda: keras.optimizers.Adam(0.01, epsilon=1e-8, amsgrad=True, global_clipnorm=0.5),
        ),
        (
            "rmsprop",
            lambda: keras.optimizers.RMSprop(0.01, rho=0.99, epsilon=1e-16, global_clipnorm=0.5),
        ),
    ],
)
def test_the_optimizer_takes_the_same_steps_as_keras(name, reference):
    ours, theirs = ([keras.Variable(normal(3, 2)), keras.Variable(normal(4))] for _ in range(2))
    optimizer, reference = (
        Optimizer(ours, AgentSettings(optimizer=name, optimizer_epsilon=1e-8)),
        reference(),
    )
    for size in (3.0, 0.01, 0.3, 0.01):
        optimizer.minimize(
            lambda size=size: (size * sum(tf.reduce_sum(own.value**2) for own in ours), {}), 0.01
        )
        reference.apply([2 * size * own.value for own in theirs], theirs)
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own.numpy(), other.numpy(), atol=1e-5)


@both_ways
@pytest.mark.parametrize("threshold", [0.1, 1.0])
def test_the_quantile_loss_and_its_gradient_match_a_loop_over_pairs(xla, threshold):
    quantiles, targets = normal(6, 4), 3 * normal(7, 6)[::-1]

    def by_hand(quantiles):
        total = np.zeros(6)
        for row, index, other in np.ndindex(6, 4, 7):
            error, level = targets[other, row] - quantiles[row, index], (index + 0.5) / 4
            is_small = abs(error) <= threshold
            huber = error**2 / 2 if is_small else threshold * (abs(error) - threshold / 2)
            total[row] += abs(level - (error < 0)) * huber / threshold / 28
        return total

    def with_gradient(quantiles):
        with tf.GradientTape() as tape:
            tape.watch(quantiles)
            loss = losses.quantile_huber_loss(quantiles, tf.constant(targets), threshold=threshold)
        return loss, tape.gradient(loss, quantiles)

    loss, gradient = compiled(with_gradient, xla=xla)(tf.constant(quantiles))
    np.testing.assert_allclose(loss, by_hand(quantiles), rtol=1e-5)
    slopes = [(by_hand(quantiles + h) - by_hand(quantiles - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(gradient, np.transpose(slopes), atol=1e-5)


@both_ways
def test_projection_shares_each_mass_between_its_neighbours(xla):
    values, masses = 4 * normal(20, 5), np.random.default_rng(1).dirichlet(np.ones(5), 20)
    values[0] = [-1, 0, 1, 2, 3]  # Exactly on the atoms, where floor and ceiling are the same.
    expected = np.zeros((20, 5))
    for row, index in np.ndindex(20, 5):
        place = np.clip(values[row, index], -1, 3) + 1
        lower = min(int(place), 3)
        expected[row, lower] += masses[row, index] * (lower + 1 - place)
        expected[row, lower + 1] += masses[row, index] * (place - lower)
    arguments = map(tf.constant, (values, np.float32(masses), -1.0, 3.0))
    found = compiled(losses.project_onto_atoms, xla=xla)(*arguments)
    np.testing.assert_allclose(found, expected, atol=1e-6)
