"""What a user's function takes, and the numbers that it holds."""

import annotationlib
import dis
import gc
import inspect
import numbers
import types
from collections.abc import Callable, Mapping


def parameters_of(function: Callable) -> Mapping[str, inspect.Parameter]:
    """Annotations are left as text, since they may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.STRING).parameters


def numbers_held(function: types.FunctionType) -> list[numbers.Real]:
    """Those in its code, each once, then those in its closure and its defaults."""
    # Small whole numbers are in the instructions, and not among the code's constants.
    written = {}
    for instruction in dis.get_instructions(function):
        if instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            value = instruction.argval
            parts = (value.start, value.stop, value.step) if isinstance(value, slice) else [value]
            written |= {repr(part): part for part in parts}
    closed_over = gc.get_referents(*(function.__closure__ or ()))
    held = [*written.values(), *closed_over, *(function.__defaults__ or ())]
    return [value for value in held if isinstance(value, numbers.Real)]
