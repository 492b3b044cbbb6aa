"""The Q networks of an off-policy agent, with their target networks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import tensorflow as tf

from ...data.errors import UsageError
from ...data.transition import Nest
from ...networks.builders import dense_layers, join, keras_inputs
from ...networks.keras_models.defaults import keras_defaults
from ...networks.keras_models.naming import Variables, named_variables
from ...networks.network import Network
from ..agent import Agent

_GAIN = 0.1
_RENORM_LIMITS = {"rmin": 1 / 3, "rmax": 3.0, "dmax": 5.0}


def _renormalized_layers(
    features: keras.KerasTensor, sizes: Sequence[int], activation: str, momentum: float
) -> keras.KerasTensor:
    """Dense layers, with batch renormalisation (Ioffe 2017) of their input and after each."""

    def renormalize(features: keras.KerasTensor) -> keras.KerasTensor:
        return keras.layers.BatchNormalization(
            momentum=momentum, renorm=True, renorm_clipping=_RENORM_LIMITS, renorm_momentum=momentum
        )(features)

    for size in sizes:
        features = dense_layers(renormalize(features), [size], activation)
    return renormalize(features)


class QEnsemble:
    """Any number of members, each with a target network that follows it.

    Args:
        make: Builds one network.
        count: How many members there are.
        shape: Of a member's result for one row.
        has_targets: False for an agent that bootstraps from the members themselves.

    Attributes:
        members, targets: The networks.
        trainable_weights: Those of the members, for `Agent.new_optimizer`.
        noise_size: The width of the normal `noise` that noisy members take.
    """

    def __init__(
        self,
        make: Callable[[], Network],
        count: int,
        shape: tuple[int, ...],
        has_targets: bool = True,
    ) -> None:
        self.members = [make() for _ in range(count)]
        self.targets = [make() for _ in range(count * has_targets)]
        self.trainable_weights = [w for member in self.members for w in member.trainable_weights]
        self._shape = shape
        self._noise_sizes = [sum(head.kernel.shape) for head in self.members[0].heads.values()]
        self.noise_size = sum(self._noise_sizes)
        self.update_targets()

    @classmethod
    def of_states(
        cls,
        agent: Agent,
        actions: int,
        *,
        count: int = 1,
        outputs: tuple[int, ...] = (),
        dueling: bool = False,
        has_targets: bool = True,
        **options: Any,
    ) -> Self:
        """Members from encoded observations to [N, actions, *outputs], such as quantiles.

        The `options` are for each `Network`.
        """
        heads = {"head": (actions * math.prod(outputs), _GAIN)}
        if dueling:
            heads["value_head"] = (math.prod(outputs), _GAIN)

        def make() -> Network:
            return Network(agent.new_trunk(), heads, **options)

        return cls(make, count, (actions, *outputs), has_targets)

    @classmethod
    def of_pairs(
        cls,
        agent: Agent,
        action_size: int,
        *,
        count: int = 2,
        outputs: tuple[int, ...] = (),
        sizes: Sequence[int] = (),
        renorm_momentum: float | None = None,
        has_targets: bool = True,
    ) -> Self:
        """Members from a dict of the encoded `observation` and the `action` to [N, *outputs].

        Their dense layers have these `sizes`, or else the agent's. With a `renorm_momentum`, they
        have batch renormalisation.
        """
        layers = (sizes or agent.settings.hidden_sizes, agent.activation())

        @keras_defaults()
        def make() -> Network:
            observation, action = keras_inputs(agent.encoder.space), keras.Input((action_size,))
            try:
                encode = agent.new_trunk(())  # The dense layers come after the action has joined.
            except UsageError:  # A user's builder may insist on some.
                encode = agent.new_trunk()
            features = join([encode(observation), action])
            if renorm_momentum is None:
                hidden = dense_layers(features, *layers)
            else:
                hidden = _renormalized_layers(features, *layers, renorm_momentum)
            trunk = keras.Model({"observation": observation, "action": action}, hidden)
            return Network(trunk, {"head": (math.prod(outputs), _GAIN)})

        return cls(make, count, outputs, has_targets)

    def __call__(
        self, inputs: Nest, *, training: bool = False, noise: tf.Tensor | None = None
    ) -> list[tf.Tensor]:
        """Each member's values. In `training` mode, batch normalisation uses this batch."""
        return [self.values(one, one.features(inputs, training), noise) for one in self.members]

    def target_values(self, inputs: Nest, noise: tf.Tensor | None = None) -> list[tf.Tensor]:
        """Each target network's values."""
        return [self.values(target, target.features(inputs), noise) for target in self.targets]

    def values(
        self, network: Network, hidden: tf.Tensor, noise: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Those of one network, given its last hidden layer."""
        heads = network.heads.values()
        if noise is None:
            outputs = [head(hidden) for head in heads]
        else:
            parts = zip(heads, tf.split(noise, self._noise_sizes, 1), strict=True)
            outputs = [head(hidden, noise=part) for head, part in parts]
        values = _reshape(outputs[0], self._shape)
        if "value_head" in network.heads:
            state_value = _reshape(outputs[1], (1, *self._shape[1:]))
            values += state_value - tf.reduce_mean(values, 1, keepdims=True)
        return values

    def update_targets(self, share: tf.Tensor | float | None = None) -> None:
        """Copies the members to their targets, or moves those that `share` of the way."""
        for target, member in zip(self.targets, self.members, strict=False):
            target.follow(member, share)

    def variables(self) -> Variables:
        """Those of the members, for `Agent.models`. `targets` belong in `training_state`."""
        return named_variables(self.members)


def _reshape(rows: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    return rows if rows.shape[1:] == shape else tf.reshape(rows, [-1, *shape])
