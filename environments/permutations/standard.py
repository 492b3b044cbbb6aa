"""The three problems of Emami and Ranka 2018, which have exact solvers to compare with."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from ...data.errors import UsageError
from ...data.instances.arrays import InstanceLayout
from ...data.instances.tsplib import Cities, plane_distance
from ...data.permutations import MAX_ITEMS, hungarian
from .exact_tour import MAX_EXACT_CITIES, shortest_tours
from .problem import Problem, reorder
from .tour_search import TourSearch

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Sized(Problem):
    def __init__(self, size: int = 20) -> None:
        if not isinstance(size, int | np.integer) or not 2 <= size <= MAX_ITEMS:
            raise UsageError(f"size={size!r:.40} is not a whole number from 2 to {MAX_ITEMS}.")
        self.size = int(size)


class Sort(_Sized):
    """Put 0..size-1 in ascending order. The reward is Kendall's tau, over the pairs that differ."""

    layout = InstanceLayout(False, 1, ("value",))
    measure = "kendall_tau"

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return np.argsort(random.random((count, self.size)))[..., None].astype(np.float64)

    def reward(self, instances: np.ndarray, permutations: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(reorder(instances, permutations)[..., 0].T)
        rising, falling = np.zeros((2, len(permutations)))
        for gap in range(1, len(values)):
            rising += (values[gap:] > values[:-gap]).sum(0)
            falling += (values[gap:] < values[:-gap]).sum(0)
        return 1 - 2 * falling / np.maximum(rising + falling, 1)

    def solve(self, instances: np.ndarray) -> np.ndarray:
        return np.argsort(instances[..., 0], kind="stable")

    def refine(self, instance: np.ndarray, start: np.ndarray, budget: int) -> np.ndarray:
        # Exchanging neighbours while that helps is a stable sort.
        return start[self.solve(instance[None, start])[0]]

    def plot(self, axes: Axes, instance: np.ndarray, permutation: np.ndarray) -> None:
        axes.bar(np.arange(len(permutation)), instance[permutation, 0])
        axes.set(xlabel="slot", ylabel="value")
        axes.locator_params(axis="x", integer=True)


class Matching(_Sized):
    """Pair two sets of points in the unit square so that the distances have the largest sum."""

    layout = InstanceLayout(True, 2, ("x", "y"))
    measure = "matching_weight"

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return random.random((count, 2, self.size, 2))

    def reward(self, instances: np.ndarray, permutations: np.ndarray) -> np.ndarray:
        partners = reorder(instances[:, 1], permutations)
        return np.linalg.norm(instances[:, 0] - partners, axis=2).sum(1)

    def solve(self, instances: np.ndarray) -> np.ndarray:
        return hungarian(np.array([cdist(*instance) for instance in instances]))

    def plot(self, axes: Axes, instance: np.ndarray, permutation: np.ndarray) -> None:
        axes.plot(*np.stack([instance[0], instance[1, permutation]]).transpose(2, 0, 1), c="0.7")
        for points, marker in zip(instance, "os", strict=True):
            axes.plot(*points.T, marker)
        axes.set_aspect("equal", "datalim")


class Tsp(_Sized):
    """Visit points in the unit square. The reward is minus the length of the closed tour."""

    layout = InstanceLayout(False, 2, ("x", "y"))
    measure = "tour_length"
    sign = -1

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return random.random((count, self.size, 2))

    def reward(self, instances: np.ndarray, permutations: np.ndarray) -> np.ndarray:
        tours = reorder(instances, permutations)
        return -np.linalg.norm(tours - np.roll(tours, 1, 1), axis=2).sum(1)

    def solve(self, instances: np.ndarray) -> np.ndarray | None:
        if instances.shape[1] > MAX_EXACT_CITIES:
            return None
        return shortest_tours(np.array([cdist(points, points) for points in instances]))

    def refine(self, instance: np.ndarray, start: np.ndarray, budget: int) -> np.ndarray:
        return TourSearch(Cities(instance, plane_distance(instance, math.hypot))).improve(start)

    def plot(self, axes: Axes, instance: np.ndarray, permutation: np.ndarray) -> None:
        axes.plot(*instance[np.append(permutation, permutation[0])].T, "o-", markersize=4)
        axes.set_aspect("equal", "datalim")


STANDARD = {"lockstep/Sort-v0": Sort, "lockstep/Matching-v0": Matching, "lockstep/Tsp-v0": Tsp}
