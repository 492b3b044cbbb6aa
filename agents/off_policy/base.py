"""What the agents with a replay buffer share: filling it, and bursts of updates from it."""

import abc
import math
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from ...data import tensors
from ...data.buffers.hindsight import Hindsight
from ...data.buffers.replay import Replay, Sample
from ...data.errors import UsageError
from ...data.loops import Metrics, average_over, compilable
from ...data.transition import Nest, Transition
from ...networks.network import Network
from ..agent import Agent, Context
from ..returns import discount_powers, n_step_target
from ..rewards import RewardScaler
from .settings import ReplaySettings

_UPDATES_FOR_A_CALL = 64
"""The most batches that are relabelled at once."""


class OffPolicyAgent[SettingsType: ReplaySettings](Agent[SettingsType]):
    """An agent with a replay buffer. Subclasses define `update`, besides acting and `models`.

    While `is_warming_up(step)`, no update is made, and `draw_noise` should make `act` random.

    Attributes:
        networks: Those that take the encoded observation alone. Their batch normalisation, if
            any, is updated from each rollout.
    """

    networks: Iterable[Network] = ()
    hindsight: Hindsight | None = None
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
                knows_episodes=settings.hindsight,
            )
        if context.training and settings.hindsight:
            if not context.goals:
                raise UsageError("hindsight needs a goal environment, and this task is none.")
            self.hindsight = Hindsight(self.replay, context.goals, settings.hindsight_share)
            self.learns_on_host = True

    @abc.abstractmethod
    def update(self, sample: Sample) -> tuple[tf.Tensor, Metrics]:
        """One gradient step. Returns the error of each sampled step [N], and metrics."""

    def target(self, sample: Sample, next_value: tf.Tensor) -> tf.Tensor:
        """The n-step target for a sample. It is [N] or [M, N], as `next_value` is."""
        rewards, discount = self.rewards(sample.rewards), self.setting_value("discount", tf.float64)
        return n_step_target(
            rewards, sample.steps, sample.terminated, next_value, discount=discount
        )

    def bonus_between(self, sample: Sample, bonus: Callable[[Nest], tf.Tensor]) -> tf.Tensor:
        """[N]: the discounted `bonus` of the observations that an n-step target passes over."""
        later, discount = range(1, self.settings.n_step), self.setting_value("discount", tf.float64)
        if not later:
            return tf.zeros_like(sample.weight)
        observations = self.replay.observations_between(sample)
        if self.hindsight:
            observations = self.hindsight.with_goals_of(sample, observations)
        bonuses = tf.reshape(bonus(observations), [-1, len(later)])
        discounted = discount_powers(discount, self.settings.n_step)[1:] * bonuses
        return tf.reduce_sum(tf.where(list(later) < sample.steps[:, None], discounted, 0.0), 1)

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

    def _draw(self, batches: int) -> Sample:
        first = self.settings.importance_exponent
        exponent = first + (1 - first) * self.progress()
        return self.replay.sample(self.random.next(), batches * self.settings.batch_size, exponent)

    def _learn_from(self, sample: Sample) -> Metrics:
        settings = self.settings
        error, metrics = self.update(sample)
        if settings.prioritized:
            self.replay.set_priorities(sample, (tf.abs(error) + 1e-6) ** settings.priority_exponent)
        return metrics

    def _replay_once(self, _: tf.Tensor) -> Metrics:
        return self._learn_from(self._draw(1))

    def _replay_in_hindsight(self, hindsight: Hindsight, updates: tf.Tensor) -> Metrics:
        """XLA cannot call the environment, so the batches of many updates are made beforehand."""
        settings = self.settings
        most = math.ceil(settings.unroll_steps / settings.update_interval)
        batches = math.ceil(most / math.ceil(most / _UPDATES_FOR_A_CALL))
        calls = -(-updates // batches)

        def learn_from_all(samples: Sample, index: tf.Tensor, updates: tf.Tensor) -> Metrics:
            samples = tensors.split_axis(samples, batches)
            count = tf.minimum(updates - index * batches, batches)
            means = average_over(count, lambda row: self._learn_from(tensors.gather(samples, row)))
            share = tf.cast(count * -(-updates // batches) / updates, tf.float32)
            return {name: mean * share for name, mean in means.items()}

        def call(index: tf.Tensor) -> Metrics:
            samples = hindsight.relabel(self._draw(batches), self.random.next())
            return compilable(learn_from_all)(samples, index, updates)

        return average_over(calls, call)

    def update_statistics(self, unroll: Transition) -> None:
        """Lets the normalisers and the networks' batch normalisation see a rollout."""
        observation, valid = tensors.merge_axes((unroll.observation, unroll.valid))
        if self.hindsight:
            observation = self.hindsight.as_replayed(observation, self.random.next())
        self.observe(observation, self.networks, valid)
        self.rewards.update(unroll, self.setting_value("discount"))

    def learn(self, unroll: Transition) -> Metrics:
        settings = self.settings
        compilable(lambda unroll: self.update_statistics(unroll) or ())(unroll)
        self.replay.add(unroll)
        # Reading replay before `add` would make XLA copy it.
        end = self.step + settings.unroll_steps
        is_warming_up = self.is_warming_up(end - 1, stored_until=end)
        # Replicas update together, and on resuming only the first has its replay.
        waits = self.context.all_mean(tf.cast(is_warming_up, tf.float32)) > 0
        updates = tf.where(waits, 0, self.times_due(settings.update_interval))
        if self.hindsight:
            return self._replay_in_hindsight(self.hindsight, updates) | {"updates": updates}
        return average_over(updates, self._replay_once) | {"updates": updates}

    def restart(self, fresh: Agent) -> None:
        super().restart(fresh)
        if self.hindsight and fresh.context.goals:
            self.hindsight.goals = fresh.context.goals

    def abandon_episodes(self) -> None:
        self.replay.cut_episodes()
        tensors.clear(self.rewards.running_return)

    def training_state(self) -> dict[str, Any]:
        unfinished = {"return": self.rewards.running_return}
        return {"optimizer": self.optimizers, "replay": self.replay, "unfinished": unfinished}
