"""The files of tensors in a checkpoint's folder, which TensorFlow reads and writes."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from ...data.errors import UsageError
from ...networks.keras_models.naming import Variables, tensorflow_variable
from .tensorflow_paths import disk_errors, plain_name

_HOST = "/device:CPU:0"


class Unreadable(Exception):
    """The files are damaged."""


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[str]:
    """Gives the prefix of the files."""
    with plain_name(path) as folder, tf.device(_HOST):
        try:
            yield str(folder / "variables")
        except tf.errors.ResourceExhaustedError, MemoryError:
            raise UsageError(f"There is too little memory to read {path}.") from None
        except (tf.errors.OpError, RuntimeError, LookupError, ValueError) as error:
            raise Unreadable(str(error).rpartition("}} ")[2]) from None


def read_shapes(path: Path) -> dict[str, list[int]]:
    """The shape of each tensor, by name."""
    with _reading(path) as prefix:
        return tf.compat.v1.train.NewCheckpointReader(prefix).get_variable_to_shape_map()


def read(path: Path, names: Sequence[str]) -> list[tf.Tensor]:
    """Those tensors, after checking their checksums. As arrays, each would be copied twice."""
    with _reading(path) as prefix:
        types = tf.compat.v1.train.NewCheckpointReader(prefix).get_variable_to_dtype_map()
        return tf.raw_ops.RestoreV2(
            prefix=prefix,
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            dtypes=[types[name] for name in names],
        )


def write(path: Path, variables: Variables) -> None:
    """Writes the variables' values into a folder."""
    values = [tf.convert_to_tensor(tensorflow_variable(value)) for value in variables.values()]
    with plain_name(path) as folder, disk_errors(), tf.device(_HOST):
        tf.raw_ops.SaveV2(
            prefix=str(folder / "variables"),
            tensor_names=list(variables),
            shape_and_slices=[""] * len(variables),
            tensors=values,
        )


def assign_all(
    variables: Variables, values: Mapping[str, tf.Tensor], origin: object, advice: str = ""
) -> None:
    """Sets the named variables, or none if a shape differs. Each keeps its type."""
    misfits = [
        f"  {name}: saved {tuple(value.shape)}, needed {tuple(variables[name].shape)}"
        for name, value in values.items()
        if tuple(value.shape) != tuple(variables[name].shape)
    ]
    if misfits:
        raise UsageError(
            "\n".join([f"These variables of {origin} do not fit:", *misfits, advice]).rstrip()
        )
    for name, value in values.items():
        variable = tensorflow_variable(variables[name])
        variable.assign(tf.cast(value, variable.dtype), read_value=False)
