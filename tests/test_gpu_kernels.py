"""Training uses only variables and operations that TensorFlow's registry has GPU kernels for.

Linux's wheel lists them with or without a GPU. The programs are traced here, and never compiled.
"""

import functools
import sys
from unittest import mock

import keras
import numpy as np
import play_samples
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces
from tensorflow.python.framework import kernels
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

from lockstep.agents.registry import AGENTS
from lockstep.data.buffers.memory import allocate, write_rows
from lockstep.data.loops import compiled
from lockstep.data.tensors import gather, make_variables, read
from lockstep.environments.registry import TASKS
from lockstep.train.drivers import collectors
from lockstep.train.drivers import driver as drivers
from lockstep.train.process import convolutions

GPU, XLA_GPU = ("GPU", "DEFAULT"), ("XLA_GPU_JIT",)


@functools.cache
def kernels_of(operation, devices):
    found = kernels.get_registered_kernels_for_op(operation).kernel
    return [kernel for kernel in found if kernel.device_type in devices]


def has_kernel(operation, types, devices):
    """`types` gives the type numbers in each of the operation's attributes."""
    return any(
        all(
            set(types.get(rule.name, ())) <= set(rule.allowed_values.list.type)
            for rule in kernel.constraint
        )
        for kernel in kernels_of(operation, devices)
    )


def takes(operation, dtype):
    return has_kernel(operation, dict.fromkeys(["dtype", "T"], (dtype.as_datatype_enum,)), GPU)


@pytest.fixture(autouse=True, scope="module")
def registry():
    # XLA registers its kernels when it first compiles something.
    compiled(tf.square)(tf.constant(1.0))
    if not kernels_of("AddV2", ("GPU",)) or not kernels_of("AddV2", XLA_GPU):
        pytest.skip("This build of TensorFlow has no GPU kernels")


def faults_of(traced, xla=True):
    """What would stop a traced function on a GPU, under XLA or, as with replicas, without it."""
    graph = traced.graph.as_graph_def()
    functions = graph.library.function
    calls = {function.signature.name for function in functions} | {"Placeholder"}
    faults = {
        f"{variable.dtype.name} variable"
        for variable in traced.variables
        if not takes("VarHandleOp", variable.dtype)
    }
    for node in [*graph.node, *(node for function in functions for node in function.node_def)]:
        types = {
            name: [value.type] if value.type else value.list.type
            for name, value in node.attr.items()
        }
        if xla and node.op not in calls and not has_kernel(node.op, types, XLA_GPU):
            faults.add(f"{node.op} under XLA")
        # Without XLA, other operations move to the CPU. Those on a variable must be beside it.
        is_tied = node.op.startswith(("Resource", "Assign", "Cudnn"))
        if is_tied and not has_kernel(node.op, types, GPU):
            faults.add(f"{node.op} without XLA")
    return faults


@pytest.fixture
def faults(monkeypatch):
    """Gathers the faults of eager operations on variables. Keras believes that there is a GPU."""
    found = set()

    def watch(method, operation):
        real = getattr(BaseResourceVariable, method)

        def watched(variable, *arguments, **options):
            if not takes(operation, variable.dtype):
                found.add(f"{operation} of {variable.dtype.name}")
            return real(variable, *arguments, **options)

        monkeypatch.setattr(BaseResourceVariable, method, watched)

    watch("scatter_nd_update", "ResourceScatterNdUpdate")
    watch("scatter_update", "ResourceScatterUpdate")
    watch("sparse_read", "ResourceGather")
    watch("assign_add", "AssignAddVariableOp")
    rnn = sys.modules["keras.src.backend.tensorflow.rnn"]
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)
    return found


def test_the_check_finds_each_kind_of_fault(faults):
    counter, flags = tf.Variable(0), tf.Variable([False])
    recurrent = keras.layers.GRU(2)
    recurrent.build((1, 3, 1))

    def program():
        flags.scatter_nd_update([[0]], [True])
        return counter + 1, tf.as_string(1.0), recurrent(tf.zeros([1, 3, 1]))

    assert faults_of(compiled(program).get_concrete_function()) >= {
        "int32 variable",
        "ResourceScatterNdUpdate without XLA",
        "AsString under XLA",
        "CudnnRNNV3 under XLA",
    }
    assert faults == {"ResourceScatterNdUpdate of bool"}


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32"]
)
def test_buffers_hold_any_type_in_its_own_size(dtype, faults):
    values = np.array([[-3, 0], [2**31 - 1, 1]]).astype(dtype)
    buffer, state = allocate(tf.TensorSpec([2], dtype), 3), make_variables(values)

    def program():
        write_rows(buffer, tf.constant([2, 0]), read(state))
        return gather(buffer, [2, 0])

    assert faults_of(compiled(program).get_concrete_function()) | faults == set()
    for found in (program(), compiled(program)()):
        np.testing.assert_array_equal(found.numpy(), values, strict=True)
    assert getattr(buffer, "storage", buffer).dtype.size == values.itemsize


def whole_numbers(action=None):
    parts = {
        "pixels": spaces.Box(0, 255, (8, 8), np.uint8),
        "flags": spaces.Box(0, 1, (2,), bool),
        "small": spaces.Box(-99, 99, (2,), np.int16),
        "large": spaces.Box(-99, 99, (2,), np.int32),
    }
    return probes.Bandit(spaces.Dict(parts), action or spaces.Discrete(2, dtype=np.int32))


def recurrent_network():
    # Too long to be unrolled, which would keep cuDNN away by itself.
    layers = keras.layers
    return keras.Sequential(
        [layers.RepeatVector(40), layers.Bidirectional(layers.LSTM(2)), layers.Dense(2)]
    )


SEARCH = {"scenes": 4, "guide_updates": 0}
RUNS = {
    "ppo": {"recurrent_size": 2, "overlap": True, "frame_stack": 2},
    "ppo, stock driver": {"driver": "tf_agents", "objective": "kl"},
    "a2c": {"agent": "a2c", "network": recurrent_network},
    "a3c": {"agent": "a3c", "acting_device": "cpu"},
    "reinforce": {"agent": "reinforce", "env": whole_numbers},
    "dqn": {"agent": "dqn", "env": whole_numbers, "prioritized": True, "frame_stack": 2},
    "sac": {"agent": "sac", "env": "Pendulum-v1", "n_step": 2},
    "discrete sac": {"agent": "sac"},
    "c51": {"agent": "c51", "noisy": True},
    "qrdqn": {"agent": "qrdqn"},
    "pqn": {"agent": "pqn", "recurrent_size": 2},
    **{name: {"agent": name, "env": "Pendulum-v1"} for name in ("td3", "tqc", "crossq")},
    "bc": {"agent": "bc", "recurrent_size": 2},
    "gail": {"agent": "gail", "critic_window": 2, "num_minibatches": 1},
    "sort": {"agent": "spg", "env": "lockstep/Sort-v0", "architecture": "original"},
    "tour": {"agent": "spg", "env": "lockstep/Tsp-v0", "rounds": 1},
    "text": {"agent": "a2c", "env": "lockstep/TextLocalization-v0", **SEARCH},
    "expression": {"agent": "dqn", "env": "lockstep/ReferringExpression-v0", **SEARCH},
    "game": {"agent": "a2c", "env": "lockstep/Basketball-v0"},
    "defense": {"agent": "a2c", "env": "lockstep/BasketballDefense-v0", "max_episode_steps": 4},
}


def test_every_agent_and_task_is_checked():
    assert {run.get("agent", "ppo") for run in RUNS.values()} == set(AGENTS)
    checked = {TASKS[run["env"]].task for run in RUNS.values() if run.get("env") in TASKS}
    assert checked >= {entry.task for name, entry in TASKS.items() if "lockstep/" in name}


@pytest.mark.parametrize("name", RUNS)
def test_a_gpu_has_all_that_training_needs(name, trainer, faults, monkeypatch, tmp_path):
    settings, programs = dict(RUNS[name]), []
    if "driver" in settings:
        pytest.importorskip("tf_keras")
    if settings.get("agent") in ("bc", "gail"):
        settings["demonstrations"] = tmp_path / "steps.npz"
        steps = {"obs": np.zeros((40, 4), "float32"), "actions": np.zeros((40, 1), int)}
        np.savez(settings["demonstrations"], **steps, episode_starts=np.arange(40) % 4 == 0)
    if "Basketball" in str(settings.get("env")):
        settings["data"] = play_samples.write_plays(tmp_path / "plays", each=1)

    def trace(function, specs, *, xla=True):
        programs.append(compiled(function, xla=False).get_concrete_function(*specs))
        # A policy that calls Python runs outside XLA on any device.
        calls_python = run.agent.acts_on_host and not xla
        faults.update(faults_of(programs[-1], xla=not calls_python))
        return programs[-1]

    monkeypatch.setattr(convolutions, "convolve_on_cpu", lambda *_: False)
    monkeypatch.setattr(drivers, "prepared", trace)
    monkeypatch.setattr(collectors, "prepared", trace)
    monkeypatch.setattr(collectors, "HostPolicy", lambda *_: mock.Mock())
    run = trainer(quiet=True, **settings)
    driver = run._parts.driver
    driver._prepare()
    assert any(program.variables for program in programs)
    assert faults == set()
