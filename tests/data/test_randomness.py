import collections

import numpy as np
import pytest
import tensorflow as tf

from lockstep.data import randomness
from lockstep.data.loops import compiled

SEED = tf.constant([3, 7], tf.int64)


@pytest.mark.parametrize("size", [1, 2, 7, 64, 1000])
def test_permutations_hold_each_index_once_and_agree_with_xla(size):
    rows = randomness.permutations(SEED, 5, size).numpy()
    np.testing.assert_array_equal(np.sort(rows), np.tile(np.arange(size), (5, 1)))
    np.testing.assert_array_equal(
        compiled(lambda seed: randomness.permutations(seed, 5, size))(SEED), rows
    )


def test_any_two_indices_share_a_minibatch_about_as_often_as_any_others():
    halves = np.argsort(randomness.permutations(SEED, 4000, 12).numpy()) // 6
    together = (halves[:, :, None] == halves[:, None]).mean(0)[~np.eye(12, dtype=bool)]
    np.testing.assert_allclose(together, 5 / 11, atol=0.04)


def test_streams_differ_by_seed_name_and_position():
    streams = [randomness.RandomStream(*key) for key in ((0, "a"), (0, "b"), (1, "a"))]
    draws = collections.Counter(float(randomness.uniform(own.next(), [])) for own in streams * 3)
    assert len(draws) == 9
