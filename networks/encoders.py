"""Turning raw observations into the float tensors that builders take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from .bounds import Bounds
from .naming import Variables, named_variables
from .normalizers import AllMean, Normalizer, alone

KINDS = ("vector", "image", "one_hot")
MAX_ONE_HOT = 1_000_000
_MIN_IMAGE_SIDE = 8
_MAX_CODES = 32


class Image(spaces.Box):
    """Marks an encoded [height, width, channels] leaf that builders should convolve."""


def choose_kind(leaf: spaces.Space, stacked: bool = False) -> str:
    """The encoder that suits a leaf space. `stacked` says that its first axis counts frames."""
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return "one_hot"
    if not isinstance(leaf, spaces.Box):
        return "vector"
    shape = leaf.shape[stacked:]
    whole = np.dtype(leaf.dtype).kind in "iu"
    if whole and len(shape) >= 2 and 1 < _code_count(leaf) <= _MAX_CODES:
        return "one_hot"
    wide_axes = sum(side >= _MIN_IMAGE_SIDE for side in shape)
    is_picture = len(shape) in (3, 4) or (len(shape) == 2 and leaf.dtype == np.uint8)
    return "image" if is_picture and wide_axes >= 2 else "vector"


def _code_count(box: spaces.Box) -> float:
    return float(box.high.max()) - float(box.low.min()) + 1


class _Vector:
    def __init__(self, leaf: Any, scaling: str, clip: float, all_mean: AllMean) -> None:
        is_box = isinstance(leaf, spaces.Box)
        self._shape = leaf.shape or (1,)
        self._bounds = Bounds(leaf) if is_box and scaling == "bounds" else None
        self._clip = clip
        running = scaling == "running" and not isinstance(leaf, spaces.MultiBinary)
        self.normalizer = Normalizer(self._shape, all_mean) if running else None
        self.space = spaces.Box(-np.inf, np.inf, self._shape)

    def floats(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(value, tf.float32), [-1, *self._shape])

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        value = self.floats(value)
        if self._bounds:
            return (value - self._bounds.centre) / self._bounds.scale
        if self.normalizer:
            return tf.clip_by_value(self.normalizer.standardize(value), -self._clip, self._clip)
        return value


class _Image:
    def __init__(self, leaf: Any, all_mean: AllMean) -> None:
        shape = leaf.shape
        if not isinstance(leaf, spaces.Box) or len(shape) < 2:
            raise ValueError(f"The image encoder needs a Box with two or more axes, not {leaf}.")
        # The two image axes are last, or stand before a short axis of channels.
        channels_last = len(shape) > 2 and shape[-1] <= min(shape[-3:-1])
        height = len(shape) - 2 - channels_last
        others = [axis for axis in range(len(shape)) if axis not in (height, height + 1)]
        self._order = [0, *(1 + axis for axis in (height, height + 1, *others))]
        channels = int(np.prod([shape[axis] for axis in others]))
        self.space = Image(-np.inf, np.inf, (*shape[height : height + 2], channels))  # type: ignore
        self._low, self._range = (
            float(leaf.low.min()),
            float(leaf.high.max()) - float(leaf.low.min()),
        )
        bounded = Bounds(leaf).bounded.all() and self._range > 0
        self.normalizer = None if bounded else Normalizer((), all_mean)

    def floats(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(value, tf.float32), [-1])

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        value = tf.transpose(tf.cast(value, tf.float32), self._order)
        value = tf.reshape(value, [-1, *self.space.shape])
        if self.normalizer:
            return self.normalizer.standardize(value)
        return (value - self._low) * (1 / self._range)


class _OneHot:
    normalizer = None

    def __init__(self, leaf: Any) -> None:
        shape = leaf.shape
        if isinstance(leaf, spaces.Box):
            self._start, depth = leaf.low.min(), _code_count(leaf)
        elif isinstance(leaf, spaces.MultiBinary):
            self._start, depth = 0, 2
        else:
            self._start = leaf.start
            depth = np.max(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
        if depth * np.prod(shape) > MAX_ONE_HOT:
            raise ValueError(
                f"One-hot codes for {leaf} would be wider than the limit of {MAX_ONE_HOT:,}. "
                "Try --encoder=vector."
            )
        self._codes = np.arange(int(depth), dtype=np.int32)
        self.space = spaces.Box(0, 1, (*shape, int(depth)))

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        code = tf.cast(value, tf.int32) - np.asarray(self._start, np.int32)
        return tf.cast(tf.equal(code[..., None], self._codes), tf.float32)


class ObservationEncoder:
    """Encodes each leaf of an observation as a vector, an image or one-hot codes.

    Args:
        space: The raw observation space.
        kinds: Encoders to use in place of the chosen ones, by leaf name (`camera`, `sensors/0`).
            The name "" stands for every leaf.
        scaling: For vectors: "running" statistics, the space's "bounds", or "none".
        clip: The limit on a value scaled by running statistics.
        stacked: Whether each leaf's first axis counts frames.
        all_mean: Combines statistics over replicas.

    Attributes:
        space: The encoded space: the same dicts and tuples, with a float32 Box at each leaf.
        kinds: The encoder of each leaf, by name.
    """

    def __init__(
        self,
        space: spaces.Space,
        kinds: Mapping[str, str] | None = None,
        *,
        scaling: str = "running",
        clip: float = 10.0,
        stacked: bool = False,
        all_mean: AllMean = alone,
    ) -> None:
        wanted = kinds or {}
        self.kinds: dict[str, str] = {}
        self._leaves: dict[str, Any] = {}

        def build(space: spaces.Space, name: str) -> Any:
            def child(key: Any, part: spaces.Space) -> Any:
                return build(part, f"{name}/{key}" if name else str(key))

            if isinstance(space, spaces.Dict):
                return spaces.Dict({key: child(key, space[key]) for key in sorted(space.spaces)})
            if isinstance(space, spaces.Tuple):
                return spaces.Tuple([child(*pair) for pair in enumerate(space.spaces)])
            while name in self.kinds:  # The key "a/b" beside the key "b" inside "a".
                name += "_"
            kind = self.kinds[name] = (
                wanted.get(name) or wanted.get("") or choose_kind(space, stacked)
            )
            if kind == "vector":
                self._leaves[name] = _Vector(space, scaling, clip, all_mean)
            elif kind == "image":
                self._leaves[name] = _Image(space, all_mean)
            elif kind == "one_hot":
                self._leaves[name] = _OneHot(space)
            else:
                raise ValueError(f"Unknown encoder {kind!r}. Choose from: {', '.join(KINDS)}.")
            return self._leaves[name].space

        self.space = build(space, "")
        if strays := set(wanted) - set(self.kinds) - {""}:
            raise ValueError(
                f"encoder names {', '.join(sorted(strays))}, but the observation has "
                f"{', '.join(self.kinds) or 'no keys'}."
            )

    def _pairs(self, observation: Any) -> zip:
        return zip(self._leaves.values(), tf.nest.flatten(observation), strict=True)

    def __call__(self, observation: Any) -> Any:
        """Encodes a batch [N, ...]."""
        encoded = [leaf(value) for leaf, value in self._pairs(observation)]
        return tf.nest.pack_sequence_as(observation, encoded)

    def update(self, observation: Any) -> None:
        """Adds a batch [N, ...] to the running statistics."""
        for leaf, value in self._pairs(observation):
            if leaf.normalizer:
                leaf.normalizer.update(leaf.floats(value))

    def variables(self) -> Variables:
        return named_variables({name: leaf.normalizer for name, leaf in self._leaves.items()})
