"""Encoders and heads on readings and spaces that are far from the usual."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from lockstep.data.frame_stacks import stacked_space
from lockstep.data.loops import compiled
from lockstep.networks import ActionHead, ObservationEncoder

MOST = np.finfo("float32").max
UNEVEN = spaces.MultiDiscrete([5000] + [2] * 200, start=[-3] + [1] * 200)


def encoder_after(batches, space=None, **options):
    encoder = ObservationEncoder(space or spaces.Box(-np.inf, np.inf, (1,)), **options)
    update = compiled(encoder.update, xla=False)
    for batch in np.float32(batches):
        update(batch)
    return lambda *values: encoder(np.float32(values)).numpy().ravel()


@pytest.mark.parametrize("rows", [16, 2000])
@pytest.mark.parametrize(
    ("outlier", "share"), [(MOST, 0.001), (MOST, 0.3), (1e9, 0.005), (-999, 0.001)]
)
def test_outliers_leave_the_usual_readings_their_scale(outlier, share, rows):
    random = np.random.default_rng(0)
    readings = random.normal(1000, 5, (8000 // rows, rows, 1))
    readings[random.random(readings.shape) < share] = readings[0, 0] = outlier
    low, high, far = encoder_after(readings)(995, 1005, outlier)
    assert (low, high, abs(far)) == pytest.approx((-1, 1, 10), abs=0.25)


@pytest.mark.parametrize("rows", [16, 500, 32_000])
@pytest.mark.parametrize("share", [0.03, 0.1])
def test_occasional_events_of_many_sizes_are_no_outliers(share, rows):
    random = np.random.default_rng(0)
    shape = (32_000 // rows, rows, 1)
    readings = random.normal(0, 1e-3, shape)
    readings += (random.random(shape) < share) * random.uniform(1, 3, shape)
    expected = (np.array([1, 3]) - readings.mean()) / readings.std()
    np.testing.assert_allclose(encoder_after(readings)(1, 3), expected, rtol=0.2)


def test_a_burst_of_outliers_does_little_but_a_lasting_change_is_followed():
    readings = np.random.default_rng(0).normal(size=(400, 64, 1))
    readings[200, :] = 1e9
    assert encoder_after(readings)(1)[0] > 0.1
    readings[200:] = 1e6 * readings[:200]
    assert encoder_after(readings)(1e6)[0] == pytest.approx(np.sqrt(2), rel=0.1)


def test_a_feature_that_is_seldom_on_is_no_outlier():
    readings = np.zeros((10, 100, 1))
    readings[1:, :2] = 1e-4
    on = (1e-4 - readings.mean()) / readings.std()
    assert encoder_after(readings)(1e-4)[0] == pytest.approx(on, rel=0.01)


@pytest.mark.parametrize("constant", [0, 0.1, 1234.567])
def test_a_flicker_in_a_constant_feature_is_not_blown_up(constant):
    encode = encoder_after(np.full((3, 1000, 1), constant))
    np.testing.assert_allclose(encode(constant, constant + 1e-3), 0, atol=2e-3)
    assert encoder_after(np.zeros((3, 1000, 1)), version=1)(1e-3) == 10


def test_small_changes_in_a_large_reading_are_kept():
    readings = 1e6 + np.random.default_rng(0).integers(2, size=(4, 500, 1))
    np.testing.assert_allclose(encoder_after(readings)(1e6, 1e6 + 1), [-1, 1], atol=0.3)


@pytest.mark.parametrize("bound", [100, 1e6, np.inf])
def test_a_grid_with_loose_bounds_is_scaled_by_the_values_of_each_channel(bound):
    space = spaces.Box(-bound, bound, (10, 8, 4))
    grids = np.random.default_rng(0).normal(0, [1e-3, 1, 10, 0], (2, 20, *space.shape))
    grids[0, 0, 0, 0] = MOST
    encode = encoder_after(grids, space)
    np.testing.assert_allclose(encode(*grids[1]).reshape(-1, 4).std(0), [1, 1, 1, 0], atol=0.05)
    assert np.abs(encode(*grids[0])).max() < 100


def test_a_stored_run_keeps_its_encoding():
    grid = ObservationEncoder(spaces.Box(-1e6, 1e6, (8, 8, 1)), version=1)
    assert (grid.variables(), float(grid(tf.zeros([1, 8, 8, 1]))[0, 0, 0, 0])) == ({}, 0.5)
    uneven = spaces.MultiDiscrete([500] + [2] * 20)
    assert ObservationEncoder(uneven, version=1).space.shape == (21, 500)


@pytest.mark.parametrize("frames", [1, 3])
def test_uneven_choices_are_encoded_in_their_real_size(frames):
    space = stacked_space(UNEVEN, frames) if frames > 1 else UNEVEN
    encoder, value = ObservationEncoder(space, stacked=frames > 1), space.sample()
    assert encoder.space.shape == ((frames, 5400) if frames > 1 else (5400,))
    np.testing.assert_array_equal(np.ravel(encoder(value[None])), spaces.flatten(space, value))


def test_uneven_actions_cost_their_real_size_and_keep_their_distribution():
    head, random = ActionHead(UNEVEN), np.random.default_rng(0)
    first, second, uniform = random.random((3, 1, 5400), np.float32)
    policy, other = head.distribution(3 * first), head.distribution(second)
    assert sum(np.size(leaf) for leaf in tf.nest.flatten(policy)) < 5 * 5400
    p, q, noise = (np.split(row[0], UNEVEN.nvec.cumsum()[:-1]) for row in (first, second, uniform))
    p, q = [special.softmax(3 * part) for part in p], [special.softmax(part) for part in q]
    drawn = [np.argmax(odds / -np.log(part)) for odds, part in zip(p, noise, strict=True)]
    sample = policy.sample(head.noise(uniform))
    np.testing.assert_array_equal(head.to_action(sample)[0], drawn + UNEVEN.start)
    np.testing.assert_array_equal(policy.mode()[0][0], list(map(np.argmax, p)))
    expected = [
        sum(np.log(odds[choice]) for odds, choice in zip(p, drawn, strict=True)),
        sum(map(stats.entropy, p)),
        sum(map(stats.entropy, p, q, strict=True)),
    ]
    found = tf.concat([policy.log_prob(sample), policy.entropy(), policy.kl(other)], 0)
    np.testing.assert_allclose(found, expected, rtol=1e-4)
