"""Parallelised Q-learning (Gallici et al. 2025): no replay and no target network."""

from typing import Any

import tensorflow as tf

from ....data import tensors
from ....data.loops import Metrics, average_over
from ....data.transition import Nest, Transition
from ...agent import Agent, Context
from ...losses import squared_error
from ...returns import generalized_advantages
from ...rewards import RewardScaler
from ...rollouts import minibatch, next_values, over_time, shuffled_rows
from ..q_ensemble import QEnsemble
from .greedy import GreedyHead, scheduled_epsilon
from .settings import PqnSettings


class Pqn(Agent[PqnSettings]):
    """Acts epsilon-greedily in many environments, and fits Q to each rollout's lambda returns."""

    honours_valid = True

    def __init__(self, settings: PqnSettings, context: Context) -> None:
        settings.check_minibatches()
        super().__init__(settings, context)
        self.head = GreedyHead(context.action_space)
        self.q = QEnsemble.of_states(
            self, self.head.size, has_targets=False, recurrent_size=settings.recurrent_size
        )
        (self.network,) = self.q.members
        self.rewards = RewardScaler(settings, context.all_mean)
        self.optimizer = self.new_optimizer(self.q.trainable_weights)

    def initial_state(self, batch_size: int | tf.Tensor) -> Nest:
        return self.network.initial_state(batch_size)

    def step_q(self, observation: Nest, state: Nest) -> tuple[tf.Tensor, Nest]:
        """The Q values [N, actions] in scaled rewards, and the next state."""
        network = self.network
        hidden, state = network.remember(network.features(self.encoder(observation)), state)
        return self.q.values(network, hidden), state

    def _best(self, observation: Nest, state: Nest) -> tf.Tensor:
        return self.head.best(self.step_q(observation, state)[0], observation)

    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        return self.head.exploration(seed, count, scheduled_epsilon(self, step))

    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        q, after = self.step_q(observation, state)
        extras = {"best": self.head.best(q, observation), "before": state, "after": after}
        return self.head.act(q, observation, noise), extras, after

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        q, state = self.step_q(observation, state)
        return self.head.act(q, observation), state

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        return {"q_values": self.step_q(observation, state)[0] * self.rewards.scale()}

    def value(self, observation: Nest) -> tf.Tensor:
        """The estimated return from an episode's first observation, in the environment's units."""
        state = self.initial_state(tensors.batch_size(observation))
        return self._best(observation, state) * self.rewards.scale()

    def targets(self, unroll: Transition) -> tf.Tensor:
        """`G = r + discount ((1 - lambda) max Q(s') + lambda G')`, which is GAE plus `max Q(s)`."""
        best, after = unroll.extras["best"], tensors.merge_axes(unroll.extras["after"])
        return best + generalized_advantages(
            self.rewards(unroll.reward),
            best,
            next_values(unroll, best, after, self._best),
            unroll.terminated,
            unroll.done,
            discount=self.setting_value("discount", tf.float64),
            gae_lambda=self.setting_value("q_lambda", tf.float64),
        )

    def _update(self, steps: Transition, target: tf.Tensor, first_state: Nest) -> Metrics:
        """One gradient step on sequences [time, row], whose observations are encoded."""
        flat, target = tensors.merge_axes((steps, target))

        def loss() -> tuple[tf.Tensor, Metrics]:
            hidden = over_time(self.network, flat.observation, steps.done, first_state)
            choice = self.head.from_action(flat.action)
            q = self.head.pick(self.q.values(self.network, hidden), choice)
            mean = tensors.valid_mean(0.5 * squared_error(q, target), flat.valid)
            return mean, {"loss": mean, "average_q": tensors.valid_mean(q, flat.valid)}

        return self.optimizer.minimize(loss, self.learning_rate())

    def learn(self, unroll: Transition) -> Metrics:
        settings, flat = self.settings, tensors.merge_axes(unroll)
        self.observe(flat.observation, [self.network], flat.valid)
        self.rewards.update(unroll, self.setting_value("discount"))
        encoded = self.encoder.compact(self.encoder(flat.observation))
        steps = flat._replace(observation=encoded, next_observation=(), extras=())
        # Without a GRU, every step is a sequence of its own.
        length = settings.unroll_length if settings.recurrent_size else 1
        sequences = (
            *tensors.split_axis((steps, tensors.merge_axes(self.targets(unroll))), length),
            tf.nest.map_structure(lambda state: state[:1], unroll.extras["before"]),
        )
        order = shuffled_rows(self.random.next(), settings.unroll_steps // length, settings)
        metrics = average_over(
            order.shape[0], lambda index: self._update(*minibatch(sequences, order, index))
        )
        return metrics | {"epsilon": scheduled_epsilon(self, self.step)}

    def abandon_episodes(self) -> None:
        tensors.clear(self.rewards.running_return)

    def models(self) -> dict[str, Any]:
        return {"policy": self.network, "reward_normalizer": self.rewards}

    def training_state(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer, "unfinished": {"return": self.rewards.running_return}}
