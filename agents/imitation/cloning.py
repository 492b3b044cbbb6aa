"""Behavioural cloning: the policy that makes the demonstrated actions most likely."""

from typing import Any

import tensorflow as tf

from ...data import tensors
from ...data.buffers.pool import Pools
from ...data.loops import Metrics, compiled
from ...data.transition import Nest, Transition
from ...networks.distributions import Product
from ..agent import Context
from ..optimizer import Optimizer
from ..rollouts import over_time
from ..stochastic import StochasticAgent
from .settings import CloningSettings


class Cloner:
    """Fits an agent's policy to batches [time, `count`] of demonstrations.

    A recurrent policy carries its state from one batch to the next, so those must be in order.
    """

    def __init__(
        self, agent: StochasticAgent, pools: Pools, optimizer: Optimizer, count: int
    ) -> None:
        self._agent, self._pools, self._optimizer, self._count = agent, pools, optimizer, count
        self._state = tensors.make_variables(agent.policy.initial_state(count))
        self._validate = compiled(self._validation_loss, xla=False)

    def _run(self, steps: Transition, state: Nest) -> tuple[Product, tf.Tensor, tf.Tensor]:
        """The policy, the loss of each step and the last hidden layer, all flat."""
        agent, flat = self._agent, tensors.merge_axes(steps)
        first = tf.nest.map_structure(lambda leaf: leaf[None], state)
        inputs = agent.encoder(flat.observation)
        hidden = over_time(agent.policy, inputs, steps.done, first)
        policy = agent.distribution(hidden, flat.observation)
        return policy, -policy.log_prob(agent.head.from_action(flat.action)), hidden

    def update(self, steps: Transition, learning_rate: tf.Tensor) -> Metrics:
        """One gradient step on a batch [time, count]."""
        agent = self._agent
        agent.observe(tensors.merge_axes(steps.observation), [agent.policy])

        def loss() -> tuple[tf.Tensor, Metrics]:
            policy, losses, hidden = self._run(steps, tensors.read(self._state))
            if agent.policy.cell:
                self._state.assign(tf.where(steps.done[-1][:, None], 0.0, hidden[-self._count :]))
            value, entropy = tf.reduce_mean(losses), tf.reduce_mean(policy.entropy())
            total = value - agent.live["entropy_beta"].value * entropy
            return total, {"loss": value, "entropy": entropy}

        return self._optimizer.minimize(loss, learning_rate)

    def _validation_loss(self) -> tf.Tensor:
        pool = self._pools.validation
        steps = tensors.split_axis(pool.steps(tf.range(pool.size)), pool.size)
        return tf.reduce_mean(self._run(steps, self._agent.policy.initial_state(1))[1])

    def validation_loss(self) -> float:
        """The mean negative log-likelihood of the held-out actions."""
        return float(self._validate())

    def variables(self) -> dict[str, Any]:
        return {"state": self._state}


class Cloning(StochasticAgent[CloningSettings]):
    """Behavioural cloning. Its rollouts are drawn from the demonstrations."""

    score = "validation_loss"

    def __init__(self, settings: CloningSettings, context: Context) -> None:
        super().__init__(settings, context, recurrent_size=settings.recurrent_size)
        if context.demonstrations:
            self.optimizer = self.new_optimizer(self.policy_weights)
            self._cloner = Cloner(self, context.demonstrations, self.optimizer, settings.num_envs)

    def learn(self, unroll: Transition) -> Metrics:
        return self._cloner.update(unroll, self.learning_rate())

    def validate(self, episode_length: float) -> dict[str, float]:
        return {self.score: self._cloner.validation_loss()}

    def training_state(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer, "unfinished": self._cloner}
