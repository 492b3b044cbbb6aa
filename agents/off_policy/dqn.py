"""Deep Q-learning (Mnih et al. 2015), with double Q, duelling heads, n steps and priorities."""

from typing import Any

import tensorflow as tf

from ...data import randomness
from ...data.buffers.replay import Sample
from ...data.loops import Metrics, average_over
from ...data.spaces import action_mask
from ...data.transition import Nest, Transition
from ...networks.heads import ChoiceHead
from ..agent import Context
from ..losses import huber_error
from ..settings import DqnSettings
from .base import OffPolicyAgent
from .q_ensemble import QEnsemble


class Dqn(OffPolicyAgent[DqnSettings]):
    """Deep Q-learning, with epsilon-greedy exploration over the legal actions."""

    honours_valid = True

    def __init__(self, settings: DqnSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.head = ChoiceHead(context.action_space)
        self.q = QEnsemble.of_states(self, self.head.size, dueling=settings.dueling)
        self.networks = self.q.members
        self.optimizer = self.new_optimizer(self.q.trainable_weights)

    def q_values(self, observation: Nest) -> tf.Tensor:
        """[N, actions], in scaled rewards."""
        return self.q(self.encoder(observation))[0]

    def _choose(self, scores: tf.Tensor, observation: Nest) -> tf.Tensor:
        """The legal action with the highest score, [N, 1]."""
        return self.head.distribution(scores, action_mask(observation)).mode()

    def _pick(self, q: tf.Tensor, choice: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(q * tf.one_hot(choice[:, 0], self.head.size), 1)

    def epsilon(self, step: tf.Tensor) -> tf.Tensor:
        """The share of random actions at this step."""
        settings = self.settings
        fallen = tf.minimum(
            self.progress(step) * (1 / self.setting_value("epsilon_decay_share")), 1.0
        )
        epsilon = settings.start_epsilon * (1 - fallen) + self.live["end_epsilon"].value * fallen
        return tf.where(self.is_warming_up(step), 1.0, epsilon)

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        # Positive random scores for the rows that explore, and zeros for the rest.
        uniform = randomness.uniform(seed, [count, 1 + self.head.size])
        return tf.where(uniform[:, :1] < self.epsilon(step), 1 + uniform[:, 1:], 0.0)

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        scores = tf.where(noise > 0, noise, self.q_values(observation))
        return self.head.to_action(self._choose(scores, observation)), (), state

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        q = self.q_values(observation)
        return self.head.to_action(self._choose(q, observation)), state

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        return {"q_values": self.q_values(observation) * self.rewards.scale()}

    def value(self, observation: Nest) -> tf.Tensor:
        """The estimated return of the best action, in the environment's units."""
        q = self.describe(observation, ())["q_values"]
        return self._pick(q, self._choose(q, observation))

    def update(self, sample: Sample) -> tuple[tf.Tensor, Metrics]:
        following = sample.next_observation
        (next_q,) = self.q.target_values(self.encoder(following))
        scores = self.q_values(following) if self.settings.double_q else next_q
        target = self.target(sample, self._pick(next_q, self._choose(scores, following)))

        def loss() -> tuple[tf.Tensor, Metrics]:
            q = self.q_values(sample.observation)
            q = self._pick(q, self.head.from_action(sample.action))
            mean = tf.reduce_mean(sample.weight * huber_error(q, target))
            return mean, {"loss": mean, "q": q}

        result = self.optimizer.minimize(loss, self.learning_rate())
        return result["q"] - target, {
            "loss": result["loss"],
            "average_q": tf.reduce_mean(result["q"]),
        }

    def learn(self, unroll: Transition) -> Metrics:
        due = self.times_due(self.setting_value("target_update_interval", tf.float64)) > 0
        average_over(tf.cast(due, tf.int32), lambda _: self.q.update_targets() or {})
        return super().learn(unroll) | {"epsilon": self.epsilon(self.step)}

    def on_initialized(self) -> None:
        self.q.update_targets()

    def models(self) -> dict[str, Any]:
        return {"policy": self.q.members[0], "reward_normalizer": self.rewards}

    def training_state(self) -> dict[str, Any]:
        return super().training_state() | {"target": self.q.targets[0]}
