"""CrossQ (Bhatt et al. 2024): SAC with batch renormalisation in place of target networks."""

from collections.abc import Sequence

import tensorflow as tf

from ....data import tensors
from ....data.buffers.replay import Sample
from ....data.transition import Nest
from ....networks.keras_models.running import share_statistics
from ...agent import Context
from .sac import Sac
from .settings import CrossQSettings


class CrossQ(Sac[CrossQSettings]):
    """Its critics take a step's pair and the next one in one batch, under the same statistics."""

    def __init__(self, settings: CrossQSettings, context: Context) -> None:
        momentum = settings.renorm_momentum
        super().__init__(settings, context, renorm_momentum=momentum, has_targets=False)

    def judge(
        self, sample: Sample, taken: Nest, following: Nest
    ) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        # A draw that found no step would still count in the statistics, so a real one stands in.
        stand_in = tf.argmax(sample.weight, output_type=tf.int32)
        rows = tf.where(sample.weight > 0, tf.range(sample.weight.shape[0]), stand_in)
        halves = tensors.gather((taken, following), rows)
        both = tf.nest.map_structure(lambda *leaves: tf.concat(leaves, 0), *halves)
        values, next_values = tf.split(tf.stack(self.critics(both, training=True)), 2, axis=1)
        return tf.unstack(values), tf.stop_gradient(tf.reduce_min(next_values, 0))

    def update_critic_statistics(self, inputs: Nest) -> None:
        for critic in self.critics.members:  # They come from the replayed batches alone.
            share_statistics(critic.trunk, self.context.all_mean)
