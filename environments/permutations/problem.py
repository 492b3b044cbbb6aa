"""What differs between permutation tasks: how instances arise, and how permutations score."""

import abc
from typing import TYPE_CHECKING

import numpy as np

from ...data.instances.arrays import InstanceLayout
from .local_search import climb

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def reorder(items: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    """Items [B or 1, N, F] in the order of permutations [B, N]."""
    return np.take_along_axis(items, permutations[..., None], 1)


class Problem(abc.ABC):
    """A kind of problem. Methods take NumPy instances [B, ...] and permutations [B, N].

    Attributes:
        layout: What its instances look like, or None if the first ones decide.
        measure: The name under which results give `sign` x reward.
    """

    layout: InstanceLayout | None = None
    measure = "reward"
    sign = 1

    @abc.abstractmethod
    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        """New instances."""

    @abc.abstractmethod
    def reward(self, instances: np.ndarray, permutations: np.ndarray) -> np.ndarray:
        """The rewards [B]. A batch of one instance is scored with each of the permutations."""

    def solve(self, instances: np.ndarray) -> np.ndarray | None:
        """Best permutations, if an exact method is in reach. Only evaluation asks."""
        return None

    def refine(self, instance: np.ndarray, start: np.ndarray, budget: int) -> np.ndarray:
        """The end of a local search from `start`."""
        return climb(lambda orders: self.reward(instance[None], orders), start, budget)

    def value(self, instance: np.ndarray, permutation: np.ndarray) -> float:
        """One permutation's `measure`."""
        return self.sign * float(self.reward(instance[None], permutation[None])[0])

    @abc.abstractmethod
    def plot(self, axes: Axes, instance: np.ndarray, permutation: np.ndarray) -> None:
        """Draws one solution on matplotlib axes."""
