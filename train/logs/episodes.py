"""Following the episodes of a run, and stopping it when an environment gives a NaN."""

import numpy as np
import tensorflow as tf

from ...data import tensors
from ...data.errors import UsageError
from ...data.spaces import field_name, leaves
from ...data.transition import Transition
from ...environments.environment import Environment
from ...environments.failures import EnvironmentFailure
from ...environments.infos import InfoMeans

_INVALID = 2.0


def mark_steps(unroll: Transition) -> tf.Tensor:
    """One number for each step [time, env]: 1 if its episode ended, 2 if it is invalid, else 0.

    A value that is not finite gives -1 for the reward, -2 for the observation's first leaf,
    and so on.
    XLA drops assertions, so they travel with the results.
    """

    def finite(leaf: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(tf.math.is_finite(leaf), list(range(2, len(leaf.shape))))

    marks = tf.cast(unroll.done, tf.float32)
    if not isinstance(unroll.valid, tuple):
        marks = tf.where(unroll.valid, marks, _INVALID)
    marks = tf.where(finite(unroll.reward), marks, -1.0)
    pairs = zip(
        tf.nest.flatten(unroll.observation), tf.nest.flatten(unroll.next_observation), strict=True
    )
    for index, (before, after) in enumerate(pairs):
        if tf.as_dtype(before.dtype).is_floating:
            marks = tf.where(finite(before) & finite(after), marks, -2.0 - index)
    return marks


def _check_marks(marks: np.ndarray, environment: Environment, steps_before: int) -> None:
    if marks.size and marks.min() < 0:
        time, row = np.argwhere(marks < 0)[0]
        fields = [
            "reward",
            *(field_name("observation", path) for path, _ in leaves(environment.observation_space)),
        ]
        raise EnvironmentFailure(
            f"Environment {row} of {environment.name} gave a NaN or infinite "
            f"{fields[int(-1 - marks[time, row])]} at its step {steps_before + time + 1}."
        )


def check_finite(unroll: Transition, environment: Environment, steps_before: int) -> None:
    """Raises, naming the first value of the unroll that is not finite."""
    _check_marks(mark_steps(unroll).numpy(), environment, steps_before)


def diverged(step: int, what: str) -> UsageError:
    """The error for a value that is not finite through no fault of the environment."""
    return UsageError(
        f"Training diverged by step {step:,}: {what} not finite. "
        "The checkpoints before that stay. Try a lower --learning_rate."
    )


def explain_failure(unroll: Transition, time: int, environment: Environment, step: int) -> None:
    """Raises the cause if it was a NaN that made an environment fail at that time of an unroll."""
    so_far = tf.nest.map_structure(lambda leaf: leaf[:time], unroll)
    check_finite(so_far, environment, step // environment.num_envs)
    if not all(np.isfinite(leaf[time]).all() for leaf in tf.nest.flatten(unroll.action)):
        raise diverged(step, "an action is") from None


class EpisodeLog:
    """Adds up the environment's own rewards, episode by episode.

    Attributes:
        infos: Takes the last `info` of each episode.
    """

    def __init__(self, environment: Environment) -> None:
        self._environment, self.infos = environment, InfoMeans()
        self._running = tensors.make_variables(tf.zeros([2, environment.num_envs], tf.float64))
        self._finished: list[np.ndarray] = []

    def add(self, rewards: np.ndarray, marks: np.ndarray, steps_before: int) -> None:
        """Takes in further steps [time, env], each environment having taken `steps_before`."""
        _check_marks(marks, self._environment, steps_before)
        running = self._running.value().numpy()
        totals = running[..., None] + np.stack(
            np.broadcast_arrays(rewards.T.cumsum(1, np.float64), np.arange(1, len(rewards) + 1))
        )
        row, time = np.nonzero(marks.T)
        ends = totals[:, row, time]
        same_row = np.diff(row, prepend=-1) == 0
        episodes = ends - np.where(same_row, np.roll(ends, 1, axis=1), 0)
        self._finished.append(episodes[:, marks[time, row] != _INVALID])
        last = np.diff(row, append=-1) != 0
        running = totals[..., -1].copy()
        running[:, row[last]] -= ends[:, last]
        self._running.assign(running, read_value=False)

    def take(self) -> tuple[np.ndarray, np.ndarray]:
        """The returns and lengths of the episodes that ended since the last call."""
        returns, lengths = np.concatenate([np.zeros((2, 0)), *self._finished], axis=1)
        self._finished = []
        return returns, lengths

    def abandon(self) -> None:
        """Forgets the running episodes."""
        tensors.clear(self._running)

    def variables(self) -> dict[str, tf.Variable]:
        return {"totals": self._running}
