"""Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

import math
from typing import Any

import keras
import tensorflow as tf

from ...data import randomness, tensors
from ...data.buffers.replay import Sample
from ...data.loops import Metrics
from ...data.transition import Nest, Transition
from ...networks.distributions import Gaussian, squash
from ...networks.heads import BoxHead
from ...networks.network import Network
from ..agent import Context
from ..losses import squared_error
from ..returns import discount_powers
from ..settings import SacSettings
from .base import OffPolicyAgent
from .q_ensemble import QEnsemble

_LOG_STD_RANGE = (-20.0, 2.0)


class Sac(OffPolicyAgent[SacSettings]):
    """Soft actor-critic. Networks see actions in [-1, 1], which tanh enforces on bounded axes."""

    honours_valid = True

    def __init__(self, settings: SacSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.head = BoxHead(context.action_space)  # type: ignore
        self._bounded = self.head.bounds.bounded.ravel()
        self.policy = Network(self.new_trunk(), {"head": (2 * self.head.size, 0.01)})
        self.critics = QEnsemble.of_pairs(self, self.head.size, count=2)
        self.networks = [self.policy]
        self.log_temperature = keras.Variable(
            math.log(settings.initial_temperature), dtype="float32"
        )
        self._critic_optimizer = self.new_optimizer(self.critics.trainable_weights)
        self._policy_optimizer = self.new_optimizer(
            [*self.policy.trainable_weights, self.log_temperature]
        )

    def _gaussian(self, inputs: Nest) -> Gaussian:
        mean, log_std = tf.split(self.policy(inputs), 2, axis=1)
        return Gaussian(mean, tf.clip_by_value(log_std, *_LOG_STD_RANGE))

    def _to_action(self, unsquashed: tf.Tensor) -> tf.Tensor:
        return self.head.to_action(tf.where(self._bounded, tf.tanh(unsquashed), unsquashed))

    def _q(self, inputs: Nest, action: tf.Tensor) -> list[tf.Tensor]:
        return self.critics({"observation": inputs, "action": action})

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        normal = randomness.normal(seed, [count, self.head.size])
        # What tanh turns into a uniform action. An axis without bounds has none, and stays normal.
        uniform = tf.atanh(0.999999 * tf.math.erf(normal / math.sqrt(2)))
        is_random = self.is_warming_up(step)
        return {
            "value": tf.where(is_random & self._bounded, uniform, normal),
            "is_random": tf.fill([count, 1], tf.cast(is_random, tf.float32)),
        }

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        sample = self._gaussian(self.encoder(observation)).sample(noise["value"])
        return self._to_action(tf.where(noise["is_random"] > 0, noise["value"], sample)), (), state

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        return self._to_action(self._gaussian(self.encoder(observation)).mode()), state

    def value(self, observation: Nest) -> tf.Tensor:
        """The soft return of the best action, in the environment's units."""
        action = self.head.from_action(self.best_action(observation, ())[0])
        return tf.minimum(*self._q(self.encoder(observation), action)) * self.rewards.scale()

    def _entropy_between(self, sample: Sample) -> tf.Tensor:
        """[N]: the discounted entropy of the steps that an n-step target passes over."""
        later, discount = range(1, self.settings.n_step), self.setting_value("discount", tf.float64)
        policy = self._gaussian(self.encoder(self.replay.observations_between(sample)))
        noise = randomness.normal(self.random.next(), policy.mean.shape)
        log_prob = tf.reshape(squash(policy, noise, self._bounded)[1], [-1, len(later)])
        discounted = discount_powers(discount, self.settings.n_step)[1:] * -log_prob
        return tf.reduce_sum(tf.where(list(later) < sample.steps[:, None], discounted, 0.0), 1)

    def update(self, sample: Sample) -> tuple[tf.Tensor, Metrics]:
        settings, rate = self.settings, self.learning_rate()
        inputs, next_inputs = (
            self.encoder(sample.observation),
            self.encoder(sample.next_observation),
        )
        noise = randomness.normal(self.random.next(), [2, settings.batch_size, self.head.size])
        temperature = tf.exp(self.log_temperature.value)
        next_action, next_log_prob = squash(self._gaussian(next_inputs), noise[0], self._bounded)
        following = {"observation": next_inputs, "action": next_action}
        next_q = tf.minimum(*self.critics.target_values(following))
        target = self.target(sample, next_q - temperature * next_log_prob)
        if settings.n_step > 1:
            target += temperature * self._entropy_between(sample)
        wanted_entropy = (
            -self.head.size if settings.target_entropy is None else settings.target_entropy
        )

        def critic_loss() -> tuple[tf.Tensor, Metrics]:
            twins = self._q(inputs, self.head.from_action(sample.action))
            loss = 0.5 * tf.reduce_mean(
                sample.weight * tf.add_n([squared_error(q, target) for q in twins])
            )
            return loss, {"critic_loss": loss, "q": twins[0]}

        def policy_loss() -> tuple[tf.Tensor, Metrics]:
            rows = math.ceil(settings.policy_batch_share * settings.batch_size)
            part, states, draws = tf.nest.map_structure(
                lambda leaf: leaf[:rows], (sample, inputs, noise[1])
            )
            action, log_prob = squash(self._gaussian(states), draws, self._bounded)
            q = tf.minimum(*self._q(states, action))
            loss, entropy = part.mean(temperature * log_prob - q), -part.mean(log_prob)
            excess = tf.stop_gradient(part.mean(-log_prob - wanted_entropy))
            temperature_loss = self.log_temperature.value * excess
            return loss + temperature_loss, {"policy_loss": loss, "entropy": entropy}

        # Both gradients come from the same weights, so that they can be worked out at once.
        critic_gradient, metrics = self._critic_optimizer.differentiate(critic_loss)
        policy_gradient, more = self._policy_optimizer.differentiate(policy_loss)
        self._critic_optimizer.apply(critic_gradient, rate)
        self._policy_optimizer.apply(policy_gradient, rate)
        metrics |= more
        self.critics.update_targets(self.setting_value("target_update_share"))
        q = metrics.pop("q")
        return q - target, metrics | {"average_q": sample.mean(q), "temperature": temperature}

    def learn(self, unroll: Transition) -> Metrics:
        metrics = super().learn(unroll)
        pairs, valid = tensors.merge_axes(((unroll.observation, unroll.action), unroll.valid))
        observation, action = tensors.only_valid(pairs, valid)
        inputs = {"observation": self.encoder(observation), "action": self.head.from_action(action)}
        for critic in self.critics.members:
            critic.update_statistics(inputs, self.context.all_mean)
        return metrics

    def on_initialized(self) -> None:
        self.critics.update_targets()

    def models(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "critic": self.critics,
            "log_temperature": self.log_temperature,
            "reward_normalizer": self.rewards,
        }

    def training_state(self) -> dict[str, Any]:
        return super().training_state() | {"target": self.critics.targets}
