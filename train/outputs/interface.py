"""A policy as functions of named tensors, which is what every export format holds."""

import keyword
import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from gymnasium import spaces

from ...agents.agent import Agent
from ...data.boxes import Utf8
from ...data.loops import compiled
from ...data.spaces import array_dtype, leaves, map_space, space_to_json
from ...data.transition import Nest
from ..observations.serving import read_served, served_space

Tensors = dict[str, tf.Tensor]
Signature = tf.types.experimental.ConcreteFunction


def _paths(nest: Nest, path: tuple = ()) -> list[tuple]:
    if isinstance(nest, dict):
        return [leaf for key in sorted(nest) for leaf in _paths(nest[key], (*path, key))]
    if isinstance(nest, tuple | list):
        return [leaf for index, part in enumerate(nest) for leaf in _paths(part, (*path, index))]
    return [path]


def _name(
    paths: list[tuple], root: str, taken: dict[str, list], *, bare_keys: bool = False
) -> list[str]:
    """A distinct identifier for each path, noted in `taken`."""
    names = []
    for path in paths:
        keyed = bare_keys and path and isinstance(path[0], str)
        name = re.sub(
            r"\W", "_", "_".join(map(str, path if keyed else (root, *path))), flags=re.ASCII
        )
        name = name if name[:1].isalpha() else f"{root}_{name}"
        while name.lower() in map(str.lower, taken) or keyword.iskeyword(name) or name == "self":
            name += "_"
        taken[name] = [root, *path]
        names.append(name)
    return names


def _spec(leaf: spaces.Space) -> tf.TensorSpec:
    if isinstance(leaf, Utf8):
        return tf.TensorSpec([None], tf.string)
    return tf.TensorSpec((None, *(leaf.shape or ())), array_dtype(leaf))


class Interface:
    """The names of a policy's tensors, and its functions under those names.

    Args:
        is_whole: Whether the format has all of TensorFlow's operations, strings and checks too.

    Attributes:
        observation_space: What it takes. See `served_space`.
        inputs, outputs: Where each name lies in the observation, the state or the action.
        observation_names, state_names, action_names: In the order of `tf.nest.flatten`.
        specs: The inputs, for a batch of any size: the observation's and then the state's.
    """

    def __init__(self, agent: Agent, *, is_whole: bool = False) -> None:
        self.agent, context, self._is_whole = agent, agent.context, is_whole
        self.observation_space = served_space(context.observation_space, has_strings=is_whole)
        self._observation = map_space(_spec, self.observation_space)
        self._state = tf.nest.map_structure(
            lambda leaf: tf.TensorSpec([None, *leaf.shape[1:]], leaf.dtype), agent.initial_state(1)
        )
        self.inputs: dict[str, list] = {}
        self.observation_names = _name(
            [path for path, _ in leaves(context.observation_space)],
            "observation",
            self.inputs,
            bare_keys=True,
        )
        self.state_names = _name(_paths(self._state), "state", self.inputs)
        self.outputs = {name: self.inputs[name] for name in self.state_names}
        self.action_names = _name(
            [path for path, _ in leaves(context.action_space)], "action", self.outputs
        )
        specs = tf.nest.flatten((self._observation, self._state))
        self.specs = [
            tf.TensorSpec(spec.shape, spec.dtype, name)
            for spec, name in zip(specs, self.inputs, strict=True)
        ]

    def _nests(self, inputs: Tensors) -> tuple[Nest, Nest]:
        flat = [inputs[name] for name in self.inputs]
        observation, state = tf.nest.pack_sequence_as((self._observation, self._state), flat)
        space = self.agent.context.observation_space
        return read_served(space, observation, checks=self._is_whole), state

    def act(self, inputs: Tensors) -> Tensors:
        """The best action and the next state."""
        results = tf.nest.flatten(self.agent.best_action(*self._nests(inputs)))
        return dict(zip(self.action_names + self.state_names, results, strict=True))

    def explain(self, inputs: Tensors) -> Tensors:
        """What the agent says of its choice, such as `probabilities`."""
        return self.agent.describe(*self._nests(inputs))

    def trace(self, function: Callable[[Tensors], Tensors]) -> Signature:
        """The function as a graph that takes each input by its name."""

        def call(**inputs: tf.Tensor) -> Tensors:
            return function(inputs)

        return compiled(call, xla=False).get_concrete_function(
            **{spec.name: spec for spec in self.specs}
        )

    def signatures(self) -> dict[str, Signature]:
        """`serving_default`, and one signature for each thing that the agent can explain."""
        signatures = {"serving_default": self.trace(self.act)}
        for key in self.trace(self.explain).structured_outputs:
            signatures[key] = self.trace(lambda inputs, key=key: {key: self.explain(inputs)[key]})
        return signatures

    def description(self, wrappers: Sequence[str]) -> dict[str, Any]:
        """What a client needs besides the functions, ready for JSON."""
        return {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "observation_space": space_to_json(self.agent.context.observation_space),
            "action_space": space_to_json(self.agent.context.action_space),
            "wrappers": list(wrappers),
        }
