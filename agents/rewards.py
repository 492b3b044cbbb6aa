"""The rewards that agents learn from. Logs and evaluation always show the environment's own."""

import tensorflow as tf

from ..data.transition import Transition
from ..networks.naming import Variables, named_variables
from ..networks.normalizers import AllMean, Normalizer
from .returns import running_sums
from .settings import AgentSettings


class RewardScaler:
    """Divides by the running size of discounted returns, then clips, as the settings say."""

    def __init__(self, settings: AgentSettings, all_mean: AllMean) -> None:
        self._settings = settings
        self._normalizer = Normalizer((), all_mean) if settings.scale_rewards else None
        self.running_return = tf.Variable(tf.zeros(settings.num_envs), trainable=False)

    def update(self, unroll: Transition) -> None:
        """Takes in the next unroll."""
        if self._normalizer:
            sums = running_sums(
                unroll.reward, unroll.done, self._settings.discount, self.running_return
            )
            self._normalizer.update(tf.reshape(sums, [-1]))

    def scale(self) -> tf.Tensor:
        """What a learned value must be multiplied by to be in the environment's units."""
        if not self._normalizer:
            return tf.constant(1.0)
        return tf.maximum(self._normalizer.root_mean_square(), self._settings.reward_scale_floor)

    def __call__(self, reward: tf.Tensor) -> tf.Tensor:
        reward, limit = reward / self.scale(), self._settings.reward_clip
        return tf.clip_by_value(reward, -limit, limit) if limit else reward

    def variables(self) -> Variables:
        return named_variables(self._normalizer)
