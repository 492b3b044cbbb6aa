"""Playing episodes into a Minari dataset."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from ...data.demonstrations.minari import write_dataset
from ...data.loops import compiled
from ...data.transition import Nest, Transition
from ...environments.environment import Environment, Spaces, Step
from ...environments.graph import GraphEnvironment
from ...environments.task import Policy
from ..config.settings import RunSettings
from ..logs.console import warn
from ..logs.episodes import check_finite
from ..playing.player import Player, open_player


class _OnHost(Environment):
    """A graph environment that takes and gives arrays."""

    def __init__(self, inner: GraphEnvironment) -> None:
        self.name, self.num_envs, self.simulator = inner.name, inner.num_envs, inner.simulator
        self.observation_space, self.action_space, self.max_episode_steps = Spaces.of(inner)
        self._inner, self._step = inner, compiled(inner.step, xla=False)

    def reset(self, seed: int) -> Nest:
        return tf.nest.map_structure(np.array, self._inner.reset(seed))

    def step(self, action: Nest) -> Step:
        return tf.nest.map_structure(np.array, self._step(action))


def play_episodes(player: Player, episodes: int, seed: int) -> Iterator[Transition]:
    """Each episode as it ends, with leaves [time, ...]."""
    running: list[list[list[np.ndarray]]] = [[] for _ in range(player.environment.num_envs)]
    for move in player.moves(episodes, seed):
        latest = move.step.after(move.observation, move.action)._replace(valid=())
        batch = player.environment.as_given(latest)
        leaves, done = [np.asarray(leaf) for leaf in tf.nest.flatten(batch)], batch.done.tolist()
        for row in np.flatnonzero(move.counted).tolist():
            # Copies, since a view would keep its whole batch alive until the episode ends.
            running[row].append([leaf[row].copy() for leaf in leaves])
            if done[row]:
                columns = [np.array(steps) for steps in zip(*running[row], strict=True)]
                episode = tf.nest.pack_sequence_as(batch, columns)
                running[row] = []
                unroll = tf.nest.map_structure(lambda leaf: leaf[:, None], episode)
                check_finite(unroll, player.environment, 0)
                yield episode


def record(
    policy: Policy, environment: Environment, path: Path, episodes: int, seed: int, run: RunSettings
) -> None:
    """Writes the episodes, and closes the environment."""
    with environment:
        if isinstance(environment, GraphEnvironment):
            environment = _OnHost(environment)
        player = open_player(policy, environment, run.eval_max_steps)
        write_dataset(
            path,
            play_episodes(player, episodes, seed),
            environment.given_space(),
            environment.action_space,
            algorithm_name=run.agent,
            description=f"A Lockstep policy on {environment.name}.",
        )
    player.report_cuts(episodes, warn)
