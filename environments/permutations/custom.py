"""A problem made of the user's Python functions."""

import numbers
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ...data.errors import UsageError
from ...data.instances.arrays import check_instance
from ...data.permutations import MAX_VALUE
from ..failures import failure
from .problem import Problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _named(kind: str, function: Callable) -> str:
    return f"The {kind} {getattr(function, '__name__', type(function).__name__)}"


class CustomProblem(Problem):
    """Calls the functions one instance at a time, and checks what they return.

    Args:
        reward: `reward(instance, permutation)`, a number to maximise.
        generator: `generator(rng, **arguments)`, an array [N, F] to order or [2, N, F] to pair.
        arguments: For the generator.
    """

    def __init__(
        self,
        reward: Callable | None = None,
        generator: Callable | None = None,
        arguments: Mapping[str, object] | None = None,
    ) -> None:
        self.function, self._generator, self._arguments = reward, generator, arguments or {}
        self._shape: tuple[int, ...] = ()

    def _draw_instance(self, random: np.random.Generator) -> np.ndarray:
        if self._generator is None:
            raise UsageError(
                "This needs instances. Pass --generator=module:function or --data=FILE."
            )
        name = _named("generator", self._generator)
        try:
            drawn = self._generator(random, **self._arguments)
        except Exception as error:
            raise failure(f"{name} failed", error) from error
        instance = check_instance(drawn, f"{name}'s instance")
        self._shape = self._shape or instance.shape
        if instance.shape != self._shape:
            raise UsageError(
                f"{name} gave shapes {list(self._shape)} and {list(instance.shape)}. "
                "Train on one number of items; the trained network takes any."
            )
        return instance.copy()

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return np.array([self._draw_instance(random) for _ in range(count)])

    def _score(self, instance: np.ndarray, permutation: np.ndarray) -> float:
        if self.function is None:
            raise UsageError("This needs the reward function. Pass --reward=module:function.")
        try:
            # Copies, since a function that sorts or scales in place would corrupt the replay.
            reward = self.function(instance.copy(), permutation.copy())
        except Exception as error:
            raise failure(f"{_named('reward function', self.function)} failed", error) from error
        if getattr(reward, "shape", None) in ((), (1,)):
            reward = np.asarray(reward).item()
        if not isinstance(reward, numbers.Real) or not abs(float(reward)) <= MAX_VALUE:
            raise UsageError(
                f"{_named('reward function', self.function)} returned {reward!r:.60} for the "
                f"permutation {permutation.tolist()!r:.200}. It must return one number that is "
                f"not NaN, infinite or beyond {MAX_VALUE:g}."
            )
        return float(reward)

    def reward(self, instances: np.ndarray, permutations: np.ndarray) -> np.ndarray:
        instances = np.broadcast_to(instances, (len(permutations), *instances.shape[1:]))
        return np.array(list(map(self._score, instances, permutations, strict=True)))

    def plot(self, axes: Axes, instance: np.ndarray, permutation: np.ndarray) -> None:
        pairing = instance.ndim == 3
        rows = (
            np.hstack([instance[0], instance[1, permutation]]) if pairing else instance[permutation]
        )
        ranges = np.ptp(rows, axis=0)
        axes.imshow((rows - rows.min(0)) / np.where(ranges, ranges, 1), aspect="auto")
        axes.set(xlabel="feature, from its least (dark) to its most", ylabel="slot")
        axes.locator_params(integer=True)
