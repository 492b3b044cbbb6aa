import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.data.errors import UsageError
from lockstep.networks import Normalizer, ObservationEncoder, conv


@pytest.mark.parametrize(
    ("space", "kind", "shape"),
    [
        (spaces.Box(0, 10, (7, 7), np.uint8), "one_hot", (7, 7, 11)),
        (spaces.Box(0, 255, (3, 40, 48), np.uint8), "image", (40, 48, 3)),
        (spaces.Box(0, 255, (40, 48), np.uint8), "image", (40, 48, 1)),
        (spaces.Box(0, 1, (40, 48, 3)), "image", (40, 48, 3)),
        (spaces.Box(-1, 1, (10, 14, 2)), "image", (10, 14, 2)),
        (spaces.Box(-1, 1, (5, 3)), "vector", (5, 3)),
        (spaces.Discrete(5, start=10), "one_hot", (5,)),
    ],
    ids=str,
)
def test_the_encoder_suits_the_space(space, kind, shape):
    encoder = ObservationEncoder(space)
    encoded = encoder(np.array([space.sample()]))
    assert (encoder.kinds, encoded.shape[1:], encoded.dtype) == ({"": kind}, shape, tf.float32)
    assert np.abs(encoded).max() <= 1.001


def test_one_part_of_an_observation_can_get_another_encoder():
    space = spaces.Dict(
        {"grid": spaces.Box(0, 10, (9, 9), np.uint8), "speed": spaces.Box(0, 1, (2,))}
    )
    assert ObservationEncoder(space, {"grid": "image"}).kinds == {
        "grid": "image",
        "speed": "vector",
    }
    with pytest.raises(UsageError, match="gird, but the observation has grid, speed"):
        ObservationEncoder(space, {"gird": "image"})


def test_conv_refuses_a_vector():
    with pytest.raises(UsageError, match="height, width, channels"):
        conv(spaces.Box(0, 1, (4,)))


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_streaming_statistics_equal_those_of_all_rows(scale):
    rows = (scale * np.random.default_rng(0).normal(100, [1, 3], (500, 2))).astype("float32")
    normalizer = Normalizer((2,))
    for batch in np.split(rows, [1, 30, 31, 400]):
        normalizer.update(tf.constant(batch))
    np.testing.assert_allclose(
        normalizer.standardize(rows), (rows - rows.mean(0)) / rows.std(0), atol=2e-3
    )


@pytest.mark.parametrize("shape", [(3, 11, 9), (11, 9, 3)])
def test_images_shrink_by_averaging_and_each_pixel_has_its_own_statistics(shape):
    pixels = np.random.default_rng(0).integers(256, size=(40, *shape), dtype=np.uint8)
    last = np.moveaxis(pixels, 1, 3) if shape[0] == 3 else pixels
    last[:, :2, :2], last[7, 0, 0] = 80, 255  # A background, which something crosses once.
    small = last[:, :10, :8].reshape(40, 5, 2, 4, 2, 3).mean((2, 4))
    space = spaces.Box(0, 255, shape, np.uint8)
    shrunk = ObservationEncoder(space, downsample=2)(tf.constant(pixels))
    np.testing.assert_allclose(shrunk, small / 255, atol=1e-6)
    encoder = ObservationEncoder(space, downsample=2, normalize_pixels=True, clip=5)
    for batch in np.split(pixels, 4):
        encoder.update(tf.constant(batch))
    expected = np.clip((small - small.mean(0)) / small.std(0), -5, 5)
    np.testing.assert_allclose(encoder(tf.constant(pixels)), expected, atol=1e-3)


@pytest.mark.parametrize("scaling", ["running", "bounds", "none"])
@pytest.mark.parametrize("shape", [(5,), (3, 5), (3,)])
def test_kept_inputs_are_encoded_as_if_there_were_no_others(shape, scaling):
    high = np.broadcast_to(np.arange(1, shape[-1] + 1, dtype=np.float32), shape)
    rows = np.random.default_rng(0).random((32, *shape), np.float32)
    cut = ObservationEncoder(spaces.Box(0, high), scaling=scaling, keep_inputs=3)
    short = ObservationEncoder(spaces.Box(0, high[..., :3]), scaling=scaling)
    cut.update(tf.constant(rows))
    short.update(tf.constant(rows[..., :3]))
    assert cut.space == short.space
    np.testing.assert_allclose(cut(tf.constant(rows)), short(tf.constant(rows[..., :3])))
    with pytest.raises(UsageError, match="keep_inputs=6"):
        ObservationEncoder(spaces.Box(0, high), keep_inputs=6)
