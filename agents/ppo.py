"""Proximal policy optimisation, with a clipped ratio or BatchPPO's adaptive KL penalty."""

from typing import Any

import tensorflow as tf

from ..data import randomness
from ..data.loops import Metrics, average_over
from ..data.tensors import merge_axes
from ..data.transition import Transition
from ..networks.distributions import Product
from .actor_critic import ActorCritic, Targets
from .agent import Context
from .losses import adapt_kl_weight, clipped_policy_loss, kl_policy_loss
from .settings import PpoSettings


class Ppo(ActorCritic[PpoSettings]):
    """Several passes of shuffled minibatches over each unroll."""

    def __init__(self, settings: PpoSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.kl_weight = tf.Variable(1.0, trainable=False)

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

    def learn(self, unroll: Transition) -> Metrics:
        settings = self.settings
        batch = sequences, targets = self.prepare(unroll)
        updates = settings.num_epochs * settings.num_minibatches
        order = randomness.permutations(
            self.random.next(), settings.num_epochs, sequences.done.shape[1]
        )
        order = tf.reshape(order, [updates, -1])

        def update(index: tf.Tensor) -> Metrics:
            if settings.num_minibatches == 1:
                return self.update(*batch)
            rows = tf.gather(order, index)
            return self.update(
                *tf.nest.map_structure(lambda leaf: tf.gather(leaf, rows, axis=1), batch)
            )

        metrics = average_over(updates, update)
        if settings.objective == "kl":
            kl = tf.reduce_mean(merge_axes(targets.old).kl(self.run(sequences)[0]))
            weight = adapt_kl_weight(
                self.kl_weight, self.context.all_mean(kl), target=settings.kl_target
            )
            metrics["kl_weight"] = self.kl_weight.assign(weight)
        return metrics

    def training_state(self) -> dict[str, Any]:
        return super().training_state() | {"kl_weight": self.kl_weight}
