"""Exporting a policy so that it runs with TensorFlow alone."""

import json
import keyword
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..agents.agent import Agent
from ..data import tensors
from ..data.errors import UsageError, unknown
from ..data.loops import compiled
from ..data.spaces import leaves, space_to_json
from ..data.transition import Nest
from ..environments.task import Task
from .startup import silence

FORMATS = ("auto", "saved_model", "tflite", "tf_agents")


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


class Interface:
    """The policy as functions of named tensors.

    Attributes:
        inputs, outputs: Where each name lies in the observation, the state or the action.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent, context = agent, agent.context
        self._observation = tensors.tensor_specs(context.observation_space, None)
        self._state = tf.nest.map_structure(
            lambda leaf: tf.TensorSpec([None, *leaf.shape[1:]], leaf.dtype), agent.initial_state(1)
        )
        self.inputs: dict[str, list] = {}
        observation = _name(
            [path for path, _ in leaves(context.observation_space)],
            "observation",
            self.inputs,
            bare_keys=True,
        )
        self._state_names = _name(_paths(self._state), "state", self.inputs)
        self.outputs = {name: self.inputs[name] for name in self._state_names}
        self._action_names = _name(
            [path for path, _ in leaves(context.action_space)], "action", self.outputs
        )
        specs = tf.nest.flatten((self._observation, self._state))
        self._specs = [
            tf.TensorSpec(spec.shape, spec.dtype, name)
            for spec, name in zip(specs, observation + self._state_names, strict=True)
        ]

    def _trace(self, function: Callable[[Nest, Nest], dict[str, tf.Tensor]]) -> Any:
        def call(**named: tf.Tensor) -> dict[str, tf.Tensor]:
            flat = [named[spec.name] for spec in self._specs]
            return function(*tf.nest.pack_sequence_as((self._observation, self._state), flat))

        return compiled(call, xla=False).get_concrete_function(
            **{spec.name: spec for spec in self._specs}
        )

    def _act(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        results = tf.nest.flatten(self._agent.best_action(observation, state))
        return dict(zip(self._action_names + self._state_names, results, strict=True))

    def signatures(self) -> dict[str, Any]:
        """`serving_default`, and one signature for each thing that the agent can describe."""
        signatures = {"serving_default": self._trace(self._act)}
        for key in self._trace(self._agent.describe).structured_outputs:
            signatures[key] = self._trace(
                lambda *inputs, key=key: {key: self._agent.describe(*inputs)[key]}
            )
        return signatures

    def describe(self) -> dict[str, Any]:
        """What a client needs besides the signatures."""
        context = self._agent.context
        spaces = {
            "observation_space": context.observation_space,
            "action_space": context.action_space,
        }
        return {"inputs": self.inputs, "outputs": self.outputs} | {
            name: space_to_json(own) for name, own in spaces.items()
        }


def _write_saved_model(agent: Agent, path: Path, task: Task | None) -> None:
    interface = Interface(agent)
    signatures = interface.signatures() | (task.signatures(agent) if task else {})
    # Tracking the Keras models instead of their variables would double the file.
    module = tf.Module()
    module.weights = list(
        {id(own): own for function in signatures.values() for own in function.variables}.values()
    )
    tf.saved_model.save(module, str(path), signatures)
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / "lockstep.json").write_text(json.dumps(interface.describe()) + "\n")


def _write_tflite(agent: Agent, path: Path, task: Task | None) -> None:
    source = path.with_name("source")
    _write_saved_model(agent, source, None)
    try:
        with silence():
            path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(source)).convert())
    except Exception as error:
        operations = sorted(set(re.findall(r"'(tf\.\w+)' op", str(error))))
        cause = (
            f"TFLite has no built-in {', '.join(operations)}" if operations else f"{error!s:.300}"
        )
        raise UsageError(
            f"This policy does not convert: {cause}. Export a SavedModel instead."
        ) from None


def _write_tf_agents(agent: Agent, path: Path, task: Task | None) -> None:
    from .tf_agents import save_policy

    save_policy(agent, path)


def export(agent: Agent, output: Path, format: str = "auto", task: Task | None = None) -> Path:
    """Writes the export beside `output`, then moves it there. It replaces only an export."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if format == "auto":
        format = "tflite" if output.suffix.lower() == ".tflite" else "saved_model"
    if format == "tflite":
        replaceable = not output.is_dir()
    else:
        ours = {
            "saved_model.pb",
            "fingerprint.pb",
            "policy_specs.pbtxt",
            "variables",
            "assets",
            "assets.extra",
        }
        names = {path.name for path in output.iterdir()} if output.is_dir() else set()
        replaceable = (
            not output.is_file() and names <= ours and (not names or "saved_model.pb" in names)
        )
    if not replaceable:
        raise UsageError(f"{output} exists and holds more than an export. Give another --output.")
    write = {
        "saved_model": _write_saved_model,
        "tflite": _write_tflite,
        "tf_agents": _write_tf_agents,
    }[format]
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".export") as scratch:
        write(agent, Path(scratch) / "new", task)
        if output.is_dir():
            output.rename(Path(scratch) / "old")
        shutil.move(Path(scratch) / "new", output)
    return output
