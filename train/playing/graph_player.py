"""Playing whole episodes of a compiled environment, in one call."""

from typing import Any

import numpy as np
import tensorflow as tf

from ...data import tensors
from ...environments.episodes import summarize_episodes
from ...environments.graph import GraphEnvironment
from ...environments.task import Policy
from ..process.programs import compiling, prepared

_MAX_BATCH = 1024


class GraphPlayer:
    """Plays a policy's present weights, on a batch of its own that is `like` another."""

    def __init__(self, policy: Policy, like: GraphEnvironment, episodes: int) -> None:
        self._policy, self._episodes = policy, episodes
        count = min(episodes, _MAX_BATCH)
        self._batch = GraphEnvironment(like.name, like.dynamics, count, like.max_episode_steps)
        with compiling():
            self._play = prepared(self._one_episode_each, [])

    def _one_episode_each(self) -> tf.Tensor:
        """[2, environment]: the returns and the lengths."""
        batch, count = self._batch, self._batch.num_envs
        state, starts = self._policy.initial_state(count), batch.draw_starts(count)

        def step(playing: tf.Tensor, totals: tf.Tensor, leaves: list) -> tuple:
            before = tf.nest.pack_sequence_as(state, leaves)
            action, after = self._policy.best_action(batch.observation(), before)
            result = batch.step(action, starts)
            earned = tensors.where(playing, result.reward, tf.zeros(count))
            totals += tf.stack([tf.cast(part, tf.float64) for part in (earned, playing)])
            return playing & ~result.done, totals, tf.nest.flatten(after)

        first = (tf.ones(count, tf.bool), tf.zeros([2, count], tf.float64), tf.nest.flatten(state))
        return tf.while_loop(lambda playing, *_: tf.reduce_any(playing), step, first)[1]

    def evaluate(self, seed: int) -> dict[str, Any]:
        """The statistics of the episodes' returns and lengths."""
        rounds = []
        for first in range(0, self._episodes, self._batch.num_envs):
            self._batch.reset(seed + first)
            with compiling():
                rounds.append(self._play().numpy())
        return summarize_episodes(*np.concatenate(rounds, axis=1)[:, : self._episodes])
