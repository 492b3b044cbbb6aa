"""REINFORCE (Williams 1992), from whole episodes."""

from typing import Any

import tensorflow as tf

from ..data import tensors
from ..data.loops import Metrics, average_over
from ..data.transition import Transition
from ..data.unfinished import EpisodeStore, Window
from .agent import Context
from .losses import policy_gradient_loss
from .returns import discounted_sums, running_sums, standardize
from .rewards import RewardScaler
from .settings import ReinforceSettings
from .stochastic import StochasticAgent

_DEFAULT_CAPACITY = 1000


class Reinforce(StochasticAgent[ReinforceSettings]):
    """After each unroll, one gradient step on all the episodes that ended in it."""

    def __init__(self, settings: ReinforceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.rewards = RewardScaler(settings, context.all_mean)
        self.optimizer = self.new_optimizer(self.policy_weights)
        self._earned = tf.Variable(tf.zeros(settings.num_envs), trainable=False)
        if context.training:
            sample = self.head.distribution(tf.zeros([1, self.head.size])).mode()
            self._store = EpisodeStore(
                {
                    "observation": tensors.tensor_specs(context.observation_space),
                    "sample": tuple(tf.TensorSpec.from_tensor(part[0]) for part in sample),
                    "reward": tf.TensorSpec(()),
                    "earned": tf.TensorSpec(()),
                },
                capacity=settings.episode_capacity
                or context.max_episode_steps
                or _DEFAULT_CAPACITY,
                num_envs=settings.num_envs,
                unroll_length=settings.unroll_length,
            )

    def _advantages(self, window: Window) -> tf.Tensor:
        settings, steps = self.settings, self._store.read(window.slot)
        returns = discounted_sums(steps["reward"], window.done, settings.discount)
        advantage = standardize(
            returns, tf.cast(window.finished, tf.float32), self.context.all_mean
        )
        if settings.winning_return is None:
            return advantage
        total = discounted_sums(tf.where(window.done, steps["earned"], 0.0), window.done, 1.0)
        return tf.where(total >= settings.winning_return, settings.winning_advantage, advantage)

    def _update(self, window: Window, advantage: tf.Tensor, count: tf.Tensor) -> Metrics:
        # Shapes are fixed, so the finished steps are moved to the front and read in even parts.
        slot, finished, advantage = tensors.merge_axes((window.slot, window.finished, advantage))
        size, part_size = slot.shape[0], self.settings.unroll_steps
        ones = tf.cast(finished, tf.int32)
        place, total = (
            tf.where(finished, tf.cumsum(ones, exclusive=True), size),
            tf.reduce_sum(ones),
        )
        order = tf.tensor_scatter_nd_update(
            tf.zeros(size + 1, tf.int32), place[:, None], tf.range(size)
        )

        def add_part(start: tf.Tensor, gradient: tf.Tensor, sums: tf.Tensor) -> tuple:
            places = start + tf.range(part_size)
            rows = tf.gather(order, tf.minimum(places, size))
            steps = self._store.read(tf.gather(slot, rows))

            def loss() -> tuple[tf.Tensor, Metrics]:
                distribution, _ = self.step_policy(steps["observation"])
                log_prob = distribution.log_prob(steps["sample"])
                terms = [
                    policy_gradient_loss(log_prob, tf.gather(advantage, rows)),
                    distribution.entropy(),
                ]
                means = tf.reduce_sum(tf.where(places < total, tf.stack(terms), 0.0), 1) / count
                return means[0] - self.live["entropy_beta"].value * means[1], {"means": means}

            part, metrics = self.optimizer.differentiate(loss)
            return start + part_size, gradient + part, sums + metrics["means"]

        _, gradient, means = tf.while_loop(
            lambda start, *_: start < total,
            add_part,
            (tf.constant(0), tf.zeros(self.optimizer.gradient.shape), tf.zeros(2)),
        )
        self.optimizer.apply(gradient, self.learning_rate())
        return {"policy_loss": means[0], "entropy": means[1]}

    def learn(self, unroll: Transition) -> Metrics:
        self.observe(tensors.merge_axes(unroll.observation), [self.policy])
        self.rewards.update(unroll)
        reward = self.rewards(unroll.reward)
        steps = {
            "observation": unroll.observation,
            "sample": unroll.extras["sample"],
            "reward": reward,
            "earned": running_sums(reward, unroll.done, 1.0, self._earned),
        }
        window = self._store.add(steps, unroll.done)
        advantage = self._advantages(window)
        count = self.context.all_mean(tf.reduce_sum(tf.cast(window.finished, tf.float32)))
        updates = tf.cast(count > 0, tf.int32)
        metrics = average_over(updates, lambda _: self._update(window, advantage, count))
        return metrics | {"updates": tf.cast(updates, tf.float32)}

    def abandon_episodes(self) -> None:
        tensors.clear((self._store.waiting, self._earned, self.rewards.running_return))

    def models(self) -> dict[str, Any]:
        return super().models() | {"reward_normalizer": self.rewards}

    def training_state(self) -> dict[str, Any]:
        episodes = {"": self._store, "earned": self._earned, "return": self.rewards.running_return}
        return {"optimizer": self.optimizer, "unfinished": episodes}
