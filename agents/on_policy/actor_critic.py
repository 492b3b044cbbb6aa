"""What PPO and A2C share: a value network, advantages, and the update around a policy loss."""

import abc
from typing import Any, NamedTuple

import tensorflow as tf

from ...data import tensors
from ...data.loops import Metrics
from ...data.spaces import only_mask
from ...data.transition import Nest, Transition
from ...networks.distributions import Product
from ...networks.network import Network
from ..agent import Context
from ..losses import squared_error
from ..returns import generalized_advantages, standardize
from ..rewards import RewardScaler
from ..rollouts import next_values, over_time
from ..settings import ActorCriticSettings
from ..stochastic import StochasticAgent


class Sequences(NamedTuple):
    """Leaves [time, row], with states [1, row]. Without a GRU, every step is a row of length 1."""

    inputs: Nest
    masks: Nest
    done: tf.Tensor
    policy_state: Nest
    value_state: Nest


class Targets(NamedTuple):
    """What the losses compare the networks with. `old` is the policy that acted."""

    sample: Nest
    old: Product
    old_log_prob: tf.Tensor
    advantage: tf.Tensor
    value: tf.Tensor
    valid: Nest


class ActorCritic[SettingsType: ActorCriticSettings](StochasticAgent[SettingsType]):
    """An agent with a policy and a value function.

    Subclasses define `policy_loss`, and a `learn` that calls `prepare` and then `update`.

    Attributes:
        learners: The optimizers of the `policy` and, unless it shares that trunk, of the `value`.
    """

    def __init__(self, settings: SettingsType, context: Context) -> None:
        shared, size = settings.share_trunk, settings.recurrent_size
        self._value_head = "value_head" if shared else "head"
        value_heads = {self._value_head: (1, settings.initial_value_gain)}
        super().__init__(
            settings, context, more_heads=value_heads if shared else {}, recurrent_size=size
        )
        self.critic = self.policy if shared else Network(self.new_trunk(), value_heads, size)
        self._value_state = tensors.make_variables(self.critic.initial_state(settings.num_envs))
        self.rewards = RewardScaler(settings, context.all_mean)
        self.learners = {"policy": self.new_optimizer(self.policy_weights)}
        if not shared:
            self.learners["value"] = self.new_optimizer(self.critic.trainable_weights)

    @abc.abstractmethod
    def policy_loss(self, distribution: Product, targets: Targets) -> tuple[tf.Tensor, Metrics]:
        """The loss of each step [N], and further [N] tensors whose means are logged."""

    def _value(self, hidden: tf.Tensor) -> tf.Tensor:
        return self.critic.heads[self._value_head](hidden)[:, 0]

    def value(self, observation: Nest) -> tf.Tensor:
        """The estimated return from an episode's first observation, in the environment's units."""
        state = self.critic.initial_state(tensors.batch_size(observation))
        return self._value_after(observation, state) * self.rewards.scale()

    def run_policy(self, sequences: Sequences) -> tuple[Product, tf.Tensor]:
        """The policy and its last hidden layer, both flat [time * row]."""
        inputs, masks = tensors.merge_axes((sequences.inputs, sequences.masks))
        hidden = over_time(self.policy, inputs, sequences.done, sequences.policy_state)
        return self.distribution(hidden, masks), hidden

    def _run_critic(self, sequences: Sequences) -> tf.Tensor:
        inputs = tensors.merge_axes(sequences.inputs)
        return over_time(self.critic, inputs, sequences.done, sequences.value_state)

    def _value_after(self, observation: Nest, state: Nest) -> tf.Tensor:
        hidden, _ = self.critic.remember(self.critic.features(self.encoder(observation)), state)
        return self._value(hidden)

    def prepare(self, unroll: Transition) -> tuple[Sequences, Targets]:
        """Updates the running statistics, then estimates advantages."""
        settings, shape = self.settings, unroll.reward.shape
        flat = tensors.merge_axes(unroll)
        self.observe(flat.observation, dict.fromkeys([self.policy, self.critic]), flat.valid)
        self.rewards.update(unroll, self.setting_value("discount"))
        length = shape[0] if settings.recurrent_size else 1
        first_state = tf.nest.map_structure(lambda state: state[:1], unroll.extras["state"])
        carried = tf.nest.map_structure(lambda state: state[None], tensors.read(self._value_state))
        encoded = self.encoder.compact(self.encoder(flat.observation))
        steps = (encoded, only_mask(flat.observation), flat.done)
        inputs, masks, done = tensors.split_axis(steps, length)
        sequences = Sequences(inputs, masks, done, first_state, carried)
        old, hidden = self.run_policy(sequences)
        if not settings.share_trunk:
            hidden = self._run_critic(sequences)
        if settings.recurrent_size:
            self._value_state.assign(tf.where(unroll.done[-1][:, None], 0.0, hidden[-shape[1] :]))
        value = tf.reshape(self._value(hidden), shape)
        advantage = generalized_advantages(
            self.rewards(unroll.reward),
            value,
            next_values(unroll, value, hidden, self._value_after),  # A GRU's output is its state.
            unroll.terminated,
            unroll.done,
            discount=self.setting_value("discount", tf.float64),
            gae_lambda=self.setting_value("gae_lambda", tf.float64),
        )
        advantage, value = tensors.merge_axes((advantage, advantage + value))
        if settings.normalize_advantages:
            advantage = standardize(advantage, self.context.all_mean, flat.valid)
        sample = flat.extras["sample"]
        old = flat.extras.get("policy", old)
        targets = Targets(sample, old, old.log_prob(sample), advantage, value, flat.valid)
        return sequences, tensors.split_axis(targets, length)

    def update(self, learner: str, sequences: Sequences, targets: Targets) -> Metrics:
        """One gradient step of one of the `learners`."""
        settings, targets = self.settings, tensors.merge_axes(targets)

        def loss() -> tuple[tf.Tensor, Metrics]:
            total, terms = 0.0, {}
            if learner == "policy":
                distribution, hidden = self.run_policy(sequences)
                policy_loss, more = self.policy_loss(distribution, targets)
                terms = {"policy_loss": policy_loss, "entropy": distribution.entropy(), **more}
                total = policy_loss - self.entropy_weight() * terms["entropy"]
            else:
                hidden = self._run_critic(sequences)
            if learner == "value" or settings.share_trunk:
                terms["value_loss"] = squared_error(self._value(hidden), targets.value)
                total += self.setting_value("value_weight") * terms["value_loss"]
            means = tensors.valid_mean(tf.stack(list(terms.values())), targets.valid, axis=1)
            metrics = dict(zip(terms, tf.unstack(means), strict=True))
            return tensors.valid_mean(total, targets.valid), metrics

        return self.learners[learner].minimize(loss, self._rate(learner))

    def entropy_weight(self) -> tf.Tensor:
        """The present weight of the entropy bonus."""
        first, last = self.live["entropy_beta"].value, self.settings.final_entropy_beta
        return first if last is None else first + (last - first) * self.progress()

    def policy_is_frozen(self) -> tf.Tensor | bool:
        """Whether only the value learns for now. With a shared trunk, that is its output layer."""
        return False

    def _rate(self, learner: str) -> tf.Tensor:
        """A learner's rate. Where one has both kinds of weights, it is flat like its gradient."""
        policy_rate = value_rate = self.learning_rate()
        if self.settings.value_learning_rate is not None:
            value_rate = self.settings.value_learning_rate * self.annealing()
        if learner == "value":
            return value_rate
        if (frozen := self.policy_is_frozen()) is not False:
            policy_rate = tf.where(frozen, 0.0, policy_rate)
        if not self.settings.share_trunk or policy_rate is value_rate:
            return policy_rate
        is_value = self.learners[learner].marks(self.critic.heads[self._value_head].weights)
        return tf.where(is_value, value_rate, policy_rate)

    def abandon_episodes(self) -> None:
        tensors.clear((self._value_state, self.rewards.running_return))

    def models(self) -> dict[str, Any]:
        return super().models() | {"value": self.critic, "reward_normalizer": self.rewards}

    def training_state(self) -> dict[str, Any]:
        episodes = {"value_state": self._value_state, "return": self.rewards.running_return}
        return {"optimizer": self.learners, "unfinished": episodes}
