"""What Keras layers add to the loss, and what they keep track of, in every agent."""

import keras
import numpy as np
import probes
import pytest
import tensorflow as tf

from lockstep.data import tensors
from lockstep.networks import keras_inputs


class Pull(keras.layers.Layer):
    """Changes nothing, and adds a loss whose gradient is 3 for its one weight."""

    def build(self, input_shape):
        self.lever = self.add_weight(shape=(), initializer="zeros", name="lever")

    def call(self, inputs):
        self.add_loss(3 * self.lever)
        return inputs


def critic_with(layer):
    def critic(space):
        inputs = keras_inputs(space)
        scores = keras.layers.Dense(1)(layer(inputs["observation"]))
        return keras.Model(inputs, scores[..., 0])

    return critic


def gradients(agent, ending):
    names = {id(weight.value): name for name, weight in agent.model_variables().items()}
    return {
        names[id(weight)]: gradient.numpy()
        for optimizer in agent.optimizers
        for weight, gradient in zip(
            optimizer.weights, optimizer.split(optimizer.gradient), strict=True
        )
        if names[id(weight)].endswith(ending)
    }


@pytest.mark.parametrize(
    ("name", "trunks"),
    [("ppo", 2), ("a2c", 2), ("reinforce", 1), ("dqn", 1), ("sac", 3), ("bc", 1), ("gail", 3)],
)
def test_an_added_loss_counts_once_for_each_trunk(make_agent, play, name, trunks):
    agent = make_agent(name, network=lambda: Pull(), critic=critic_with(Pull()))
    agent.learn(play(agent, terminated=np.arange(8).reshape(4, 2) > 4))
    assert list(gradients(agent, "lever").values()) == pytest.approx([3] * trunks)


def test_an_activity_regularizer_counts_as_it_does_in_keras(make_agent, play):
    def network():
        regularizers = {"activity_regularizer": "l2", "kernel_regularizer": "l1"}
        return keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, **regularizers)])

    model = network()
    agent = make_agent("a2c", network=model, value_weight=0, observation_scaling="none")
    unroll = play(agent)
    with tf.GradientTape() as tape:
        model(tf.reshape(unroll.observation, [8, 2]))
        loss = sum(model.losses)
    agent.learn(unroll)
    expected = tape.gradient(loss, model.weights[0])
    np.testing.assert_allclose(gradients(agent, "kernel")["value/0/kernel"], expected, rtol=1e-5)


def test_gails_critic_keeps_running_statistics_of_both_sides(make_agent, play):
    layer = keras.layers.BatchNormalization(momentum=0)
    agent = make_agent("gail", critic=critic_with(layer), critic_batch_size=4000)
    unroll = play(agent)
    agent.learn(unroll)
    # The critic's inputs are centred on the demonstrations, which are half of its batch.
    frames = agent.discriminator.encode(tensors.merge_axes(unroll))
    expected = np.mean(frames["observation"], 0) / 2
    np.testing.assert_allclose(probes.weights(agent)["critic/0/moving_mean"], expected, atol=0.15)


def test_spectral_normalization_takes_effect(make_agent, play):
    dense = keras.layers.Dense(3, kernel_initializer=keras.initializers.Constant(5))
    wrapped = keras.layers.SpectralNormalization(dense)
    agent = make_agent("reinforce", network=lambda: wrapped)
    agent.learn(play(agent))
    assert np.linalg.norm(dense.kernel.numpy(), 2) == pytest.approx(1, rel=1e-3)
