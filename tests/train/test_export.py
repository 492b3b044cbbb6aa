import json

import keras
import numpy as np
import probes
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from lockstep.data import UsageError
from lockstep.train import Run, trunks


@pytest.mark.parametrize(
    "settings", [{"recurrent_size": 8, "frame_stack": 2}, {"agent": "dqn"}], ids=str
)
def test_exports_equal_the_live_policy_row_for_row_at_any_batch_size(trainer, tmp_path, settings):
    live = trainer(env=probes.Recall, **settings)
    run, agent = Run(live.train().folder.path), live.agent
    model = tf.saved_model.load(str(run.export(tmp_path / "policy")))
    lite = Interpreter(str(run.export(tmp_path / "policy.tflite"))).get_signature_runner(
        "serving_default"
    )
    layout = json.loads((tmp_path / "policy" / "assets.extra" / "lockstep.json").read_text())[
        "inputs"
    ]
    assert layout["time_left"] == ["observation", "time left"]
    state_names, random = (
        [name for name, path in layout.items() if path[0] == "state"],
        np.random.default_rng(0),
    )
    for size in (1, 7, 64):
        state = agent.initial_state(size)
        for _ in range(3):
            observation = {
                "cue": random.normal(size=(size, 1)).astype("float32"),
                "time left": random.integers(3, size=size),
            }
            inputs = {"cue": observation["cue"], "time_left": observation["time left"]}
            inputs |= {
                name: leaf.numpy()
                for name, leaf in zip(state_names, tf.nest.flatten(state), strict=True)
            }
            ((key, described),) = agent.describe(observation, state).items()
            np.testing.assert_allclose(model.signatures[key](**inputs)[key], described, atol=1e-5)
            action, state = agent.best_action(observation, state)
            for outputs in (model.signatures["serving_default"](**inputs), lite(**inputs)):
                for name, expected in zip(
                    ["action", *state_names], [action, *tf.nest.flatten(state)], strict=True
                ):
                    np.testing.assert_allclose(outputs[name], expected, atol=1e-5)
    run.export(tmp_path / "policy")
    with pytest.raises(UsageError, match="holds more than an export"):
        run.export(run.folder.path)


def test_a_network_with_custom_code_is_asked_for_again(fit, tmp_path):
    def network(space):
        inputs = keras.Input(space.shape)
        return keras.Model(
            inputs, keras.layers.Lambda(lambda rows: 2 * rows)(keras.layers.Dense(4)(inputs))
        )

    path = fit(agent="a2c", network=network).folder.path
    with pytest.raises(UsageError, match="pass --network="):
        Run(path).export(tmp_path / "policy")
    assert Run(path, network=network).export(tmp_path / "policy").exists()


@pytest.mark.parametrize(
    "layer",
    [
        {"module": "os", "class_name": "system", "config": {}},
        {"module": "keras.layers", "class_name": "Lambda", "config": {}},
        {"module": "keras.layers", "class_name": "TFSMLayer", "config": {}},
        {
            "module": "keras.layers",
            "class_name": "Dense",
            "config": {"activation": {"module": "builtins", "class_name": "function"}},
        },
    ],
)
def test_a_saved_network_that_names_code_is_not_rebuilt(layer):
    config = trunks.describe(keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]))
    assert trunks.saved_builder([config])().output_shape == (None, 2)
    config["config"]["layers"].append(layer)
    assert trunks.saved_builder([config]) is None
