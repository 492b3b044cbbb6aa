"""TF-Agents beside Keras 3. Import this before `tf_agents` itself.

It also has the adapters: our builders as a `Network`, a trained agent as a `TFPolicy`, and
gymnasium environments as a `PyEnvironment`.
"""

import contextlib
import importlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ..agents.agent import Agent
from ..data.boxes import USUAL_WORDS, Utf8, Words, from_utf8
from ..data.errors import UsageError
from ..data.spaces import array_dtype, leaves, map_space
from ..data.transition import Nest
from ..environments.host.source import EnvironmentSource
from ..environments.host.tf_agents_env import spec_to_space
from ..networks.builders import with_embeddings
from ..networks.encoders import ObservationEncoder
from ..networks.network import Network as OurNetwork
from .config.trunks import make_builder
from .observations.batch import ReadBatch
from .observations.serving import read_served, served_space
from .observations.survey import survey, with_text_as
from .process.silence import silence

INSTALL = 'pip install ".[tf-agents]" && pip install --no-deps tf-agents==0.19.0 gym==0.23.0'


def _import_tf_agents() -> Any:
    """Its classes derive from Keras 2, so `tf.keras` is that for the length of the import."""
    if not all(map(importlib.util.find_spec, ("tf_agents", "tf_keras", "tensorflow_probability"))):
        raise UsageError(f"TF-Agents is not installed. In Lockstep's folder, run: {INSTALL}")
    keras_2 = importlib.import_module("tf_keras")
    with contextlib.ExitStack() as patches:
        # The old gym prints a notice as it loads.
        patches.enter_context(silence())
        # It finds Keras 2 by itself, and fails if `tf.keras` is that already.
        importlib.import_module("tensorflow_probability.python.internal.tf_keras")
        for module in (tf, tf.compat.v1, tf.compat.v2):
            patches.enter_context(mock.patch.object(module, "keras", keras_2))
        return importlib.import_module("tf_agents")


library = _import_tf_agents()
"""The `tf_agents` package."""
TimeStep, PolicyStep, StepType = (
    getattr(library.trajectories, name) for name in ("TimeStep", "PolicyStep", "StepType")
)


def array_specs(space: spaces.Space) -> Nest:
    """TF-Agents' bounded specs for one value of a space."""

    def spec(leaf: Any) -> Any:
        dtype = array_dtype(leaf)
        if isinstance(leaf, Utf8):
            return library.specs.ArraySpec((), object)
        if dtype.kind == "b":
            return library.specs.ArraySpec(leaf.shape, dtype)
        if isinstance(leaf, spaces.MultiBinary):
            return library.specs.BoundedArraySpec(leaf.shape, dtype, 0, 1)
        if isinstance(leaf, spaces.Box):
            with np.errstate(over="ignore"):
                low, high = (side.astype(dtype) for side in (leaf.low, leaf.high))
            return library.specs.BoundedArraySpec(leaf.shape, dtype, low, high)
        count = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
        return library.specs.BoundedArraySpec(leaf.shape, dtype, leaf.start, leaf.start + count - 1)

    return map_space(spec, space)


def policy_specs(agent: Agent) -> tuple[Any, Nest, Nest]:
    """The specs of an agent's time step, action and state."""
    served = served_space(agent.context.observation_space, has_strings=True)
    observation, action = (
        library.specs.from_spec(array_specs(space))
        for space in (served, agent.context.action_space)
    )
    state = tf.nest.map_structure(
        lambda leaf: tf.TensorSpec(leaf.shape[1:], leaf.dtype), agent.initial_state(1)
    )
    return library.trajectories.time_step_spec(observation), action, state


class Network(library.networks.Network):
    """One of our builders, or your Keras 3 model, as a TF-Agents network with a linear output.

    Args:
        input_tensor_spec: The observation's specs.
        outputs: The width of the output, such as the number of actions for Q values.
        builder: Anything that the `network` setting takes from Python.
        hidden_sizes: The widths of the builder's dense layers.
        activation: The Keras name of their activation.
    """

    def __init__(
        self,
        input_tensor_spec: Nest,
        outputs: int,
        builder: Any = "standard",
        hidden_sizes: Sequence[int] = (64, 64),
        activation: str = "relu",
        name: str = "lockstep",
    ) -> None:
        super().__init__(input_tensor_spec, (), name)
        space = with_text_as(spec_to_space(input_tensor_spec), lambda: Words.up_to(USUAL_WORDS))
        encoder = ObservationEncoder(space, scaling="none")
        trunk = with_embeddings(make_builder(builder), encoder.space, hidden_sizes, activation)
        network = OurNetwork(trunk, {"head": (int(outputs), 0.1)})
        # Keras 2 sees TensorFlow's variables but not Keras 3's, and must not wrap the model.
        self._values = [weight.value for weight in network.weights]
        self._forward = lambda given: network(encoder(read_served(space, given, checks=False)))

    def call(
        self,
        observation: Nest,
        step_type: Any = None,
        network_state: Nest = (),
        training: bool = False,
    ) -> tuple:
        utils = library.networks.utils
        batch = utils.BatchSquash(
            library.utils.nest_utils.get_outer_rank(observation, self.input_tensor_spec)
        )
        return batch.unflatten(
            self._forward(tf.nest.map_structure(batch.flatten, observation))
        ), network_state


class Policy(library.policies.TFPolicy):
    """An agent's best actions, such as those of `Run(logdir).agent`, as a `TFPolicy`."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(*policy_specs(agent), clip=False)
        weights = [*agent.model_variables().values(), *agent.live.values()]
        self._values = [weight.value for weight in weights if isinstance(weight, keras.Variable)]
        self._best_action = lambda observation, state: agent.best_action(
            read_served(agent.context.observation_space, observation, checks=True), state
        )

    def _variables(self) -> list[tf.Variable]:
        return list(self._values)

    def _action(self, time_step: Any, policy_state: Nest, seed: Any = None) -> Any:
        return PolicyStep(*self._best_action(time_step.observation, policy_state), ())

    def _distribution(self, time_step: Any, policy_state: Nest) -> Any:
        step = self._action(time_step, policy_state)
        deterministic = importlib.import_module(
            "tensorflow_probability"
        ).distributions.Deterministic
        return step._replace(action=tf.nest.map_structure(deterministic, step.action))


def save_policy(agent: Agent, path: Path) -> None:
    """Writes the policy with TF-Agents' own `PolicySaver`."""
    try:
        with silence():
            library.policies.PolicySaver(Policy(agent), batch_size=None).save(str(path))
    except ValueError as error:  # Such as for keys that differ only in case.
        raise UsageError(
            f"TF-Agents cannot save this policy: {error!s:.300} Export a SavedModel instead."
        ) from None


class PyEnvironment(library.environments.PyEnvironment):
    """A gymnasium id, environment or factory as one TF-Agents environment."""

    def __init__(self, env: Any, seed: int = 0) -> None:
        super().__init__(handle_auto_reset=True)
        source = EnvironmentSource(env)
        space = source.observation_space
        if has_text := any(isinstance(leaf, Utf8) for _, leaf in leaves(space)):
            space = survey(space, lambda: source.make(1), {})
        self._batch = self._inner = source.make(1)
        if self._batch.has_invalid_steps:
            raise UsageError(f"{env} is a vector environment. Pass a single one.")
        if has_text:
            self._batch = ReadBatch(
                self._inner, space, lambda texts: np.array(from_utf8(texts), object)
            )
        self._first = self._one(self._batch.reset(seed))

    @staticmethod
    def _one(batch: Nest) -> Nest:
        return tf.nest.map_structure(lambda leaf: np.array(leaf[0], leaf.dtype), batch)

    def observation_spec(self) -> Nest:
        return array_specs(self._batch.observation_space)

    def action_spec(self) -> Nest:
        return array_specs(self._batch.action_space)

    def _reset(self) -> Any:
        # The batch has reset itself if the last episode ran to its end.
        first, self._first = self._first, None
        if first is None:
            first = self._one(self._batch.reset(int(self._inner.envs[0].np_random.integers(2**31))))  # type: ignore
        return library.trajectories.restart(first)

    def _step(self, action: Nest) -> Any:
        batch = self._batch.step(tf.nest.map_structure(lambda leaf: np.asarray(leaf)[None], action))
        step = self._one(batch._replace(info=()))
        done = step.terminated or step.truncated
        self._first = step.observation if done else None
        kind = StepType.LAST if done else StepType.MID
        return TimeStep(
            kind, step.reward, np.asarray(not step.terminated, np.float32), step.next_observation
        )

    def close(self) -> None:
        self._batch.close()
