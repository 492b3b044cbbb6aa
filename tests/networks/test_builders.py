"""What holds for every builder of ours."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.networks import Guide, discriminators
from lockstep.networks.builders import leaf_spaces
from lockstep.networks.leaf_encoders import Image
from lockstep.networks.normalizers import LARGEST
from lockstep.train.config.trunks import BUILDERS, make_builder


def box(*shape, kind=spaces.Box):
    return kind(-np.inf, np.inf, shape)


SPACES = {
    "standard": box(9, 8, 3, kind=Image),
    "dense": box(3, 4, 2),
    "light": box(42, 42, 2, kind=Image),
    "conv": box(9, 8, 3),
    "fusion": spaces.Dict(visual=box(4), query=box(3)),
    "film": spaces.Dict(image=box(9, 8, 3, kind=Image), goal=box(3)),
    "temporal_conv": box(4, 3),
    "residual": spaces.Dict(observation=box(3, 4)),
    "matchups": box(10, 14, 2),
    "matchup_critic": spaces.Dict(observation=box(2, 10, 14, 2)),
    "frames": spaces.Dict(observation=box(3, 9, 8, 2, kind=Image)),
}


def build(name):
    keras.utils.set_random_seed(0)
    builder = discriminators.frames if name == "frames" else make_builder(name)
    return builder(SPACES[name], (4, 4), "relu")


def inputs_of(name, model, scale=1.0):
    random = np.random.default_rng(0)
    leaves = [scale * random.uniform(-1, 1, (2, *leaf.shape)) for leaf in leaf_spaces(SPACES[name])]
    return tf.nest.pack_sequence_as(model.input, [tf.constant(leaf, tf.float32) for leaf in leaves])


@contextlib.contextmanager
def keras_json(floatx="float64"):
    """The settings that a keras.json can change. They must be the same afterwards."""
    config = keras.config
    config.set_image_data_format("channels_first")
    config.set_floatx(floatx)
    config.set_dtype_policy(floatx)
    try:
        yield
        kept = config.image_data_format(), config.floatx(), config.dtype_policy().name
        assert kept == ("channels_first", floatx, floatx)
    finally:
        config.set_image_data_format("channels_last")
        config.set_floatx("float32")
        config.set_dtype_policy("float32")


def test_every_builder_that_needs_no_download_is_here():
    assert set(BUILDERS) - set(SPACES) == {"resnet50"}


@pytest.mark.parametrize("name", SPACES)
def test_gradients_are_finite_for_all_that_an_encoder_can_give(name):
    model = build(name)
    for scale in (0, 1e-30, 1e-9, LARGEST):
        with tf.GradientTape() as tape:
            outputs = model(inputs_of(name, model, scale))
        gradients = tape.gradient(outputs, model.trainable_weights)
        assert all(np.isfinite(value).all() for value in (outputs, *gradients)), scale


@pytest.mark.parametrize("name", SPACES)
def test_keras_json_changes_nothing(name):
    usual = build(name)
    with keras_json():
        found = build(name)(inputs_of(name, usual))
    np.testing.assert_array_equal(found, usual(inputs_of(name, usual)), strict=True)


def test_keras_json_does_not_change_the_guide():
    maps, queries = tf.random.normal([1, 6, 4, 3]), tf.random.normal([1, 2, 5])
    with keras_json():
        found = Guide(2, seed=0)(maps, queries)
    np.testing.assert_array_equal(found, Guide(2, seed=0)(maps, queries), strict=True)


def users_convolution():
    layers = keras.layers
    return keras.Sequential([layers.Conv2D(2, 3), layers.GlobalMaxPooling2D(), layers.Dense(2)])


def transposing():
    return keras.Sequential([keras.layers.Permute((3, 1, 2)), users_convolution()])


@pytest.mark.parametrize("given", ["function", "transposing function", "model", "built model"])
def test_a_users_convolution_sees_the_channels_as_channels(given):
    with keras_json():
        functions = {"function": users_convolution, "transposing function": transposing}
        network = functions.get(given) or users_convolution()
        if given == "built model":
            image = keras.Input((3, 9, 8))
            network = keras.Model(image, network(image))
        trunk = make_builder(network)(SPACES["standard"], (), "relu")
    assert trunk.weights[0].shape == (3, 3, 3, 2)
    assert {trunk.inputs[0].dtype, *(weight.dtype for weight in trunk.weights)} == {"float32"}


@pytest.mark.parametrize(
    "settings",
    [
        {"agent": "sac", "env": "Pendulum-v1", "warmup_steps": 0, "frame_stack": 2},
        {"agent": "a2c", "env": "Pendulum-v1", "recurrent_size": 2},
        {"agent": "spg", "env": "lockstep/Sort-v0", "rounds": 1, "update_interval": 4},
    ],
    ids=lambda settings: settings["agent"],
)
def test_agents_train_and_reload_the_same_whatever_keras_json_says(fit, settings):
    def weights():
        agent = fit(steps=4, unroll_length=1, debug=True, **settings).agent
        return [variable.numpy() for variable in agent.model_variables().values()]

    with keras_json("float16"):
        found = weights()
    for odd, usual in zip(found, weights(), strict=True):
        np.testing.assert_array_equal(odd, usual, strict=True)
