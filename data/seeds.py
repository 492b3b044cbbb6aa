"""Seeds for what runs in Python, and the global generators that such code may draw from."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

LOCK = threading.RLock()
"""While a thread holds it, no other seeds the global generators or puts them back."""
_saved: list[list[Any]] = []
"""The generators' states before each open `seeded_globals`, oldest first."""


def derive_seed(*parts: int) -> int:
    """A seed that is unrelated to those from any other numbers."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0] >> 1)


def seed_globals(seed: int) -> None:
    """Seeds Python's and NumPy's global generators, which environments and Keras may draw from."""
    with LOCK:
        random.seed(seed)
        np.random.seed(seed)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """`seed_globals` for a block.

    Afterwards they are as they were, or a caller's random search would repeat one draw for ever.
    """
    with LOCK:
        _saved.append(states := [random.getstate(), np.random.get_state()])
        seed_globals(seed)
    try:
        yield
    finally:
        with LOCK:
            place = next(place for place, other in enumerate(_saved) if other is states)
            del _saved[place]
            if place < len(_saved):  # A later block, as of another thread, will put them back.
                _saved[place][:] = states
            else:
                random.setstate(states[0])
                np.random.set_state(states[1])
