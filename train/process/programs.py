"""XLA programs that can be freed again, so that one process can train many runs.

TensorFlow has no call for that, so this rests on the inner workings of the version that we pin. It
keeps two things of each program for ever: its machine code, in a cache of each device's, and the
graphs that it unfolded while looking for constant arguments.
"""

import contextlib
import gc
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import tensor_pb2
from tensorflow.core.framework.attr_value_pb2 import AttrValue, NameAttrList
from tensorflow.python.framework import auto_control_deps_utils

from ...data.errors import UsageError
from ...data.loops import compiled
from ...data.transition import Nest
from ...environments.failures import EnvironmentFailure, failure
from . import compile_cache, startup
from .renaming import renamed

# The cache's name, and TensorFlow's hash of the name of its C++ type.
_CACHE = {"container": "localhost", "name": "xla_device_compiler", "hash_code": 0x6B406BD7CBE180FF}
_RUNS_IN_A_BACKLOG, _PATIENCE_SECONDS = 16, 5.0


def _call_as_operation(body: Any, arguments: Sequence[Nest], *, launches: bool = False) -> Nest:
    """Adds a `compiled` function to the present graph, where no search for constants enters it.

    With `launches`, the operation compiles and runs it. Otherwise it is the function itself.
    """
    traced, graph = body.get_concrete_function(*arguments), tf.compat.v1.get_default_graph()
    traced.add_to_graph(graph)
    for variable in traced.variables:
        graph.watch_variable(variable)
    inputs = [leaf for leaf in tf.nest.flatten(arguments) if tf.is_tensor(leaf)]
    inputs += map(graph.capture, traced.captured_inputs)
    # Without this, programs that only read one variable would wait for each other.
    read_only = auto_control_deps_utils.get_read_only_resource_input_indices_graph(traced.graph)
    attributes = {"_read_only_resource_inputs": AttrValue(list=AttrValue.ListValue(i=read_only))}
    if launches:
        resources = [index for index, tensor in enumerate(inputs) if tensor.dtype == tf.resource]
        attributes |= {
            "function": AttrValue(func=NameAttrList(name=traced.name)),
            "Targs": _types_of(inputs),
            "Tresults": _types_of(traced.outputs),
            "constants": AttrValue(list=AttrValue.ListValue()),
            "resources": AttrValue(list=AttrValue.ListValue(i=resources)),
        }
    kind = "XlaLaunchV2" if launches else traced.name.decode()
    types = [output.dtype for output in traced.outputs]
    operation = graph.create_op(kind, inputs, types, name="body", attrs=attributes)
    for output, inner in zip(operation.outputs, traced.outputs, strict=True):
        output.set_shape(inner.shape)
    return tf.nest.pack_sequence_as(traced.structured_outputs, list(operation.outputs))


def _types_of(tensors: Sequence[tf.Tensor]) -> AttrValue:
    types = [tensor.dtype.as_datatype_enum for tensor in tensors]
    return AttrValue(list=AttrValue.ListValue(type=types))


def program(function: Callable[..., Any], *, xla: bool = True) -> Any:
    """As `compiled`, for a function of which no gradient is taken and no argument is a shape."""
    body = compiled(function, xla=False)
    if not xla or tf.config.functions_run_eagerly():
        return body
    return compiled(lambda *arguments: _call_as_operation(body, arguments))


def inner_program(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `program`, to be called inside a graph that is not compiled, on a CPU.

    There a `program` keeps that graph's functions for ever, so only a process's first run gets
    one. The other kind is a little slower, and copies each variable that it changes, so `function`
    must change no large buffer.
    """
    if _cache.runs <= 1 or tf.config.functions_run_eagerly():
        return program(function)
    body = compiled(lambda *arguments: (function(*arguments), tf.constant(True)), xla=False)

    def launch(*arguments: Nest) -> Nest:
        results, has_run = _call_as_operation(body, arguments, launches=True)
        # TensorFlow sees no effect in this operation, and drops it if nothing needs its results.
        tf.raw_ops.Assert(condition=has_run, data=[has_run])
        return results

    return launch


class _Cache:
    """Empties XLA's cache between runs. What is still in use is compiled again when it is called.

    Freeing a program as it runs would crash, so ours wait at the `gate` meanwhile.
    """

    def __init__(self) -> None:
        self.gate = threading.Lock()
        self.runs = self._open = self._closed = self._keepers = 0

    def _is_in_use(self) -> bool:
        for thread, frame in sys._current_frames().items():
            while frame and thread != threading.get_ident():
                if frame.f_globals.get("__name__", "").startswith("tensorflow.python.eager"):
                    return True
                frame = frame.f_back
        return False

    def _empty(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # The pause lets a thread that has just passed the gate show itself.
        while time.sleep(0.01) or self._is_in_use():
            if time.monotonic() > deadline:
                return
        # In a cluster, the list has other machines' devices too, under longer names.
        for device in (
            found for found in tf.config.list_logical_devices() if found.name.startswith("/device")
        ):
            handle = tensor_pb2.TensorProto(dtype=tf.resource.as_datatype_enum)
            handle.resource_handle_val.add(
                device=f"/job:localhost/replica:0/task:0{device.name}", **_CACHE
            )
            with tf.device(device.name), contextlib.suppress(tf.errors.OpError):
                resource = tf.io.parse_tensor(handle.SerializeToString(), tf.resource)
                tf.raw_ops.DestroyResourceOp(resource=resource)
        self._closed = 0

    @contextlib.contextmanager
    def run(self) -> Iterator[None]:
        with self.gate:
            if self._closed >= (_RUNS_IN_A_BACKLOG if self._open else 1):
                gc.collect()
                self._empty()
            self.runs, self._open = self.runs + 1, self._open + 1
        try:
            yield
        finally:
            with self.gate:
                self._open, self._closed = self._open - 1, self._closed + (not self._keepers)

    @contextlib.contextmanager
    def keeping(self) -> Iterator[None]:
        with self.run():
            with self.gate:
                self.runs, self._keepers = self.runs - 1, self._keepers + 1
            try:
                yield
            finally:
                with self.gate:
                    self._keepers -= 1

    def release(self) -> None:
        with self.gate:
            self._closed += 1


_cache = _Cache()
one_run = _cache.run
"""A block for the life of a run. Entering it frees what earlier runs compiled."""
keeping, release = _cache.keeping, _cache.release
"""A block in which runs leave their programs to later ones, and what gives up those of one run."""


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Around tracing or a first call: explains a user's layer that cannot be compiled."""
    try:
        yield
    except tf.errors.OperatorNotAllowedInGraphError as error:
        brief = RuntimeError("use keras.ops.where or keras.ops.cond in its place")
        where = "The network has Python control flow on a tensor"
        raise failure(where, brief.with_traceback(error.__traceback__)) from error
    except tf.errors.InvalidArgumentError as error:
        # What Python raises inside a graph comes back only as text.
        if found := re.search(r"(?s)EnvironmentFailure: (.*?)\nTraceback", error.message):
            raise EnvironmentFailure(found[1]) from None
        if found := re.search(r"Detected unsupported operations .*_JIT: (\w+)", error.message):
            raise UsageError(
                f"XLA cannot compile the network's operation {found[1]}. "
                "Replace it, or train without compiling: --debug."
            ) from error
        raise


def prepared(
    function: Callable[..., Any], specs: Sequence[Any], *, xla: bool = True
) -> Callable[..., Any]:
    """A function of flat tensors or arrays, traced once, or left eager under `--debug`.

    What XLA compiles for it is kept in the compile cache.
    """
    if tf.config.functions_run_eagerly():
        return lambda *values: function(*map(tf.convert_to_tensor, values))
    traced = program(function, xla=xla).get_concrete_function(*specs)
    types = [spec.dtype for spec in specs]
    compile_cache.withdraw_folder()
    copy = renamed(traced, compile_cache.compiler() + startup.xla_options())
    # Python that the graph calls could wait for the cache, which is held through a first call.
    first_calls = [copy.function.name.decode()] * (copy.uses_xla and not copy.calls_python)

    def call(*values: Any) -> Any:
        with _cache.gate:  # It waits while programs are being freed.
            pass
        tensors = [*map(tf.convert_to_tensor, values, types, strict=True), *traced.captured_inputs]
        with compile_cache.cached(first_calls.pop()) if first_calls else contextlib.nullcontext():
            return copy.function.call_preflattened(tensors)

    return call
