"""Naming a traced function after what it computes.

TensorFlow numbers functions, and Keras its layers, in the order in which a process made them. XLA's
programs are known by those names, so the same program would seldom be recognised.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

# They only label things, or serve gradients, of which none is taken any more.
_LABELS = ("_user_specified_name", "_class", "_gradient_op_type", "_XlaScope", "_XlaInternalScope")
_LABELS += ("forward_function_name", "backward_function_name")


class Renamed(NamedTuple):
    """A copy of a traced function. It takes its arguments and then its captured inputs."""

    function: AtomicFunction
    uses_xla: bool
    calls_python: bool


def _drop_labels(attributes: Any) -> None:
    for name in [name for name in attributes if name in _LABELS]:
        del attributes[name]
    if "config_proto" in attributes:  # A call notes the process's threads, but does not set them.
        config = ConfigProto.FromString(attributes["config_proto"].s)
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = 0
        attributes["config_proto"].s = config.SerializeToString(deterministic=True)


def _number_nodes(function: FunctionDef, calls: Mapping[str, FunctionDef]) -> None:
    """`calls` has the function of each node that is one, since its results get numbers too."""
    signature = function.signature
    named = [*signature.input_arg, *function.node_def]
    names = {part.name: f"n{number:06}" for number, part in enumerate(named)}

    def source(text: str) -> str:
        node, colon, output = text.removeprefix("^").partition(":")
        if output and node in calls:
            results = [result.name for result in calls[node].signature.output_arg]
            output = f"result{results.index(output.partition(':')[0])}:0"
        return "^" * text.startswith("^") + names[node] + colon + output

    for part in named:
        part.name = names[part.name]
    for node in function.node_def:
        node.input[:] = map(source, node.input)
        node.ClearField("experimental_debug_info")
    for holder in (function, *function.node_def, *function.arg_attr.values()):
        _drop_labels(holder.attr)
    results = [source(function.ret[output.name]) for output in signature.output_arg]
    effects = sorted(names[node] for node in function.control_ret.values())
    function.ClearField("ret")
    function.ClearField("control_ret")
    for number, (output, result) in enumerate(zip(signature.output_arg, results, strict=True)):
        output.name = f"result{number}"
        function.ret[output.name] = result
    function.control_ret.update(zip(effects, effects, strict=True))
    signature.control_output[:] = effects


def _functions_in(attributes: Any) -> Iterator[Any]:
    for value in attributes.values():
        if value.HasField("func"):
            yield value.func
        elif value.HasField("list"):
            yield from value.list.func


def renamed(traced: Any, salt: str) -> Renamed:
    """The concrete function, under a hash of its graph and of the `salt`."""
    runtime, copies = context.context(), {}
    operations: set[str] = set()
    known = {name.decode() if isinstance(name, bytes) else name for name in traced.graph._functions}

    def copy(name: str) -> str:
        if name not in copies:
            function = FunctionDef()
            function.CopyFrom(runtime.get_function_def(name))
            calls = [node for node in function.node_def if node.op in known]
            _number_nodes(
                function, {call.name: runtime.get_function_def(call.op) for call in calls}
            )
            for node in function.node_def:
                if node.op in known:
                    node.op = copy(node.op)
                operations.add(node.op)
                for called in _functions_in(node.attr):
                    called.name = copy(called.name)
            if "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b:
                operations.add("XlaLaunchV2")
            function.signature.name = salt
            digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
            function.signature.name = f"lockstep_{digest[:40]}"
            # This counts as a use, so that the function stays if it is there already.
            held = AtomicFunction(function.signature.name, runtime, traced.function_type)
            if not runtime.has_function(held.name):
                runtime.add_function_def(function)
            copies[name] = held
        return copies[name].name.decode()

    copy(name := traced.name.decode())
    whole = copies.pop(name)
    whole.children.extend(copies.values())
    return Renamed(whole, "XlaLaunchV2" in operations, any("PyFunc" in op for op in operations))
