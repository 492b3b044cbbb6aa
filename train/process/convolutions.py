"""Learning with convolutions on a CPU, where their gradients take 20 times as long in XLA's loops.

The update then runs as a plain graph: convolutions on oneDNN, and its other heavy parts as small
XLA programs.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import keras
import tensorflow as tf

from ...agents.agent import Agent
from ...data.loops import fusing
from ...data.machine import has_bfloat16
from ...networks.keras_models import onednn
from ...networks.keras_models.running import operations_of
from .programs import inner_program


def has_kernels(agent: Agent) -> bool:
    """Whether it trains any weight with more axes than a matrix, as a convolution's has."""
    return any(len(weight.shape) > 2 for each in agent.optimizers for weight in each.weights)


def convolve_on_cpu(
    agent: Agent, models: Sequence[keras.Model], acting: Callable[[], set[str]]
) -> bool:
    """Whether any of the agent's models does, or the operations that it is `acting` with."""
    if "CPU" not in agent.step.device or not has_kernels(agent):
        return False
    return any("Conv" in operation for operation in acting().union(*map(operations_of, models)))


@contextlib.contextmanager
def tracing(precision: str, replicas: int) -> Iterator[None]:
    """Around the tracing of such an update. XLA cannot hold the collectives of replicas."""
    is_narrow = precision == "auto" and has_bfloat16()
    with contextlib.ExitStack() as stack:
        if onednn.is_built_in() and not tf.config.functions_run_eagerly():
            stack.enter_context(onednn.tracing(tf.bfloat16 if is_narrow else tf.float32))
        stack.enter_context(fusing(inner_program if replicas == 1 else None))
        yield
