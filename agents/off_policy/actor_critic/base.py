"""The update that the off-policy actor-critics share."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from ....data.buffers.replay import Sample
from ....data.loops import Metrics, average_over
from ....data.transition import Nest, Transition
from ....networks.network import Network
from ...losses import squared_error
from ..base import OffPolicyAgent
from ..q_ensemble import QEnsemble
from .settings import CriticSettings

_OF_THE_POLICY = ("policy_loss", "entropy", "temperature")


class CriticAgent[SettingsType: CriticSettings](OffPolicyAgent[SettingsType]):
    """Subclasses call `use`, and define `critic_values` and `policy_loss`, besides acting."""

    honours_valid = True

    def use(self, policy: Network, critics: QEnsemble, *more: keras.Variable) -> None:
        """Takes the networks to train, and `more` weights that learn with the policy."""
        self.policy, self.critics = policy, critics
        self._critic_optimizer = self.new_optimizer(critics.trainable_weights)
        self._policy_optimizer = self.new_optimizer([*policy.trainable_weights, *more])
        self._updates = tf.Variable(0, dtype=tf.int64, trainable=False)

    @abc.abstractmethod
    def critic_values(self, sample: Sample, inputs: Nest) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        """Each critic's values of the actions taken, and their target. `inputs` are encoded."""

    @abc.abstractmethod
    def policy_loss(self, sample: Sample, inputs: Nest) -> tuple[tf.Tensor, Metrics]:
        """A scalar, and any of `policy_loss`, `entropy` and `temperature` to log."""

    def critic_errors(
        self, values: Sequence[tf.Tensor], target: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The loss and the error [N] of each step."""
        return 0.5 * tf.add_n([squared_error(q, target) for q in values]), values[0] - target

    def move_targets(self, share: tf.Tensor | None = None) -> None:
        """Copies the networks to their targets, or moves those that `share` of the way."""
        self.critics.update_targets(share)

    def _in_turn(self, step: Callable[[], Metrics]) -> Metrics:
        """Takes the `step` in one of each `policy_delay` updates."""
        if self.settings.policy_delay == 1:
            return step()
        is_due = tf.cast(self._updates % self.settings.policy_delay == 0, tf.int32)
        return average_over(is_due, lambda _: step()) | {"turns": is_due}

    def update(self, sample: Sample) -> tuple[tf.Tensor, Metrics]:
        settings, rate = self.settings, self.learning_rate()
        inputs = self.encoder(sample.observation)

        def critic_loss() -> tuple[tf.Tensor, Metrics]:
            values, target = self.critic_values(sample, inputs)
            losses, error = self.critic_errors(values, target)
            loss = tf.reduce_mean(sample.weight * losses)
            q = tf.reduce_mean(tf.reshape(values[0], [losses.shape[0], -1]), 1)
            return loss, {"critic_loss": loss, "average_q": sample.mean(q), "error": error}

        def improve_policy() -> Metrics:
            rows = math.ceil(settings.policy_batch_share * settings.batch_size)
            part = tf.nest.map_structure(lambda leaf: leaf[:rows], (sample, inputs))
            return self._policy_optimizer.minimize(lambda: self.policy_loss(*part), rate)

        # Both gradients come from the same weights, so that they can be worked out at once.
        gradient, metrics = self._critic_optimizer.differentiate(critic_loss)
        metrics |= self._in_turn(improve_policy)
        self._critic_optimizer.apply(gradient, rate)
        if self.critics.targets:
            share = self.setting_value("target_update_share")
            self._in_turn(lambda: self.move_targets(share) or {})
        self._updates.assign_add(1, read_value=False)
        return metrics.pop("error"), metrics

    def learn(self, unroll: Transition) -> Metrics:
        metrics = super().learn(unroll)
        if (turns := metrics.pop("turns", None)) is not None:
            for name in metrics.keys() & _OF_THE_POLICY:
                metrics[name] = tf.math.divide_no_nan(metrics[name], turns)
        return metrics

    def on_initialized(self) -> None:
        self.move_targets()

    def models(self) -> dict[str, Any]:
        return {"policy": self.policy, "critic": self.critics, "reward_normalizer": self.rewards}

    def training_state(self) -> dict[str, Any]:
        turn = {"updates": self._updates} if self.settings.policy_delay > 1 else {}
        return super().training_state() | {"target": self.critics.targets} | turn
