"""Twin delayed DDPG (Fujimoto et al. 2018). With one critic and no tricks, it is DDPG."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ....data import randomness
from ....data.buffers.replay import Sample
from ....data.loops import Metrics
from ....data.transition import Nest
from ...agent import Context
from .continuous import ContinuousAgent, pairs
from .settings import Td3Settings


class Td3(ContinuousAgent[Td3Settings]):
    """A deterministic policy, which explores with Gaussian noise and climbs the first critic."""

    def __init__(self, settings: Td3Settings, context: Context) -> None:
        super().__init__(settings, context, 1)
        self.target_policy = self.new_policy()
        self.move_targets()

    def explore(self, inputs: Nest, normal: tf.Tensor) -> tf.Tensor:
        return self.squashed(self.policy(inputs)) + self.live["action_noise"].value * normal

    def worth(self, inputs: Nest, action: tf.Tensor) -> tf.Tensor:
        return self.critics.members[0](pairs(inputs, action))[:, 0]

    def critic_values(self, sample: Sample, inputs: Nest) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        settings, next_inputs = self.settings, self.encoder(sample.next_observation)
        next_action = self.squashed(self.target_policy(next_inputs))
        if settings.target_noise:
            noise = settings.target_noise * randomness.normal(self.random.next(), next_action.shape)
            limit = settings.target_noise_clip
            next_action += tf.clip_by_value(noise, -limit, limit)
        within_bounds = self.head.from_action(self.head.to_action(next_action))
        next_values = self.critics.target_values(pairs(next_inputs, within_bounds))
        values = self.critics(pairs(inputs, self.head.from_action(sample.action)))
        return values, self.target(sample, tf.reduce_min(next_values, 0))

    def policy_loss(self, sample: Sample, inputs: Nest) -> tuple[tf.Tensor, Metrics]:
        loss = -sample.mean(self.worth(inputs, self.squashed(self.policy(inputs))))
        return loss, {"policy_loss": loss}

    def move_targets(self, share: tf.Tensor | None = None) -> None:
        super().move_targets(share)
        self.target_policy.follow(self.policy, share)

    def training_state(self) -> dict[str, Any]:
        targets = {"critic": self.critics.targets, "policy": self.target_policy}
        return super().training_state() | {"target": targets}
