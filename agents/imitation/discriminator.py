"""GAIL's discriminator, or critic, which tells windows of demonstrated steps from the policy's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ...data import randomness, tensors
from ...data.buffers.pool import Pool, look_back
from ...data.errors import UsageError
from ...data.loops import Metrics
from ...data.spaces import replace_leaves
from ...data.transition import Nest, Transition
from ...networks.builders import Builder
from ...networks.encoders import ObservationEncoder
from ...networks.keras_models.defaults import keras_defaults
from ...networks.keras_models.running import LONG_SEQUENCE, adopt, infer, update_statistics
from ...networks.leaf_encoders import Image
from ...networks.normalizers import alone
from ..agent import Agent
from . import discriminator_losses as losses
from .settings import GailSettings

_USUAL_PENALTY = {"wasserstein": 10.0, "logistic": 0.1}


class Windows(NamedTuple):
    """The discriminator's inputs [N, window, ...] for one side, and weights [N] that sum to 1."""

    inputs: Nest
    weight: tf.Tensor


class Source(NamedTuple):
    """Steps to cut windows from. One episode's rows are `stride` apart.

    Attributes:
        frames: Gives the encoded frames of some rows, and whether each is known.
        age: Gives how many earlier steps each row's episode has.
    """

    frames: Callable[[tf.Tensor], tuple[Nest, tf.Tensor]]
    age: Callable[[tf.Tensor], tf.Tensor]
    stride: int = 1


class Discriminator:
    """Scores windows of steps.

    Its inputs are scaled by the demonstrations' statistics, which stay fixed.

    Attributes:
        reach: How many of a window's frames are real. Padding stands in for the older ones.
    """

    def __init__(self, agent: Agent, settings: GailSettings, builder: Builder) -> None:
        self._settings = settings
        self._all_mean = agent.context.all_mean
        self.window = settings.critic_window
        self.reach = tensors.make_variables(self.window)
        # The gradient penalty moves between two inputs, which it cannot do for token ids.
        self._encoders = {"observation": agent.new_encoder(alone, learns_words=False)}
        if not settings.needs_next_observations:
            self._encoders["action"] = ObservationEncoder(
                agent.context.action_space, version=settings.agent_version
            )
        frame = {name: encoder.space for name, encoder in self._encoders.items()}
        space = _windows_of(spaces.Dict(frame), self.window)
        with keras_defaults():
            model = builder(space, settings.critic_sizes, settings.activation)
        self.model = adopt(model, LONG_SEQUENCE)  # The gradient penalty differentiates it twice.
        if len(self.model.outputs) != 1 or len(self.model.outputs[0].shape) != 2:
            raise UsageError(
                f"critic_network={settings.critic_network} must give scores [batch, frames]."
            )

    def _parts(self, steps: Transition) -> dict[str, Nest]:
        if self._settings.needs_next_observations:
            return {"observation": steps.next_observation}
        return {"observation": steps.observation, "action": steps.action}

    def calibrate(self, steps: Transition) -> None:
        """Takes the scale of the inputs from these demonstrated steps [N]."""
        for name, part in self._parts(steps).items():
            self._encoders[name].update(part)

    def encode(self, steps: Transition) -> Nest:
        """The frames of steps [N]."""
        return {name: self._encoders[name](part) for name, part in self._parts(steps).items()}

    def source(self, pool: Pool) -> Source:
        """Demonstrations, to cut windows from."""

        def frames(rows: tf.Tensor) -> tuple[Nest, tf.Tensor]:
            steps = pool.steps(rows)
            known = steps.extras | (not self._settings.needs_next_observations)
            return self.encode(steps), known

        return Source(frames, pool.age)

    def cut(self, source: Source, rows: tf.Tensor) -> Windows:
        """The windows that end at `rows`. One whose last frame is unknown has no weight."""
        reach = tf.minimum(source.age(rows), tensors.read(self.reach) - 1)
        earlier = look_back(rows, reach, self.window, source.stride)
        frames, known = tensors.split_axis(source.frames(tf.reshape(earlier, [-1])), rows.shape[0])
        weight = tf.cast(known[:, -1], tf.float32)
        return Windows(frames, tf.math.divide_no_nan(weight, tf.reduce_sum(weight)))

    def observe(self, expert: Windows, policy: Windows) -> None:
        """Updates batch normalisation from both sides at once, so that it favours neither."""
        both = tf.nest.map_structure(lambda *pair: tf.concat(pair, 0), expert.inputs, policy.inputs)
        update_statistics(self.model, both, self._all_mean)

    def _score(self, inputs: Nest) -> tf.Tensor:
        """One score for each window: the mean over its frames within reach."""
        scores = infer(self.model, inputs)
        if scores.shape[1] != self.window:
            return tf.reduce_mean(scores, 1)
        counted = tf.cast(
            tf.range(self.window) >= self.window - tensors.read(self.reach), tf.float32
        )
        return tf.reduce_sum(scores * counted, 1) / tf.reduce_sum(counted)

    def reward(self, inputs: Nest) -> tf.Tensor:
        """The score of each window's last frame, if the model scores frames; else the window's."""
        scores = infer(self.model, inputs)
        return scores[:, -1] if scores.shape[1] == self.window else tf.reduce_mean(scores, 1)

    def judge(self, expert: Windows, policy: Windows) -> Metrics:
        """The `loss` without its penalty, and the `accuracy`."""
        real, generated = (
            losses.Scores(self._score(side.inputs), side.weight) for side in (expert, policy)
        )
        if self._settings.critic_loss == "logistic":
            loss, threshold = losses.logistic_loss(real, generated), 0.0
        else:
            loss = losses.wasserstein_loss(real, generated)
            threshold = (real.mean(real.score) + generated.mean(generated.score)) / 2
        return {"loss": loss, "accuracy": losses.accuracy(real, generated, threshold)}

    def loss(self, expert: Windows, policy: Windows, seed: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        """What the discriminator minimises, and `judge`'s results."""
        settings, metrics = self._settings, self.judge(expert, policy)
        weight = settings.gradient_penalty
        if weight is None:
            weight = _USUAL_PENALTY[settings.critic_loss]
        if not weight:
            return metrics["loss"], metrics
        mix = randomness.uniform(seed, [settings.critic_batch_size])
        penalties = losses.gradient_penalty(self._score, expert.inputs, policy.inputs, mix)
        penalty = tf.reduce_mean(penalties)
        return metrics["loss"] + weight * penalty, metrics | {"penalty": penalty}

    def variables(self) -> dict[str, object]:
        return {"": self.model, "normalizer": self._encoders}


def _windows_of(space: spaces.Space, length: int) -> spaces.Space:
    def window(_: tuple, leaf: spaces.Box) -> spaces.Box:
        kind = Image if isinstance(leaf, Image) else spaces.Box
        return kind(-np.inf, np.inf, (length, *leaf.shape), np.float32)

    return replace_leaves(window, space)
