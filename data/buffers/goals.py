"""What hindsight replay asks of a goal environment. This loads no TensorFlow."""

from typing import Protocol

import numpy as np

from ..transition import Nest


class Goals(Protocol):
    """An environment's rules, for batches [N, ...] of achieved and desired goals."""

    def rewards(self, achieved: Nest, desired: Nest) -> np.ndarray:
        """What each step would pay."""
        ...

    def endings(self, achieved: Nest, desired: Nest) -> np.ndarray:
        """Whether it would terminate its episode."""
        ...


def are_alike(computed: np.ndarray, paid: np.ndarray) -> np.ndarray:
    """Whether rewards agree, allowing for goals that were stored as float32."""
    return np.isclose(computed, paid, rtol=1e-3, atol=1e-4)
