"""Running a converted policy in onnxruntime, against the function that it came from."""

import contextlib
import copy
from collections.abc import Iterator, Mapping

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
from gymnasium import spaces

from ...data.errors import UsageError
from ...data.spaces import array_dtype, leaves
from .interface import Interface, Signature

Arrays = dict[str, np.ndarray]

_BATCH_SIZES, _STEPS = (1, 16), 3
_TOLERANCE = 1e-3
"""As a share of an output's largest value. Sums in another order round differently."""
_LEAST_SCALE = 0.01
_NUDGE, _NUDGES = 1e-5, 16
_WIDEST_RANGE = 1e6
_ONLY_FATAL = 4


def _sample(leaf: spaces.Space, size: int, random: np.random.Generator) -> np.ndarray:
    if isinstance(leaf, spaces.Box) and array_dtype(leaf).kind == "f":
        low, high = leaf.low.astype(float), leaf.high.astype(float)
        # A huge bound stands for none, and values near it would overflow.
        low = np.where(low > -_WIDEST_RANGE, low, np.minimum(high, 3) - 6)
        high = np.where(high < _WIDEST_RANGE, high, np.maximum(low, -3) + 6)
        return random.uniform(low, high, (size, *low.shape)).astype(np.float32)
    leaf = copy.deepcopy(leaf)
    leaf.seed(int(random.integers(2**31)))
    return np.array([leaf.sample() for _ in range(size)], array_dtype(leaf))


def _differing_rows(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Booleans [batch]. Floats may differ by rounding."""
    if expected.dtype.kind == "f":
        # Masked actions have infinite or huge values, which must not widen the tolerance.
        usual = np.abs(expected[np.abs(expected) < _WIDEST_RANGE])
        margin = _TOLERANCE * usual.max(initial=_LEAST_SCALE)
        is_same = np.isclose(found, expected, rtol=_TOLERANCE, atol=margin, equal_nan=True)
    else:
        is_same = found == expected
    return np.logical_not(is_same.reshape(len(expected), -1).all(axis=1))


def _tied_rows(interface: Interface, inputs: Arrays, name: str, action: np.ndarray) -> np.ndarray:
    """The rows in which rounding decides: the action changes when the weights barely do."""
    variables = interface.agent.model_variables().values()
    weights = [
        weight for weight in variables if isinstance(weight, keras.Variable) and weight.trainable
    ]
    random, is_tied = np.random.default_rng(0), np.zeros(len(action), bool)
    for _ in range(_NUDGES):
        nudged = [
            (weight, weight.numpy() * random.normal(1, _NUDGE, weight.shape)) for weight in weights
        ]
        with keras.StatelessScope(nudged):
            answers = interface.act(tf.nest.map_structure(tf.constant, inputs))
        is_tied |= _differing_rows(answers[name].numpy(), action)
    return is_tied


def _refusal(reason: str) -> UsageError:
    return UsageError(
        f"This policy converts to ONNX, but {reason}. Nothing was written. Export a SavedModel "
        "instead."
    )


@contextlib.contextmanager
def _runtime_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Those of onnxruntime have no narrower base class.
        raise _refusal(f"onnxruntime cannot run it: {error!s:.300}") from None


def _compare(interface: Interface, inputs: Arrays, found: Arrays, expected: Arrays) -> None:
    for name, right in expected.items():
        given = found[name]
        if (given.dtype, given.shape) != (right.dtype, right.shape):
            raise _refusal(
                f"{name} is then {given.dtype} {given.shape}, not {right.dtype} {right.shape}"
            )
        is_wrong = _differing_rows(given, right)
        if is_wrong.any() and name in interface.action_names:
            is_wrong &= ~_tied_rows(interface, inputs, name, right)
        if is_wrong.any():
            given, right = given[is_wrong].ravel(), right[is_wrong].ravel()
            worst = np.argmax(np.abs(given.astype(float) - right))
            raise _refusal(
                f"then answers differently: {name} holds {given[worst]:.6g} where TensorFlow "
                f"gives {right[worst]:.6g}"
            )


def check_answers(
    model: bytes, interface: Interface, policy: Signature, names: Mapping[str, str]
) -> None:
    """Refuses a model that differs from `policy` in a few steps of random observations.

    Args:
        names: The model's name for each output of `policy`.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = 1

    def run(inputs: Arrays) -> Arrays:
        with _runtime_errors():
            return dict(zip(names, session.run(list(names.values()), inputs), strict=True))

    with _runtime_errors():
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    parts = [leaf for _, leaf in leaves(interface.observation_space)]
    random = np.random.default_rng(0)
    for size in _BATCH_SIZES:
        first = tf.nest.flatten(interface.agent.initial_state(size))
        state = dict(zip(interface.state_names, map(np.asarray, first), strict=True))
        for _ in range(_STEPS):
            observation = [_sample(leaf, size, random) for leaf in parts]
            inputs = dict(zip(interface.observation_names, observation, strict=True)) | state
            found = run(inputs)
            # A GPU multiplies with fewer digits.
            with tf.device("/CPU:0"):
                expected = {name: value.numpy() for name, value in policy(**inputs).items()}
                _compare(interface, inputs, found, expected)
            state = {name: found[name] for name in state}
