"""Experience replay inside the graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from .. import randomness
from ..errors import UsageError
from ..frame_stacks import except_mask
from ..tensors import gather, make_variables, read
from ..transition import Nest, Transition
from .episode_ends import EpisodeEnds
from .memory import allocate, check_fits, write_rows
from .priorities import SumTree

_DRAWS = 4


class Sample(NamedTuple):
    """A batch [N] of replayed steps.

    Attributes:
        observation, action: Raw, as the environment gave and took them.
        rewards: [N, n_step], zero past the episode's end or the newest step.
        steps: How many of those rewards are real. `next_observation` is that many steps on.
        terminated: Whether the episode terminated there.
        weight: For the loss. It corrects for priorities, and is 0 for a draw that found no step.
        slot: What `set_priorities` takes.
    """

    observation: Nest
    action: Nest
    rewards: tf.Tensor
    steps: tf.Tensor
    terminated: tf.Tensor
    next_observation: Nest
    weight: tf.Tensor
    slot: tf.Tensor

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        """The mean of `values` [N] under the weights."""
        total = tf.reduce_sum(self.weight * tf.ensure_shape(values, self.weight.shape))
        return tf.math.divide_no_nan(total, tf.reduce_sum(self.weight))


class Replay:
    """A ring of frames for each environment, each frame stored once and in its own type.

    A step's next observation is the frame in the following slot. An episode's last frame thus takes
    a slot of its own, which is never sampled.

    Args:
        observation, action: The specs of one step. With `frame_stack`, `observation`
            describes a stack, of which only the newest frame is stored.
        capacity: Slots in all.
        num_envs, unroll_length: The shape of what `add` takes.
        n_step: The most rewards in a sample.
        prioritized: Whether to sample in proportion to `set_priorities`.
        knows_episodes: Whether it keeps what `steps_left` needs.
    """

    def __init__(
        self,
        observation: Nest,
        action: Nest,
        *,
        capacity: int,
        num_envs: int,
        unroll_length: int,
        frame_stack: int = 1,
        n_step: int = 1,
        prioritized: bool = False,
        knows_episodes: bool = False,
    ) -> None:
        self._ring = capacity // num_envs
        least = 2 * unroll_length + frame_stack + n_step
        if self._ring < least:
            raise UsageError(
                f"replay_capacity={capacity} cannot hold an unroll of {num_envs} environments. "
                f"Use at least {least * num_envs}."
            )
        self._num_envs, self._frame_stack, self._n_step = num_envs, frame_stack, n_step
        flag = tf.TensorSpec((), tf.bool)
        specs = {
            "observation": self._map_stacks(
                lambda s: tf.TensorSpec(s.shape[1:], s.dtype), observation
            ),
            "action": action,
            "reward": tf.TensorSpec(()),
            "terminated": flag,
            "usable": flag,  # The slot holds a whole step.
            "follows": flag,  # Its frame is from the same episode as the frame before it.
        }
        size = self._ring * num_envs
        check_fits(specs, size, f"replay_capacity={capacity}")
        self._slots = allocate(specs, size)
        self._cursor, self._filled = make_variables((tf.zeros(num_envs, tf.int32), 0))
        self._tree = SumTree(size) if prioritized else None
        self._episodes = EpisodeEnds(num_envs, self._ring) if knows_episodes else None
        self._top_priority = tf.Variable(1.0, trainable=False)

    def _map_stacks(self, function: Callable, observation: Nest) -> Nest:
        if self._frame_stack == 1:
            return observation
        return except_mask(lambda stacks: tf.nest.map_structure(function, stacks), observation)

    def _slot(self, environment: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        return environment * self._ring + position % self._ring

    def _shift(self, slot: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
        return self._slot(slot // self._ring, slot + offset)

    def _mark(self, slot: tf.Tensor, usable: tf.Tensor | bool) -> None:
        usable = tf.broadcast_to(usable, slot.shape)
        write_rows(self._slots["usable"], slot, usable)
        if self._tree:
            self._tree.set(slot, tf.where(usable, self._top_priority, 0.0))

    def _move_cursor(self, cursor: tf.Tensor, follows: tf.Tensor) -> None:
        environments = tf.range(self._num_envs)
        write_rows(self._slots["follows"], self._slot(environments, cursor), follows)
        # The oldest steps are about to lose the frames before them.
        self._mark(self._slot(environments, cursor + tf.range(self._frame_stack)[:, None]), False)
        filled = tf.maximum(read(self._filled), tf.reduce_max(cursor))
        self._filled.assign(tf.minimum(filled, self._ring))
        self._cursor.assign(cursor % self._ring)

    def add(self, unroll: Transition) -> None:
        """Stores the next unroll [time, environment]. An invalid step is never sampled."""
        width = 1 + tf.cast(unroll.done, tf.int32)
        end = read(self._cursor) + tf.cumsum(width)
        environments = tf.range(self._num_envs)
        slot, after, following = (
            self._slot(environments, position) for position in (end - width, end - width + 1, end)
        )
        for rows, observation in ((after, unroll.next_observation), (slot, unroll.observation)):
            newest = self._map_stacks(lambda stack: stack[:, :, -1], observation)
            write_rows(self._slots["observation"], rows, newest)
        for name in ("action", "reward", "terminated"):
            write_rows(self._slots[name], slot, getattr(unroll, name))
        write_rows(self._slots["follows"], after, tf.ones_like(unroll.done))
        write_rows(self._slots["follows"], following, ~unroll.done)
        if self._episodes:
            self._episodes.add(slot, after, ~tf.gather(self._slots["follows"], slot), unroll.done)
        self._mark(after, False)
        self._mark(slot, True if isinstance(unroll.valid, tuple) else unroll.valid)
        self._move_cursor(end[-1], ~unroll.done[-1])

    def cut_episodes(self) -> None:
        """Truncates every unfinished episode, since the next unroll will not continue it."""
        cursor = read(self._cursor)
        running = tf.gather(self._slots["follows"], self._slot(tf.range(self._num_envs), cursor))
        self._move_cursor(cursor + tf.cast(running, tf.int32), tf.zeros_like(running))

    def _draw(
        self, seed: tf.Tensor, count: int, exponent: tf.Tensor | float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if self._tree:
            slot, priority = self._tree.sample(randomness.uniform(seed, [count]))
            weight = tf.where(priority > 0, priority**-exponent, 0.0)
            return slot, tf.math.divide_no_nan(weight, tf.reduce_max(weight))
        drawn = randomness.integers(seed, [_DRAWS, count], read(self._filled) * self._num_envs)
        candidates = self._slot(drawn % self._num_envs, drawn // self._num_envs)
        usable = tf.gather(self._slots["usable"], candidates)
        slot = candidates[0]
        for draw in range(1, _DRAWS):
            slot = tf.where(usable[draw], candidates[draw], slot)
        return slot, tf.cast(tf.reduce_any(usable, 0), tf.float32)

    def _run_length(self, flag: str, slots: tf.Tensor) -> tf.Tensor:
        """For each row of `slots` [N, K], how many have the flag before the first that does not."""
        width = slots.shape[1]
        return tf.reduce_min(
            tf.where(tf.gather(self._slots[flag], slots), width, tf.range(width)), 1
        )

    def _observation(self, slot: tf.Tensor) -> Nest:
        stored = self._slots["observation"]
        if self._frame_stack == 1:
            return gather(stored, slot)
        ages = tf.range(self._frame_stack)
        oldest = self._run_length("follows", self._shift(slot[:, None], -ages[:-1]))
        stack = self._shift(slot[:, None], -tf.minimum(ages[::-1], oldest[:, None]))
        return except_mask(lambda _, frames: gather(frames, stack), gather(stored, slot), stored)

    def sample(
        self, seed: tf.Tensor, batch_size: int, importance_exponent: tf.Tensor | float = 1.0
    ) -> Sample:
        """Draws with replacement. The exponent is how fully weights correct for priorities."""
        slot, weight = self._draw(seed, batch_size, importance_exponent)
        window = self._shift(slot[:, None], tf.range(self._n_step))
        steps = tf.maximum(self._run_length("usable", window), 1)
        real = tf.range(self._n_step) < steps[:, None]
        return Sample(
            observation=self._observation(slot),
            action=gather(self._slots["action"], slot),
            rewards=tf.where(real, tf.gather(self._slots["reward"], window), 0.0),
            steps=steps,
            terminated=tf.gather(self._slots["terminated"], self._shift(slot, steps - 1)),
            next_observation=self.observation_ahead(slot, steps),
            weight=weight,
            slot=slot,
        )

    def observations_between(self, sample: Sample) -> Nest:
        """[N * (n_step - 1)]: those that each draw's later rewards were earned from, in turn."""
        later = self._shift(sample.slot[:, None], tf.range(1, self._n_step))
        return self._observation(tf.reshape(later, [-1]))

    def steps_left(self, slot: tf.Tensor) -> tf.Tensor:
        """How many stored steps of its episode there are from each slot on."""
        assert self._episodes
        return tf.maximum((self._episodes.last_frame(slot) - slot) % self._ring, 1)

    def observation_ahead(self, slot: tf.Tensor, steps: tf.Tensor) -> Nest:
        """The observation so many steps after each slot."""
        return self._observation(self._shift(slot, steps))

    def part_ahead(self, key: str, slot: tf.Tensor, steps: tf.Tensor) -> Nest:
        """One part of a Dict observation, unstacked, so many steps after each slot."""
        return gather(self._slots["observation"][key], self._shift(slot, steps))

    def count_steps(self, enough: int) -> tf.Tensor:
        """How many steps it holds. Once it is full, or surely has `enough`, just that number."""
        # A step takes two slots at most.
        length = min(self._ring, 2 * (enough // self._num_envs + 1))

        def count() -> tf.Tensor:
            slots = self._slot(tf.range(self._num_envs), tf.range(length)[:, None])
            return tf.reduce_sum(tf.cast(tf.gather(self._slots["usable"], slots), tf.int64))

        return tf.cond(read(self._filled) >= length, lambda: tf.constant(enough, tf.int64), count)

    def set_priorities(self, sample: Sample, priorities: tf.Tensor) -> None:
        """Sets the sampled steps' priorities. New steps get the highest so far."""
        assert self._tree
        priorities = tf.where(sample.weight > 0, priorities, 0.0)
        self._tree.set(sample.slot, priorities)
        self._top_priority.assign(tf.maximum(self._top_priority, tf.reduce_max(priorities)))

    def variables(self) -> dict[str, Any]:
        counters = {
            "cursor": self._cursor,
            "filled": self._filled,
            "top_priority": self._top_priority,
        }
        return {**self._slots, **counters, "priorities": self._tree, "episodes": self._episodes}
