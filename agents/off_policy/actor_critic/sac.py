"""Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ....data import randomness
from ....data.buffers.replay import Sample
from ....data.loops import Metrics
from ....data.transition import Nest
from ....networks.distributions import Gaussian, squash
from ...agent import Context
from .continuous import ContinuousAgent, pairs
from .settings import SacSettings, SoftSettings
from .temperature import Temperature

_LOG_STD_RANGE = (-20.0, 2.0)


class Sac[SettingsType: SoftSettings = SacSettings](ContinuousAgent[SettingsType]):
    """Soft actor-critic for Box actions. Its values include the bonus for entropy to come."""

    def __init__(self, settings: SettingsType, context: Context, **critics: Any) -> None:
        self.temperature = Temperature(settings.initial_temperature)
        super().__init__(settings, context, 2, self.temperature.log, **critics)

    def _gaussian(self, inputs: Nest) -> Gaussian:
        mean, log_std = tf.split(self.policy(inputs), 2, axis=1)
        return Gaussian(mean, tf.clip_by_value(log_std, *_LOG_STD_RANGE))

    def _draw_action(self, inputs: Nest) -> tuple[tf.Tensor, tf.Tensor]:
        """An action, and its estimate of the entropy."""
        policy = self._gaussian(inputs)
        noise = randomness.normal(self.random.next(), policy.mean.shape)
        action, log_prob = squash(policy, noise, self.bounded)
        return action, -log_prob

    def explore(self, inputs: Nest, normal: tf.Tensor) -> tf.Tensor:
        return self.squashed(self._gaussian(inputs).sample(normal))

    def judge(
        self, sample: Sample, taken: Nest, following: Nest
    ) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        """Each critic's values of the pairs `taken`, and the value of those `following`."""
        return self.critics(taken), tf.reduce_min(self.critics.target_values(following), 0)

    def critic_values(self, sample: Sample, inputs: Nest) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        next_inputs, temperature = self.encoder(sample.next_observation), self.temperature()
        next_action, entropy = self._draw_action(next_inputs)
        taken = pairs(inputs, self.head.from_action(sample.action))
        values, next_value = self.judge(sample, taken, pairs(next_inputs, next_action))
        passed = self.bonus_between(sample, lambda seen: self._draw_action(self.encoder(seen))[1])
        target = self.target(sample, next_value + temperature * entropy) + temperature * passed
        return values, target

    def policy_loss(self, sample: Sample, inputs: Nest) -> tuple[tf.Tensor, Metrics]:
        (action, entropy), given = self._draw_action(inputs), self.settings.target_entropy
        wanted = -self.head.size if given is None else given
        return self.temperature.policy_loss(sample, self.worth(inputs, action), entropy, wanted)

    def models(self) -> dict[str, Any]:
        return super().models() | {"log_temperature": self.temperature.log}
