import json
import os
import sys

import keras
import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces
from keras import layers

from lockstep.data import UsageError
from lockstep.data.spaces import array_dtype, leaves, space_from_json
from lockstep.train.outputs.export import export

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime")
onnx_conversion = pytest.importorskip("lockstep.train.outputs.onnx_conversion")

ROWS = spaces.Box(-1, 1, (3, 4))
CHOICE = spaces.Discrete(3, start=-1)


def bandit(observation_space=ROWS, action_space=CHOICE):
    return lambda: probes.Bandit(observation_space, action_space)


def network_of(body):
    def network(space):
        inputs = keras.Input(space.shape)
        return keras.Model(inputs, layers.Flatten()(body(inputs)))

    return network


def common_layers(rows):
    rows = layers.BatchNormalization()(layers.Dense(4, "gelu")(rows))
    rows = layers.LayerNormalization()(rows + layers.MultiHeadAttention(2, 2)(rows, rows))
    rows = layers.LSTM(3, return_sequences=True)(layers.Dense(4, "celu")(rows))
    return layers.GRU(3)(layers.Dropout(0.5)(rows))


def shaken(agent):
    """A new policy's outputs are near zero, where a wrong one would pass for right."""
    random = np.random.default_rng(0)
    for variable in agent.model_variables().values():
        if variable.trainable:
            variable.assign_add(random.normal(0, 0.2, variable.shape).astype("float32"))
    return agent


POLICIES = {
    "nested_recurrent": {
        "env": bandit(
            spaces.Dict({"Left arm": spaces.Tuple([ROWS, CHOICE]), "lamps": spaces.MultiBinary(2)}),
            spaces.Dict(
                grip=spaces.MultiBinary(2),
                move=spaces.Tuple([probes.TORQUE, spaces.MultiDiscrete([2, 4])]),
            ),
        ),
        "recurrent_size": 4,
    },
    "stacked_pixels": {"agent": "a2c", "env": probes.BrightCorner, "frame_stack": 2}
    | {"downsample": 2, "normalize_pixels": True},
    "masked_dqn": {"agent": "dqn", "env": probes.Masked},
    "discrete_reinforce": {"agent": "reinforce", "env": "FrozenLake-v1"},
    "sac": {"agent": "sac", "env": "Pendulum-v1"},
    "masked_rainbow": {"agent": "c51", "env": probes.Masked, "noisy": True},
    "recurrent_pqn": {"agent": "pqn", "recurrent_size": 3},
    "tqc": {"agent": "tqc", "env": "Pendulum-v1"},
    "spg": {"agent": "spg", "env": "lockstep/Tsp-v0", "env_kwargs": {"size": 4}, "rounds": 1},
    "common_layers": {"env": bandit(), "network": network_of(common_layers)},
}


@pytest.mark.parametrize("name", POLICIES)
def test_onnxruntime_answers_as_the_saved_model_does(trainer, tmp_path, name):
    agent = shaken(trainer(**POLICIES[name]).agent)
    model = tf.saved_model.load(str(export(agent, tmp_path / "policy", wrappers=["a:b"])))
    session = onnxruntime.InferenceSession(export(agent, tmp_path / "a.onnx", wrappers=["a:b"]))
    layout = json.loads((tmp_path / "policy/assets.extra/lockstep.json").read_text())
    state_names = [name for name, place in layout["inputs"].items() if place[0] == "state"]
    renamed = {name: f"next_{name}" for name in state_names}

    del layout["files"], layout["graph"]
    places = {renamed.get(name, name): place for name, place in layout["outputs"].items()}
    description = json.loads(session.get_modelmeta().custom_metadata_map["lockstep"])
    assert description == layout | {"outputs": places}
    shapes = {tensor.name: tensor.shape for tensor in session.get_inputs()}
    assert list(shapes) == list(layout["inputs"])

    space = space_from_json(layout["observation_space"])
    space.seed(1)
    output_names = [tensor.name for tensor in session.get_outputs()]
    for size in (1, 20):
        state = {name: np.zeros((size, *shapes[name][1:])) for name in state_names}
        specs = model.signatures["serving_default"].structured_input_signature[1]
        state = {name: state[name].astype(specs[name].dtype.as_numpy_dtype) for name in state}
        for _ in range(3):
            inputs = state | {
                name: np.array([leaf.sample() for _ in range(size)], array_dtype(leaf))
                for name, (_, leaf) in zip(shapes, leaves(space), strict=False)
            }
            found = dict(zip(output_names, session.run(None, inputs), strict=True))
            expected = {
                renamed.get(name, name): value.numpy()
                for signature in model.signatures.values()
                for name, value in signature(**inputs).items()
            }
            assert found.keys() == expected.keys()
            if name == "spg":  # Orders can tie, so what they score must be the same.
                for answer in (found, expected):
                    chosen = np.take_along_axis(expected["scores"], answer["action"][..., None], 2)
                    answer["action"] = chosen.sum(axis=(1, 2))
            for key, value in expected.items():
                np.testing.assert_allclose(found[key], value, atol=1e-4, rtol=1e-4, strict=True)
            state = {name: found[renamed[name]] for name in state}


@pytest.mark.parametrize("name", ["bc", "gail"])
def test_an_imitation_agent_exports(trainer, tmp_path, name):
    seen = np.random.default_rng(0).normal(size=(40, 4)).astype("float32")
    starts = np.arange(40) % 8 == 0
    np.savez(tmp_path / "poles.npz", obs=seen, actions=np.arange(40) % 2, episode_starts=starts)
    agent = shaken(trainer(agent=name, demonstrations=[str(tmp_path / "poles.npz")]).agent)
    session = onnxruntime.InferenceSession(export(agent, tmp_path / "a.onnx"))
    (action,) = session.run(["action"], {"observation": seen})
    np.testing.assert_array_equal(action, agent.best_action(tf.constant(seen), ())[0])


def test_the_command_is_quiet_and_replaces_only_its_own_file(lockstep, fit, tmp_path):
    run = fit(agent="a2c", steps=64, debug=True)
    path = run.export(tmp_path / "policy.bin", format="onnx").rename(tmp_path / "policy.onnx")
    before = path.stat().st_ino
    result = lockstep("export", f"--logdir={run.folder.path}", "--output=policy.onnx")
    assert (result.stdout, result.stderr) == ("Wrote policy.onnx.\n", "")
    assert path.stat().st_ino != before
    path.write_bytes(b"another model")
    with pytest.raises(UsageError, match="not an earlier output"):
        run.export(path)
    assert path.read_bytes() == b"another model"


def test_an_output_gives_way_to_an_input_of_its_name(trainer, tmp_path):
    seen = spaces.Dict(action=CHOICE, next_state=ROWS)
    agent = trainer(env=bandit(seen), recurrent_size=2).agent
    session = onnxruntime.InferenceSession(export(agent, tmp_path / "a.onnx"))
    assert [tensor.name for tensor in session.get_inputs()] == ["action", "next_state", "state"]
    outputs = [tensor.name for tensor in session.get_outputs()]
    assert outputs == ["action_", "next_state_", "probabilities"]


def test_an_operation_that_onnx_lacks_is_named(trainer, tmp_path):
    network = network_of(layers.Lambda(lambda rows: tf.math.lgamma(rows + 9)))
    with pytest.raises(UsageError, match=r"operation Lgamma\. Export a SavedModel"):
        export(trainer(env=bandit(), network=network).agent, tmp_path / "out" / "a.onnx")
    assert not list((tmp_path / "out").iterdir())


def test_a_wrong_conversion_is_not_written(trainer, tmp_path, monkeypatch):
    def erf_for_erfc(graph, node, *_):
        node.type = "Erf"

    agent = shaken(trainer(env=bandit(), network=network_of(layers.Dense(4, "gelu"))).agent)
    earlier = export(agent, tmp_path / "a.onnx").read_bytes()
    monkeypatch.setitem(onnx_conversion._MISSING_FROM_TF2ONNX, "Erfc", (erf_for_erfc, []))
    with pytest.raises(UsageError, match="answers differently"):
        export(agent, tmp_path / "a.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == earlier


def test_another_action_passes_only_where_the_two_tie(trainer, tmp_path, monkeypatch):
    run = onnxruntime.InferenceSession.run

    def other_action(session, names, inputs):
        action, *rest = run(session, names, inputs)
        return [1 - action, *rest]

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", other_action)
    agent = shaken(trainer().agent)
    with pytest.raises(UsageError, match="answers differently: action holds"):
        export(agent, tmp_path / "a.onnx")
    for variable in agent.model_variables().values():
        if variable.trainable and variable.shape[-1] == 2:
            variable.assign(np.repeat(variable.numpy()[..., :1], 2, axis=-1))
    assert export(agent, tmp_path / "a.onnx").exists()


def test_exporting_turns_onnxruntimes_telemetry_off(trainer, tmp_path, monkeypatch):
    agent = trainer().agent
    export(agent, tmp_path / "a.onnx")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")  # It has started, and stays off.
    export(agent, tmp_path / "a.onnx")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_without_the_extra_the_error_gives_the_command(trainer, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(UsageError, match=r'for tf2onnx\. .* pip install "\.\[onnx\]"'):
        export(trainer().agent, tmp_path / "a.onnx")
