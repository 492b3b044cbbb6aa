"""Soft actor-critic for a Discrete action (Christodoulou 2019)."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ....data import randomness
from ....data.buffers.replay import Sample
from ....data.loops import Metrics
from ....data.spaces import action_mask
from ....data.transition import Nest
from ....networks.distributions import Categorical
from ....networks.heads import ChoiceHead
from ....networks.network import Network
from ...agent import Context
from ..q_ensemble import QEnsemble
from .base import CriticAgent
from .settings import SacSettings
from .temperature import Temperature


def _probabilities(policy: Categorical) -> tf.Tensor:
    return tf.exp(policy.log_probabilities()[:, 0])


class DiscreteSac(CriticAgent[SacSettings]):
    """SAC in which expectations over the legal actions take the place of samples."""

    def __init__(self, settings: SacSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.head = ChoiceHead(context.action_space)
        self.temperature = Temperature(settings.initial_temperature)
        policy = Network(self.new_trunk(), {"head": (self.head.size, 0.01)})
        critics = QEnsemble.of_states(self, self.head.size, count=settings.num_critics)
        self.networks = [policy, *critics.members]
        self.use(policy, critics, self.temperature.log)

    def _over_legal(self, logits: tf.Tensor, observation: Nest) -> Categorical:
        return self.head.distribution(logits, action_mask(observation))  # type: ignore

    def distribution(self, observation: Nest) -> Categorical:
        """The policy for a batch of raw observations."""
        return self._over_legal(self.policy(self.encoder(observation)), observation)

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        uniform = tf.maximum(randomness.uniform(seed, [count, self.head.size]), 2.0**-24)
        trust = tf.fill([count, 1], tf.where(self.is_warming_up(step), 0.0, 1.0))
        return {"gumbel": self.head.noise(uniform), "trust": trust}

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        logits = noise["trust"] * self.policy(self.encoder(observation))
        choice = self._over_legal(logits, observation).sample(noise["gumbel"])
        return self.head.to_action(choice), (), state

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        return self.head.to_action(self.distribution(observation).mode()), state

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        return {"probabilities": _probabilities(self.distribution(observation))}

    def value(self, observation: Nest) -> tf.Tensor:
        """The soft return of the best action, in the environment's units."""
        q = tf.reduce_min(self.critics(self.encoder(observation)), 0)
        return self.head.pick(q, self.distribution(observation).mode()) * self.rewards.scale()

    def critic_values(self, sample: Sample, inputs: Nest) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        following, temperature = sample.next_observation, self.temperature()
        policy = self.distribution(following)
        next_q = tf.reduce_min(self.critics.target_values(self.encoder(following)), 0)
        next_value = tf.reduce_sum(_probabilities(policy) * next_q, 1)
        passed = self.bonus_between(sample, lambda seen: self.distribution(seen).entropy())
        target = self.target(sample, next_value + temperature * policy.entropy())
        choice = self.head.from_action(sample.action)
        values = [self.head.pick(q, choice) for q in self.critics(inputs)]
        return values, target + temperature * passed

    def policy_loss(self, sample: Sample, inputs: Nest) -> tuple[tf.Tensor, Metrics]:
        policy = self._over_legal(logits := self.policy(inputs), sample.observation)
        q = tf.reduce_sum(_probabilities(policy) * tf.reduce_min(self.critics(inputs), 0), 1)
        most = self._over_legal(tf.zeros_like(logits), sample.observation).entropy()
        wanted = self.setting_value("target_entropy_share") * most
        return self.temperature.policy_loss(sample, q, policy.entropy(), wanted)

    def models(self) -> dict[str, Any]:
        return super().models() | {"log_temperature": self.temperature.log}
