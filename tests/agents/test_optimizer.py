import keras
import numpy as np
import pytest
import tensorflow as tf

from lockstep.agents.optimizer import Optimizer
from lockstep.agents.settings import AgentSettings
from lockstep.data import UsageError


def test_keras_regularizers_and_constraints_count():
    layer = keras.layers.Dense(
        1, kernel_initializer="ones", kernel_regularizer="l2", bias_constraint="non_neg"
    )
    layer.build((None, 1))
    optimizer = Optimizer(layer.weights, AgentSettings())
    optimizer.minimize(lambda: (tf.reduce_sum(layer.bias), {}), tf.constant(0.1))
    np.testing.assert_allclose(optimizer.gradient, [0.02, 1])
    assert (float(layer.kernel[0, 0]), float(layer.bias[0])) == pytest.approx((0.9, 0), abs=0.01)


def test_weights_of_another_type_are_refused():
    with pytest.raises(UsageError, match="is float64"):
        Optimizer([keras.Variable(1.0, dtype="float64")], AgentSettings())


@pytest.mark.parametrize(
    ("kind", "clipped"),
    [("global", [0.3 / 13, 0.4 / 13, 1.2 / 13]), ("average", [0.12, 0.16, 0.1])],
)
def test_gradient_norm_limits_all_together_or_each_variable_by_its_size(kind, clipped):
    weights = [keras.Variable([0.0, 0.0]), keras.Variable([0.0])]
    optimizer = Optimizer(weights, AgentSettings(gradient_norm=kind, max_gradient_norm=0.1))
    optimizer.apply(tf.constant([3.0, 4.0, 12.0]), tf.constant(0.0))
    np.testing.assert_allclose(10 * optimizer.variables()["mean"], clipped, rtol=1e-5)
