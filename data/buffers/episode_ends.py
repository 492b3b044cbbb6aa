"""Where the episodes in a replay buffer end."""

from typing import Any

import tensorflow as tf

from ..tensors import gather, make_variables, read
from .memory import allocate, write_rows


class EpisodeEnds:
    """For a ring of `ring` slots for each environment. A ring holds fewer episodes than slots."""

    def __init__(self, num_envs: int, ring: int) -> None:
        self._ring, self._spare = ring, num_envs * ring
        number = tf.TensorSpec((), tf.int32)
        self._episode, self._last_frame = allocate((number, number), self._spare + 1)
        self._newest = make_variables(tf.zeros(num_envs, tf.int32))

    def add(self, slot: tf.Tensor, after: tf.Tensor, starts: tf.Tensor, done: tf.Tensor) -> None:
        """Takes in steps [time, environment]: their slots, and those of their next frames."""
        number = (read(self._newest) + tf.cumsum(tf.cast(starts, tf.int32))) % self._ring
        episode = slot - slot % self._ring + number
        write_rows(self._episode, slot, episode)
        # Of several writes to one place, any might win. So each episode writes once.
        is_last = done | (tf.range(done.shape[0])[:, None] == done.shape[0] - 1)
        rows = tf.where(is_last, episode, self._spare)
        write_rows(self._last_frame, rows, tf.where(is_last, after, 0))
        self._newest.assign(number[-1])

    def last_frame(self, slot: tf.Tensor) -> tf.Tensor:
        """The slot of the newest frame of each step's episode."""
        return gather(self._last_frame, gather(self._episode, slot))

    def variables(self) -> dict[str, Any]:
        return {"of_slot": self._episode, "last_frame": self._last_frame, "newest": self._newest}
