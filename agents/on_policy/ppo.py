"""Proximal policy optimisation, with a clipped ratio or BatchPPO's adaptive KL penalty."""

from functools import partial
from typing import Any

import tensorflow as tf

from ...data.loops import Metrics, average_over
from ...data.tensors import merge_axes, valid_mean
from ...data.transition import Transition
from ...networks.distributions import Product
from ..agent import Context, Fork
from ..losses import adapt_kl_weight, clipped_policy_loss, kl_policy_loss
from ..rollouts import minibatch, shuffled_rows
from ..settings import PpoSettings
from .actor_critic import ActorCritic, Sequences, Targets

Shuffled = tuple[Sequences, Targets, tf.Tensor]
"""An unroll ready to learn from, and the rows of each minibatch."""


class Ppo(ActorCritic[PpoSettings]):
    """Proximal policy optimisation: several passes of shuffled minibatches over each rollout."""

    honours_valid = True

    def __init__(self, settings: PpoSettings, context: Context) -> None:
        settings.check_minibatches()
        super().__init__(settings, context)
        self.kl_weight = tf.Variable(1.0, trainable=False)
        # Without overlap the weights that acted are still at hand, and running them is cheaper.
        self.keeps_acting_policy = settings.overlap

    def policy_loss(self, distribution: Product, targets: Targets) -> tuple[tf.Tensor, Metrics]:
        settings = self.settings
        log_prob = distribution.log_prob(targets.sample)
        arguments = (log_prob, targets.old_log_prob, targets.advantage)
        if settings.objective == "clip":
            log_ratio = log_prob - targets.old_log_prob
            loss = clipped_policy_loss(*arguments, clip=self.live["clip_range"].value)
            return loss, {"kl": tf.exp(log_ratio) - 1 - log_ratio}
        kl = targets.old.kl(distribution)
        loss = kl_policy_loss(
            *arguments,
            kl,
            beta=self.kl_weight,
            cutoff=2 * settings.kl_target,
            cutoff_weight=settings.kl_cutoff_weight,
        )
        return loss, {"kl": kl}

    def _shuffle(self, unroll: Transition) -> Shuffled:
        sequences, targets = self.prepare(unroll)
        order = shuffled_rows(self.random.next(), sequences.done.shape[1], self.settings)
        return sequences, targets, order

    def _run_epochs(self, learner: str, shuffled: Shuffled) -> Metrics:
        settings, (sequences, targets, order) = self.settings, shuffled

        def update(index: tf.Tensor) -> Metrics:
            return self.update(learner, *minibatch((sequences, targets), order, index))

        metrics = average_over(order.shape[0], update)
        if settings.objective == "kl" and learner == "policy":
            old, valid = merge_axes((targets.old, targets.valid))
            kl = valid_mean(old.kl(self.run_policy(sequences)[0]), valid)
            weight = adapt_kl_weight(
                self.kl_weight, self.context.all_mean(kl), target=settings.kl_target
            )
            weight = tf.where(self.policy_is_frozen(), self.kl_weight, weight)
            metrics["kl_weight"] = self.kl_weight.assign(weight)
        return metrics

    def fork(self) -> Fork:
        # TensorFlow starts the last branch soonest, and the policy's is the longer.
        names = reversed(self.learners)
        return Fork(self._shuffle, [partial(self._run_epochs, name) for name in names])

    def learn(self, unroll: Transition) -> Metrics:
        fork = Ppo.fork(self)
        return fork.finish(fork.begin(unroll))

    def training_state(self) -> dict[str, Any]:
        return super().training_state() | {"kl_weight": self.kl_weight}
