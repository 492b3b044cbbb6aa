"""Hindsight experience replay (Andrychowicz et al. 2017), with goals from later in the episode."""

import weakref
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from .. import randomness, tensors
from ..spaces import ACHIEVED_KEY, DESIRED_KEY
from ..transition import Nest
from .replay import Replay, Sample

type Goals = Callable[[Nest, Nest], tuple[np.ndarray, np.ndarray]]
"""From achieved and desired goals [N, ...] to the rewards, and whether episodes would terminate."""


def _with_goal(observation: Nest, goal: Nest, chosen: tf.Tensor) -> Nest:
    """The observations, with `goal` as the desired one in the `chosen` rows, in every frame."""

    def like(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
        new = new[:, None] if len(new.shape) < len(old.shape) else new
        return tf.broadcast_to(tf.cast(new, old.dtype), old.shape)

    desired = observation[DESIRED_KEY]
    goal = tf.nest.map_structure(like, goal, desired)
    return {**observation, DESIRED_KEY: tensors.where(chosen, goal, desired)}


def _repeated(nest: Nest, times: int) -> Nest:
    return tensors.gather(nest, tf.range(tensors.batch_size(nest) * times) // times)


class Hindsight:
    """Gives a `share` of the steps from a replay that `knows_episodes` another goal."""

    def __init__(self, replay: Replay, goals: Goals, share: float) -> None:
        self._replay, self.goals, self._share = replay, goals, share

    def _judge(self, achieved: Nest, desired: Nest, wanted: tf.Tensor) -> list[tf.Tensor]:
        """The reward and the ending [N, n] where they are `wanted`, and else zeros."""
        # TensorFlow keeps such a function for ever, which must not keep the replay with it.
        hindsight, layout = weakref.proxy(self), tensors.specs_of((achieved, desired))

        def call(wanted: np.ndarray, *leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rewards, ends = np.zeros(wanted.shape, np.float32), np.zeros(wanted.shape, bool)
            if wanted.any():
                rows = [leaf[wanted.ravel()] for leaf in leaves]
                goals = tf.nest.pack_sequence_as(layout, rows)
                rewards[wanted], ends[wanted] = hindsight.goals(*goals)
            return rewards, ends

        arguments = [wanted, *tf.nest.flatten((achieved, desired))]
        results = tf.numpy_function(call, arguments, [tf.float32, tf.bool])
        return [tf.ensure_shape(result, wanted.shape) for result in results]

    def relabel(self, sample: Sample, seed: tf.Tensor) -> Sample:
        """The sample with its new goals, and their rewards. This calls Python.

        A relabelled step's n rewards stop where its goal was achieved, or would end the episode.
        """
        replay, (count, n_step) = self._replay, sample.rewards.shape
        choice, place = tf.unstack(randomness.uniform(seed, [2, count]))
        chosen, left = (choice < self._share) & (sample.weight > 0), replay.steps_left(sample.slot)
        ahead = tf.minimum(1 + tf.cast(place * tf.cast(left, tf.float32), tf.int32), left)
        goal, window = replay.part_ahead(ACHIEVED_KEY, sample.slot, ahead), tf.range(n_step)
        steps = tf.where(chosen, tf.minimum(sample.steps, ahead), sample.steps)
        achieved = replay.part_ahead(ACHIEVED_KEY, sample.slot[:, None], 1 + window)
        wanted = chosen[:, None] & (window < steps[:, None])
        rewards, ends = self._judge(tensors.merge_axes(achieved), _repeated(goal, n_step), wanted)
        steps = tf.minimum(steps, 1 + tf.reduce_min(tf.where(ends, window, n_step), 1))
        rewards = tf.where(chosen[:, None], rewards, sample.rewards)
        following = sample.next_observation
        if n_step > 1:
            following = replay.observation_ahead(sample.slot, steps)
        return sample._replace(
            observation=_with_goal(sample.observation, goal, chosen),
            rewards=tf.where(window < steps[:, None], rewards, 0.0),
            steps=steps,
            terminated=tf.reduce_any(ends, 1) | (sample.terminated & (steps == sample.steps)),
            next_observation=_with_goal(following, goal, chosen),
        )

    def with_goals_of(self, sample: Sample, observations: Nest) -> Nest:
        """Observations [N * k, ...], k for each step of a sample, with that step's goal."""
        times = tensors.batch_size(observations) // sample.weight.shape[0]
        return {**observations, DESIRED_KEY: _repeated(sample.observation[DESIRED_KEY], times)}

    def as_replayed(self, observation: Nest, seed: tf.Tensor) -> Nest:
        """Observations whose desired goals are spread as those of samples, for statistics."""
        chosen = randomness.uniform(seed, [tensors.batch_size(observation)]) < self._share
        return _with_goal(observation, observation[ACHIEVED_KEY], chosen)
