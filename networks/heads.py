"""Heads: from a network's outputs to a distribution, and between its samples and real actions."""

import math
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ..data.spaces import leaves
from ..data.transition import Nest
from .bounds import Bounds
from .builders import keras_inputs
from .distributions import IMPOSSIBLE, Categorical, Categoricals, Gaussian, Product
from .keras_models.naming import Variables, named_variables
from .padding import split_into_tables


class _Table:
    """Lays out the options of D choices as [D, K], where K is the most that one has."""

    def __init__(self, counts: list[int]) -> None:
        self._exists = np.arange(max(counts)) < np.array(counts)[:, None]
        self._columns = (np.cumsum(self._exists).reshape(self._exists.shape) - 1).astype(np.int32)
        self.size = sum(counts)

    def __call__(self, flat: tf.Tensor) -> tf.Tensor:
        if self._exists.all():
            return tf.reshape(flat, [-1, *self._exists.shape])
        return tf.where(self._exists, tf.gather(flat, self._columns, axis=1), IMPOSSIBLE)


class ChoiceHead:
    """Discrete, MultiDiscrete and MultiBinary actions, as D choices among at most K."""

    def __init__(self, space: spaces.Space) -> None:
        if isinstance(space, spaces.MultiBinary):
            counts, start = np.full(space.shape, 2), np.zeros(space.shape)
        else:
            assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            start = space.start
        counts = np.ravel(counts).astype(int)
        self._space = space
        self._start = np.ravel(start).astype(np.int32)
        self._tables = [_Table(run) for run in split_into_tables(counts.tolist())]
        self.size = int(counts.sum())

    def noise(self, uniform: tf.Tensor) -> tf.Tensor | tuple[tf.Tensor, ...]:
        """Gumbel noise from uniform noise [N, size]."""
        tables = self._lay_out(-tf.math.log(-tf.math.log(uniform)))
        return tuple(tables) if len(tables) > 1 else tables[0]

    def _lay_out(self, flat: tf.Tensor) -> list[tf.Tensor]:
        sizes = [table.size for table in self._tables]
        parts = tf.split(flat, sizes, 1) if len(sizes) > 1 else [flat]
        return [table(part) for table, part in zip(self._tables, parts, strict=True)]

    def distribution(
        self, outputs: tf.Tensor, mask: tf.Tensor | None = None, sharpness: tf.Tensor | None = None
    ) -> Categorical | Categoricals:
        """`mask` [N, size] is non-zero for legal actions. `sharpness` multiplies the logits."""
        logits = outputs if sharpness is None else outputs * sharpness
        if mask is not None:
            legal = tf.reshape(tf.cast(mask, tf.float32), [-1, self.size]) > 0
            logits = tf.where(legal, logits, IMPOSSIBLE)
        tables = [Categorical(table) for table in self._lay_out(logits)]
        return Categoricals(tuple(tables)) if len(tables) > 1 else tables[0]

    def to_action(self, sample: tf.Tensor) -> tf.Tensor:
        action = tf.reshape(sample + self._start, [-1, *(self._space.shape or ())])
        return tf.cast(action, self._space.dtype)

    def from_action(self, action: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(action, tf.int32), [-1, len(self._start)]) - self._start

    def pick(self, values: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        """For a Discrete action, the entries [N, ...] of `values` [N, size, ...] that it chose."""
        chosen = tf.one_hot(sample[:, 0], self.size)
        return tf.reduce_sum(values * chosen[(..., *[None] * (len(values.shape) - 2))], 1)

    def variables(self) -> Variables:
        return {}


class BoxHead:
    """Box actions, as a Gaussian whose [-1, 1] spans the bounds. Its deviation is state-free."""

    def __init__(
        self, space: spaces.Box, initial_std: float = 1.0, tanh_mean: bool = False
    ) -> None:
        self._space = space
        self._tanh_mean = tanh_mean
        self.bounds = Bounds(space)
        self.size = int(np.prod(space.shape))
        self.log_std = keras.Variable(np.full(self.size, math.log(initial_std)), dtype="float32")

    def noise(self, uniform: tf.Tensor) -> tf.Tensor:
        """Normal noise from uniform noise [N, size]."""
        return math.sqrt(2) * tf.math.erfinv(2 * uniform - 1)

    def distribution(
        self, outputs: tf.Tensor, mask: tf.Tensor | None = None, sharpness: tf.Tensor | None = None
    ) -> Gaussian:
        """`sharpness` divides the variance, as multiplying a log density does."""
        mean = outputs
        if self._tanh_mean:
            mean = tf.where(self.bounds.bounded.ravel(), tf.tanh(outputs), outputs)
        log_std = self.log_std.value + tf.zeros_like(mean)
        return Gaussian(
            mean, log_std if sharpness is None else log_std - tf.math.log(sharpness) / 2
        )

    def to_action(self, sample: tf.Tensor) -> tf.Tensor:
        bounds = self.bounds
        action = bounds.centre + bounds.scale * tf.reshape(sample, [-1, *self._space.shape])
        action = tf.minimum(tf.maximum(action, bounds.low), bounds.high)
        is_float = np.dtype(self._space.dtype).kind == "f"
        return action if is_float else tf.cast(tf.round(action), self._space.dtype)

    def from_action(self, action: tf.Tensor) -> tf.Tensor:
        sample = (tf.cast(action, tf.float32) - self.bounds.centre) / self.bounds.scale
        return tf.reshape(sample, [-1, self.size])

    def variables(self) -> Variables:
        return {"log_std": self.log_std}


class ActionHead:
    """Turns a network's outputs into a distribution over actions, for any action space.

    The leaves of the space are independent: a Box is Gaussian, and the others are categorical.
    A sample is a tuple with an entry for each leaf, which `to_action` maps into the space.

    Args:
        space: The action space.
        initial_std: The Gaussians' standard deviation at the start, where [-1, 1] spans the bounds.
        tanh_mean: Whether tanh keeps the means of bounded actions inside their bounds.

    Attributes:
        parts: The head of each leaf.
        size: How many outputs the network must give.
    """

    def __init__(
        self, space: spaces.Space, initial_std: float = 1.0, tanh_mean: bool = False
    ) -> None:
        self.parts = [
            BoxHead(leaf, initial_std, tanh_mean)
            if isinstance(leaf, spaces.Box)
            else ChoiceHead(leaf)
            for _, leaf in leaves(space)
        ]
        self.size = sum(part.size for part in self.parts)
        self._structure = keras_inputs(space)

    def _split(self, flat: tf.Tensor) -> Iterator[tuple[BoxHead | ChoiceHead, tf.Tensor]]:
        columns = tf.split(flat, [part.size for part in self.parts], axis=1)
        return zip(self.parts, columns, strict=True)

    def noise(self, uniform: tf.Tensor) -> tuple:
        """What `distribution(...).sample` takes, from noise [N, size] in [0, 1)."""
        positive = tf.maximum(uniform, 2.0**-24)
        return tuple(part.noise(columns) for part, columns in self._split(positive))

    def distribution(
        self, outputs: tf.Tensor, mask: Nest = None, sharpness: tf.Tensor | None = None
    ) -> Product:
        """The distribution for the network's `outputs` [N, size].

        Args:
            outputs: The logits of choices and the means of Gaussians, leaf after leaf.
            mask: Non-zero for legal actions. It has a column for each option of each choice, in
                one tensor or in a nest of them.
            sharpness: An inverse temperature, which multiplies logits and divides variances.
        """
        widths = [part.size if isinstance(part, ChoiceHead) else 0 for part in self.parts]
        masks = [None] * len(self.parts)
        if mask is not None and any(widths):
            flat = [
                tf.reshape(tf.cast(leaf, tf.float32), [-1, math.prod(leaf.shape[1:])])
                for leaf in tf.nest.flatten(mask)
            ]
            masks = tf.split(tf.concat(flat, 1), widths, axis=1)
        pairs = zip(self._split(outputs), masks, strict=True)
        return Product(
            tuple(part.distribution(columns, legal, sharpness) for (part, columns), legal in pairs)
        )

    def to_action(self, sample: tuple) -> Nest:
        """A batch of actions inside the space."""
        actions = [part.to_action(value) for part, value in zip(self.parts, sample, strict=True)]
        return tf.nest.pack_sequence_as(self._structure, actions)

    def from_action(self, action: Nest) -> tuple:
        """The sample that gives this batch of actions."""
        pairs = zip(self.parts, tf.nest.flatten(action), strict=True)
        return tuple(part.from_action(leaf) for part, leaf in pairs)

    def variables(self) -> Variables:
        """The Gaussians' log standard deviations."""
        return named_variables(self.parts if len(self.parts) > 1 else self.parts[0])
