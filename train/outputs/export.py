"""Exporting a policy in the format that its name, or the caller, asks for."""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from ...agents.agent import Agent
from ...data.errors import UsageError, unknown
from ...environments.task import Task
from ..process.silence import silence
from ..storage.tensorflow_paths import disk_errors, plain_name
from .interface import Interface
from .saved_model import new_saved_model, save_signatures
from .tflite import write_tflite

FORMATS = ("auto", "saved_model", "tflite", "onnx", "tf_agents")
_FORMAT_BY_SUFFIX = {".tflite": "tflite", ".onnx": "onnx"}
_OTHER_SUFFIXES = (
    *(".h5", ".hdf5", ".keras", ".pb", ".pt", ".pth", ".pkl", ".npz", ".zip", ".gz"),
    *(".tar", ".safetensors", ".mlmodel", ".mlpackage", ".lite", ".ckpt", ".json"),
)
_ONNX_PACKAGES = ("onnx", "onnxruntime", "tf2onnx")


def _format_of(output: Path) -> str:
    suffix = output.suffix.lower()
    if suffix in _OTHER_SUFFIXES:
        raise UsageError(
            f"Lockstep writes no {suffix} file. Name a folder for a SavedModel, or a .tflite or "
            ".onnx file."
        )
    return _FORMAT_BY_SUFFIX.get(suffix, "saved_model")


def _write_onnx(interface: Interface, output: Path, wrappers: Sequence[str]) -> None:
    if missing := [name for name in _ONNX_PACKAGES if not importlib.util.find_spec(name)]:
        raise UsageError(
            f"{output} needs the onnx extra, for {', '.join(missing)}. In Lockstep's folder, "
            'run: pip install ".[onnx]"'
        )
    # Otherwise onnxruntime reports each model to its maker. It reads this as it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with silence():
        from .onnx_file import write_onnx

    write_onnx(interface, output, wrappers)


def _save_for_tf_agents(agent: Agent, folder: Path) -> None:
    from ..tf_agents import save_policy

    with plain_name(folder) as name, disk_errors():
        save_policy(agent, name)


def export(
    agent: Agent,
    output: Path,
    format: str = "auto",
    task: Task | None = None,
    wrappers: Sequence[str] = (),
) -> Path:
    """Writes the export, over nothing but an earlier one. `wrappers` are named in it."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    format = _format_of(output) if format == "auto" else format
    interface = Interface(agent, is_whole=format not in ("tflite", "onnx"))
    if format == "tflite":
        write_tflite(interface, output)
    elif format == "onnx":
        _write_onnx(interface, output, wrappers)
    else:
        with new_saved_model(output, interface.description(wrappers)) as folder:
            if format == "tf_agents":
                _save_for_tf_agents(agent, folder)
            else:
                of_task = task.signatures(agent) if task else {}
                save_signatures(interface.signatures() | of_task, folder)
    return output
