"""The part of the training searches that is in memory."""

import numpy as np
import tensorflow as tf

from ....data import tensors
from ..box_search import Board
from .searches import Searches
from .views import Search, View

_STEPS_PER_SLOT = 100


class Pages:
    """A board in variables, which holds every search or else one page of them at a time.

    Attributes:
        board: What the environment reads.
        number: Of the page on it.
        steps: How many steps of the run each page stays for, or None if there is only one.
    """

    def __init__(self, searches: Searches, memory_mb: int, seed: int) -> None:
        self._searches, self._seed = searches, seed
        row_bytes = sum(part.nbytes for part in tf.nest.flatten(searches.board(np.arange(1))))
        self.slots = min(len(searches), max(memory_mb * 2**20 // row_bytes, 1))
        self.steps = _STEPS_PER_SLOT * self.slots if self.slots < len(searches) else None
        # A picture's searches stay together, so that its features are read once for all of them.
        ranks = np.random.default_rng(seed).permutation(len(searches.views))
        self._order = np.argsort(ranks[searches.view_of], kind="stable")
        self.number = tensors.make_variables(0)
        self.board: Board = tensors.make_variables(self._read(0))

    def _indices(self, number: int, slots: np.ndarray) -> np.ndarray:
        return self._order[(number * self.slots + slots) % len(self._order)]

    def search(self, slot: int) -> tuple[View, Search]:
        """What a slot holds now."""
        (index,) = self._indices(int(self.number), np.array([slot]))
        return self._searches.view(index), self._searches.items[index]

    def _read(self, number: int) -> Board:
        noise = np.random.default_rng([self._seed, number])
        return self._searches.board(self._indices(number, np.arange(self.slots)), noise=noise)

    def turn(self, step: int) -> None:
        """Shows the page for this step of the run. It depends on nothing else, so runs resume."""
        if self.steps and (number := step // self.steps) != int(self.number):
            tensors.assign(self.board, self._read(number))
            self.number.assign(number)
