"""Deep Q-learning (Mnih et al. 2015), with double Q, duelling heads, n steps and priorities."""

from typing import Any

import tensorflow as tf

from ....data import randomness
from ....data.buffers.replay import Sample
from ....data.loops import Metrics, average_over
from ....data.transition import Nest, Transition
from ...agent import Context
from ...losses import huber_error
from ..base import OffPolicyAgent
from ..q_ensemble import QEnsemble
from .greedy import GreedyHead, scheduled_epsilon
from .settings import DqnSettings


class Dqn[SettingsType: DqnSettings = DqnSettings](OffPolicyAgent[SettingsType]):
    """Deep Q-learning, with epsilon-greedy or noisy exploration over the legal actions.

    A subclass whose network has several `outputs` for each action defines `expected` and `errors`.
    """

    honours_valid = True

    def __init__(
        self, settings: SettingsType, context: Context, outputs: tuple[int, ...] = ()
    ) -> None:
        super().__init__(settings, context)
        self.head = GreedyHead(context.action_space)
        self.q = QEnsemble.of_states(
            self, self.head.size, outputs=outputs, dueling=settings.dueling, noisy=settings.noisy
        )
        self.networks = self.q.members
        self.optimizer = self.new_optimizer(self.q.trainable_weights)

    def expected(self, outputs: tf.Tensor) -> tf.Tensor:
        """The Q values that the network's outputs stand for."""
        return outputs

    def errors(
        self, sample: Sample, taken: tf.Tensor, following: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Each step's loss and error [N], from the outputs for its action and for the next."""
        target = self.target(sample, following)
        return huber_error(taken, target), taken - target

    def q_values(self, observation: Nest, noise: tf.Tensor | None = None) -> tf.Tensor:
        """[N, actions], in scaled rewards."""
        return self.expected(self.q(self.encoder(observation), noise=noise)[0])

    def epsilon(self, step: tf.Tensor) -> tf.Tensor:
        """The share of random actions at this step."""
        epsilon = 0.0 if self.settings.noisy else scheduled_epsilon(self, step)
        return tf.where(self.is_warming_up(step), 1.0, epsilon)

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        noise = {"scores": self.head.exploration(seed, count, self.epsilon(step))}
        if self.settings.noisy:
            noise["layers"] = randomness.normal(
                randomness.fold(seed, 0), [count, self.q.noise_size]
            )
        return noise

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        q = self.q_values(observation, noise.get("layers"))
        return self.head.act(q, observation, noise["scores"]), (), state

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        return self.head.act(self.q_values(observation), observation), state

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        return {"q_values": self.q_values(observation) * self.rewards.scale()}

    def value(self, observation: Nest) -> tf.Tensor:
        """The estimated return of the best action, in the environment's units."""
        return self.head.best(self.q_values(observation), observation) * self.rewards.scale()

    def update(self, sample: Sample) -> tuple[tf.Tensor, Metrics]:
        head, following, noise = self.head, sample.next_observation, [None] * 3
        if self.settings.noisy:
            noise = tf.split(randomness.normal(self.random.next(), [3, self.q.noise_size]), 3)
        (delayed,) = self.q.target_values(self.encoder(following), noise[0])
        is_double = self.settings.double_q
        scores = self.q_values(following, noise[1]) if is_double else self.expected(delayed)
        best = head.pick(delayed, head.choose(scores, following))

        def loss() -> tuple[tf.Tensor, Metrics]:
            (outputs,) = self.q(self.encoder(sample.observation), noise=noise[2])
            taken = head.pick(outputs, head.from_action(sample.action))
            losses, error = self.errors(sample, taken, best)
            mean, q = tf.reduce_mean(sample.weight * losses), self.expected(taken)
            return mean, {"loss": mean, "average_q": sample.mean(q), "error": error}

        metrics = self.optimizer.minimize(loss, self.learning_rate())
        return metrics.pop("error"), metrics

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
