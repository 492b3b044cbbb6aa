import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.networks import ActionHead, ObservationEncoder

UNIT = spaces.Box(-1, 1, (1,))


def test_a_mask_skips_box_parts_and_may_come_in_pieces():
    head = ActionHead(spaces.Tuple([spaces.Discrete(3), UNIT, spaces.Discrete(2)]))
    for mask in (np.int8([[0, 0, 1, 0, 1]]), (np.int8([[0, 0, 1]]), np.array([[False, True]]))):
        first, _, last = head.to_action(head.distribution(tf.zeros([1, 6]), mask).mode())
        assert (int(first[0]), int(last[0])) == (2, 1)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_limits_of_a_whole_type_are_no_bounds(dtype):
    head = ActionHead(spaces.Box(-np.inf, np.inf, (2,), dtype))
    small, huge = head.to_action((tf.constant([[2.2, 1e30]]),))[0].numpy()
    assert small == 2
    assert huge > 1e9


def test_the_largest_float_leaves_the_statistics_finite():
    encoder = ObservationEncoder(spaces.Box(-np.inf, np.inf, (2,)))
    rows = tf.constant([[np.finfo("float32").max, 1], [0, 3]], tf.float32)
    encoder.update(rows)
    np.testing.assert_allclose(encoder(rows), [[10, -1], [0, 1]], atol=1e-4)


def test_a_key_may_look_like_a_path():
    encoder = ObservationEncoder(spaces.Dict({"a/b": UNIT, "a": spaces.Dict(b=UNIT)}))
    assert len(encoder.kinds) == 2
