"""Hindsight experience replay (Andrychowicz et al. 2017), with goals from later in the episode."""

import weakref
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .. import randomness, tensors
from ..spaces import ACHIEVED_KEY, DESIRED_KEY
from ..transition import Nest
from .goals import Goals, are_alike
from .replay import Replay, Sample


class _Verdict(NamedTuple):
    """[N, n] each. A step `is_explained` if it paid just what the rules give for its real goal."""

    reward: Nest
    ends: Nest
    is_explained: Nest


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

    def _judge(self, goals: tuple, paid: tf.Tensor, wanted: tf.Tensor) -> _Verdict:
        """Asks about the `wanted` steps [N, n], given their achieved, real and new goals."""
        # TensorFlow keeps such a function for ever, which must not keep the replay with it.
        hindsight, layout = weakref.proxy(self), tensors.specs_of(goals)

        def call(paid: np.ndarray, wanted: np.ndarray, *leaves: np.ndarray) -> _Verdict:
            verdict, rules = _Verdict(paid.copy(), wanted & False, ~wanted), hindsight.goals
            if wanted.any():
                rows = [leaf[wanted.ravel()] for leaf in leaves]
                achieved, real, new = tf.nest.pack_sequence_as(layout, rows)
                verdict.reward[wanted] = rules.rewards(achieved, new)
                verdict.ends[wanted] = rules.endings(achieved, new)
                verdict.is_explained[wanted] = are_alike(
                    rules.rewards(achieved, real), paid[wanted]
                )
            return verdict

        arguments = [paid, wanted, *tf.nest.flatten(goals)]
        results = tf.numpy_function(call, arguments, [tf.float32, tf.bool, tf.bool])
        return _Verdict(*(tf.ensure_shape(result, wanted.shape) for result in results))

    def relabel(self, sample: Sample, seed: tf.Tensor) -> Sample:
        """The sample with its new goals, and their rewards. This calls Python.

        A relabelled step's n rewards stop where its goal was achieved, or would end the episode.
        A step that paid for more than its goal, such as for a crash, stays as it is.
        """
        replay, (count, n_step) = self._replay, sample.rewards.shape
        choice, place = tf.unstack(randomness.uniform(seed, [2, count]))
        chosen, left = (choice < self._share) & (sample.weight > 0), replay.steps_left(sample.slot)
        ahead = tf.minimum(1 + tf.cast(place * tf.cast(left, tf.float32), tf.int32), left)
        goal, window = replay.part_ahead(ACHIEVED_KEY, sample.slot, ahead), tf.range(n_step)
        steps = tf.minimum(sample.steps, ahead)
        achieved = replay.part_ahead(ACHIEVED_KEY, sample.slot[:, None], 1 + window)
        real = replay.part_ahead(DESIRED_KEY, sample.slot[:, None], window)
        goals = (*tensors.merge_axes((achieved, real)), _repeated(goal, n_step))
        verdict = self._judge(goals, sample.rewards, chosen[:, None] & (window < steps[:, None]))
        chosen &= tf.reduce_all(verdict.is_explained, 1)
        ends = verdict.ends & chosen[:, None]
        steps = tf.minimum(steps, 1 + tf.reduce_min(tf.where(ends, window, n_step), 1))
        steps, rewards = tensors.where(
            chosen, (steps, verdict.reward), (sample.steps, sample.rewards)
        )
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
