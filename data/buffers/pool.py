"""The demonstration steps that are in memory, as variables that compiled code can sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from .. import randomness, tensors
from ..frame_stacks import except_mask, without_mask
from ..randomness import RandomStream
from ..transition import Nest, Transition
from .memory import allocate, check_fits, row_bytes


def look_back(rows: tf.Tensor, reach: tf.Tensor, length: int, stride: int = 1) -> tf.Tensor:
    """[N, length]: the rows up to each of `rows`, oldest first and `stride` apart.

    None is more than `reach` [N] steps back: the oldest one within reach pads the rest.
    """
    return rows[:, None] - stride * tf.minimum(tf.range(length - 1, -1, -1), reach[:, None])


class Pool:
    """The episodes' steps, back to back. If they do not all fit, it holds one page at a time.

    Making it reads every episode once, so that a bad one is refused before training.

    Args:
        max_bytes: The size of a page.
        frame_stack: Above 1, `steps` gives stacks of that many observations.
        with_next: Whether to keep next observations too.

    Attributes:
        total, size: How many steps there are, and how many are in memory.
        step_bytes: The memory that one takes.
    """

    def __init__(
        self,
        episodes: Sequence[Transition],
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        max_bytes: float = np.inf,
        frame_stack: int = 1,
        with_next: bool = False,
    ) -> None:
        self._episodes, self._frame_stack, self._with_next = episodes, frame_stack, with_next
        observation, flag = tensors.tensor_specs(observation_space), tf.TensorSpec((), tf.bool)
        self._specs = {
            "observation": observation,
            "next_observation": observation if with_next else (),
            "action": tensors.tensor_specs(action_space),
            "reward": tf.TensorSpec(()),
            "terminated": flag,
            "known": flag,
            "age": tf.TensorSpec((), tf.int32),
        }
        self._ends = np.cumsum([len(episode.reward) for episode in episodes])
        self.total = int(self._ends[-1])
        self.step_bytes = row_bytes(self._specs)
        self.size = max(1, int(min(self.total, max_bytes / self.step_bytes)))
        check_fits(self._specs, self.size, "demonstration_memory")
        self._rows, self._page = allocate(self._specs, self.size), -1
        self.turn_to(0)

    @property
    def is_paged(self) -> bool:
        return self.size < self.total

    @property
    def mean_length(self) -> float:
        """Of an episode."""
        return self.total / len(self._ends)

    def _columns(self, episode: Transition) -> list[np.ndarray]:
        length = len(episode.reward)
        known = episode.extras if len(episode.extras) else np.ones(length, bool)
        columns = episode._asdict() | {"known": known, "age": np.arange(length)}
        if not self._with_next:
            columns["next_observation"] = ()
        return tf.nest.flatten({name: columns[name] for name in self._specs})

    def turn_to(self, page: int) -> None:
        """Loads a page. They follow each other round the episodes without end."""
        page = page if self.is_paged else 0
        if page == self._page:
            return
        arrays = [
            np.empty((self.size, *spec.shape), spec.dtype.as_numpy_dtype)
            for spec in tf.nest.flatten(self._specs)
        ]
        filled = 0
        while filled < self.size:
            row = (page * self.size + filled) % self.total
            index = int(np.searchsorted(self._ends, row, "right"))
            left = int(self._ends[index]) - row
            count = min(left, self.size - filled)
            for array, column in zip(arrays, self._columns(self._episodes[index]), strict=True):
                array[filled : filled + count] = column[-left:][:count]
            filled += count
        rows = tf.nest.pack_sequence_as(self._specs, arrays)
        rows["age"][:] = np.minimum(rows["age"], np.arange(self.size))
        tensors.assign(self._rows, rows)
        self._page = page

    def draw(self, seed: tf.Tensor, count: int) -> tf.Tensor:
        """Random rows."""
        return randomness.integers(seed, [count], self.size)

    def age(self, rows: tf.Tensor) -> tf.Tensor:
        """How many earlier steps of its episode each row has before it."""
        return tensors.gather(self._rows["age"], rows)

    def ending_share(self) -> tf.Tensor:
        """The share of the steps in memory that terminate their episode."""
        return tf.reduce_mean(tf.cast(self._rows["terminated"], tf.float32))

    def steps(self, rows: tf.Tensor) -> Transition:
        """These rows [N]. `extras` says whose next observation is known.

        A reward that the recording lacks is NaN, so that nothing can take it for 0.
        """
        stored = tensors.gather(self._rows, rows)
        seen, following = stored["observation"], stored["next_observation"]
        if self._frame_stack > 1:
            earlier = look_back(rows, stored["age"], self._frame_stack)
            stacks = tensors.gather(without_mask(self._rows["observation"]), earlier)
            seen = except_mask(lambda _: stacks, seen)
            if self._with_next:
                following = except_mask(lambda frame: _append(stacks, frame), following)
        last = (rows == self.size - 1) | (self.age(tf.minimum(rows + 1, self.size - 1)) == 0)
        ended = stored["terminated"]
        action, reward, known = stored["action"], stored["reward"], stored["known"]
        return Transition(seen, action, reward, ended, last & ~ended, following, known)


def _append(stacks: Nest, frame: Nest) -> Nest:
    return tf.nest.map_structure(
        lambda stack, newest: tf.concat([stack[:, 1:], newest[:, None]], 1), stacks, frame
    )


class Batches:
    """Draws unrolls [length, count] from a pool.

    They are random steps, or `in_order`, `count` lanes that each read on through the episodes.
    """

    def __init__(
        self, pool: Pool, random: RandomStream, length: int, count: int, *, in_order: bool
    ) -> None:
        self._pool, self._random, self._in_order = pool, random, in_order
        self._length, self._count = length, count
        self._lanes = tensors.make_variables(tf.zeros(count, tf.int32))
        self._lanes.assign(self._pool.draw(self._random.at(tf.constant(-1, tf.int64)), self._count))

    def draw(self) -> Transition:
        """The next one."""
        pool = self._pool
        if self._in_order:
            ahead = (tensors.read(self._lanes) + tf.range(self._length + 1)[:, None]) % pool.size
            rows = tf.reshape(ahead[:-1], [-1])
            self._lanes.assign(ahead[-1])
        else:
            rows = pool.draw(self._random.next(), self._length * self._count)
        return tensors.split_axis(pool.steps(rows), self._length)

    def variables(self) -> dict[str, Nest]:
        return {"lanes": self._lanes}


class Pools(NamedTuple):
    """What an agent gets of its demonstrations. `validation` stays on its first page."""

    train: Pool
    validation: Pool
