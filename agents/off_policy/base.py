"""What DQN and SAC share: filling replay, and bursts of updates from it."""

import abc
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ...data import tensors
from ...data.buffers.replay import Replay, Sample
from ...data.loops import Metrics, average_over
from ...data.transition import Transition
from ...networks.network import Network
from ..agent import Agent, Context
from ..returns import n_step_target
from ..rewards import RewardScaler
from ..settings import ReplaySettings


class OffPolicyAgent[SettingsType: ReplaySettings](Agent[SettingsType]):
    """An agent with a replay buffer. Subclasses define `update`, besides acting and `models`.

    While `is_warming_up(step)`, no update is made, and `draw_noise` should make `act` random.

    Attributes:
        networks: Those that take the encoded observation alone. Their batch normalisation, if
            any, is updated from each rollout.
    """

    networks: Iterable[Network] = ()
    honours_valid = True

    def __init__(self, settings: SettingsType, context: Context) -> None:
        super().__init__(settings, context)
        self.rewards = RewardScaler(settings, context.all_mean)
        if context.training:
            self.replay = Replay(
                tensors.tensor_specs(context.observation_space),
                tensors.tensor_specs(context.action_space),
                capacity=settings.replay_capacity,
                num_envs=settings.num_envs,
                unroll_length=settings.unroll_length,
                frame_stack=context.frame_stack,
                n_step=settings.n_step,
                prioritized=settings.prioritized,
            )

    @abc.abstractmethod
    def update(self, sample: Sample) -> tuple[tf.Tensor, Metrics]:
        """One gradient step. Returns the error of each sampled step [N], and metrics."""

    def target(self, sample: Sample, next_value: tf.Tensor) -> tf.Tensor:
        """The n-step target [N] for a sample."""
        rewards, discount = self.rewards(sample.rewards), self.setting_value("discount", tf.float64)
        return n_step_target(
            rewards, sample.steps, sample.terminated, next_value, discount=discount
        )

    def is_warming_up(self, step: tf.Tensor, stored_until: tf.Tensor | None = None) -> tf.Tensor:
        """Whether replay has had fewer than `warmup_steps` by this step.

        That is so again after resuming from a checkpoint that left replay out. `stored_until` is
        the step that replay has reached, if that is not the agent's.
        """
        wanted = self.settings.warmup_steps
        if not self.context.training:
            return step < wanted
        ahead = step - (self.step if stored_until is None else stored_until)
        return tf.minimum(step, self.replay.count_steps(wanted + 1) + ahead) < wanted

    def _replay_once(self, _: tf.Tensor) -> Metrics:
        settings = self.settings
        exponent = (
            settings.importance_exponent + (1 - settings.importance_exponent) * self.progress()
        )
        sample = self.replay.sample(self.random.next(), settings.batch_size, exponent)
        error, metrics = self.update(sample)
        if settings.prioritized:
            self.replay.set_priorities(sample, (tf.abs(error) + 1e-6) ** settings.priority_exponent)
        return metrics

    def learn(self, unroll: Transition) -> Metrics:
        settings = self.settings
        observation, valid = tensors.merge_axes((unroll.observation, unroll.valid))
        self.observe(observation, self.networks, valid)
        self.rewards.update(unroll, self.setting_value("discount"))
        self.replay.add(unroll)
        # Reading replay before `add` would make XLA copy it.
        end = self.step + settings.unroll_steps
        is_warming_up = self.is_warming_up(end - 1, stored_until=end)
        # Replicas update together, and on resuming only the first has its replay.
        waits = self.context.all_mean(tf.cast(is_warming_up, tf.float32)) > 0
        updates = tf.where(waits, 0, self.times_due(settings.update_interval))
        return average_over(updates, self._replay_once) | {"updates": updates}

    def abandon_episodes(self) -> None:
        self.replay.cut_episodes()
        tensors.clear(self.rewards.running_return)

    def training_state(self) -> dict[str, Any]:
        unfinished = {"return": self.rewards.running_return}
        return {"optimizer": self.optimizers, "replay": self.replay, "unfinished": unfinished}
