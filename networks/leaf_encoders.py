"""Encoding one leaf of an observation: as a vector, an image, one-hot codes or a sentence."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ..data.boxes import SentenceVector
from ..data.errors import UsageError
from ..data.loops import fused
from ..data.spaces import Leaf
from .bounds import Bounds
from .keras_models.onednn import narrow
from .language.embedding import (
    SENTENCE_WIDTH,
    Meaning,
    Sentence,
    TableRows,
    fixed_sentence_vectors,
    table_rows,
    unit_scale,
)
from .normalizers import LARGEST, AllMean, Normalizer
from .padding import is_wasteful

MAX_ONE_HOT = 1_000_000
_PIXEL_RANGES = ((0, 1), (-1, 1), (0, 255))
_LEAST_SENTENCE_VARIANCE = 0.01


class Image(spaces.Box):
    """Marks an encoded [height, width, channels] leaf that builders should convolve."""


class Grid(spaces.Box):
    """Marks an encoded grid of codes, whose one-hot vectors lie along the last axis."""


def grid_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """The axes of height and width: the last two, or those before a short axis of channels."""
    channels_last = len(shape) > 2 and shape[-1] <= min(shape[-3:-1])
    height = len(shape) - (3 if channels_last else 2)
    return height, height + 1


def sides_first(sides: tuple[int, int], rank: int) -> list[int]:
    """The order of a batch's further axes that puts its height and width before all others."""
    return [1 + axis for axis in (*sides, *(axis for axis in range(rank) if axis not in sides))]


def code_count(box: spaces.Box) -> float:
    """How many whole numbers lie within its bounds."""
    return float(box.high.max()) - float(box.low.min()) + 1


class Options(NamedTuple):
    """See `ObservationEncoder`."""

    scaling: str
    clip: float
    all_mean: AllMean
    version: int
    downsample: int
    normalize_pixels: bool
    keep_inputs: int
    learns_words: bool


class VectorEncoder:
    """Floats of the leaf's own shape, scaled."""

    def __init__(self, leaf: Leaf, how: Options) -> None:
        is_box = isinstance(leaf, spaces.Box)
        self._shape, self._kept = leaf.shape or (1,), slice(how.keep_inputs or None)
        self.length = self._shape[-1]
        shape = (*self._shape[:-1], min(self.length, how.keep_inputs or self.length))
        self._bounds = Bounds(leaf) if is_box and how.scaling == "bounds" else None
        self._clip, self.normalizer = how.clip, None
        if how.scaling == "running" and not isinstance(leaf, spaces.MultiBinary):
            self.normalizer = Normalizer(shape, how.all_mean, version=how.version)
        self.space = spaces.Box(-np.inf, np.inf, shape)

    def floats(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(value, tf.float32), [-1, *self._shape])

    def update(self, value: tf.Tensor) -> None:
        if self.normalizer:
            self.normalizer.update(self.floats(value)[..., self._kept])

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        value = self.floats(value)
        if self.normalizer:
            value = self.normalizer.standardize(value[..., self._kept])
            return tf.clip_by_value(value, -self._clip, self._clip)
        if self._bounds:
            value = (value - self._bounds.centre) / self._bounds.scale
        return tf.clip_by_value(value[..., self._kept], -LARGEST, LARGEST)


class ImageEncoder:
    """[height, width, channels], scaled. Stacked frames become channels."""

    def __init__(self, leaf: Leaf, how: Options) -> None:
        if not isinstance(leaf, spaces.Box) or len(leaf.shape) < 2:
            raise UsageError(f"The image encoder needs a Box with two or more axes, not {leaf}.")
        shape = leaf.shape
        axes = grid_axes(shape)
        self._order = [0, *sides_first(axes, len(shape))]
        self._sides, self._pool = tuple(shape[axis] for axis in axes), how.downsample
        channels = math.prod(shape) // math.prod(self._sides)
        if self._pool > min(self._sides):
            raise UsageError(f"downsample={self._pool} would leave nothing of the image {leaf}.")
        sides = [side // self._pool for side in self._sides]
        self.space = Image(-np.inf, np.inf, (*sides, channels), np.float32)
        low, high = float(leaf.low.min()), float(leaf.high.max())
        self._low, self._range = low, high - low
        bounded = Bounds(leaf).bounded.all() and high > low
        # Other bounds than a picture's are often far wider than the values.
        self._is_picture = leaf.dtype.itemsize == 1 or (low, high) in _PIXEL_RANGES
        self.normalizer = None
        if how.normalize_pixels:
            self._row, self._clip = self.space.shape, how.clip
            self.normalizer = Normalizer(self._row, how.all_mean)
        elif how.version == 1:
            self._row, self._clip, self._is_picture = (), LARGEST, False
            self.normalizer = None if bounded else Normalizer((), how.all_mean, version=1)
        else:
            # One bright cell in a dark image lies this many deviations out, and is no outlier.
            tolerance = math.sqrt(math.prod(sides))
            self._row, self._clip = (channels,), how.clip * tolerance
            if not bounded or (how.scaling == "running" and not self._is_picture):
                self.normalizer = Normalizer(self._row, how.all_mean, tolerance=tolerance)

    def _channels_last(self, value: tf.Tensor) -> tf.Tensor:
        value = tf.transpose(tf.cast(value, tf.float32), self._order)
        value, pool = tf.reshape(value, [-1, *self._sides, self.space.shape[2]]), self._pool
        if pool == 1:
            return value
        height, width = (side * pool for side in self.space.shape[:2])
        corners = itertools.product(range(pool), repeat=2)
        parts = [value[:, top:height:pool, left:width:pool] for top, left in corners]
        return tf.add_n(parts) * (1 / pool**2)

    def update(self, value: tf.Tensor) -> None:
        if normalizer := self.normalizer:
            # What moves in a picture is rare at each pixel, yet no outlier.
            add = normalizer.include if self._is_picture else normalizer.update
            fused(lambda pixels: add(self._rows(pixels)) or ())(value)

    def _rows(self, value: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self._channels_last(value), [-1, *self._row])

    def _scale(self, value: tf.Tensor) -> tf.Tensor:
        value = self._channels_last(value)
        if self.normalizer:
            return tf.clip_by_value(self.normalizer.standardize(value), -self._clip, self._clip)
        return (value - self._low) * (1 / self._range)

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        if not tf.as_dtype(value.dtype).is_integer:  # Floats may be asked for their gradient.
            return self._scale(value)
        return tf.cast(fused(lambda pixels: narrow(self._scale(pixels)))(value), tf.float32)


def _check_width(leaf: spaces.Space, width: float) -> None:
    if width > MAX_ONE_HOT:
        raise UsageError(
            f"One-hot codes for {leaf} would be wider than the limit of {MAX_ONE_HOT:,}. "
            "Try --encoder=vector, or --encoder=tokens for token ids."
        )


class _OneHot:
    normalizer = None

    def __init__(self, leaf: Leaf, stacked: bool) -> None:
        shape = leaf.shape or ()
        if isinstance(leaf, spaces.Box):
            self._start, depth = leaf.low.min(), code_count(leaf)
        elif isinstance(leaf, spaces.MultiBinary):
            self._start, depth = 0, 2
        else:
            self._start = leaf.start
            depth = np.max(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
        _check_width(leaf, float(depth) * math.prod(shape))
        self._codes = np.arange(int(depth), dtype=np.int32)
        kind = Grid if len(shape) - stacked >= 2 else spaces.Box
        self.space = kind(0, 1, (*shape, int(depth)), np.float32)

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        code = tf.cast(value, tf.int32) - np.asarray(self._start, np.int32)
        return tf.cast(tf.equal(code[..., None], self._codes), tf.float32)


class _JoinedOneHots:
    """The codes of choices of very different sizes, end to end. A stack keeps its first axis."""

    normalizer = None

    def __init__(self, leaf: spaces.MultiDiscrete, stacked: bool) -> None:
        counts, starts = (np.ravel(part).astype(np.int64) for part in (leaf.nvec, leaf.start))
        _check_width(leaf, int(counts.sum()))
        self._choice = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        firsts = np.cumsum(counts) - counts
        self._codes = (np.arange(counts.sum()) + (starts - firsts)[self._choice]).astype(np.int32)
        self._choices = len(counts)
        frames = leaf.shape[:1] if stacked else ()
        self.space = spaces.Box(0, 1, (*frames, int(counts.sum()) // math.prod(frames)))

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(tf.cast(value, tf.int32), [-1, self._choices])
        is_set = tf.equal(tf.gather(flat, self._choice, axis=1), self._codes)
        return tf.reshape(tf.cast(is_set, tf.float32), [-1, *self.space.shape])


def one_hot_encoder(leaf: Leaf, stacked: bool, version: int) -> _OneHot | _JoinedOneHots:
    """One-hot codes along a new last axis, or end to end where padding would be wasteful."""
    if (
        version > 1
        and isinstance(leaf, spaces.MultiDiscrete)
        and is_wasteful(leaf.nvec.ravel().tolist())
    ):
        return _JoinedOneHots(leaf, stacked)
    return _OneHot(leaf, stacked)


class TokenEncoder:
    """Token ids as rows of a table that trunks learn or, if it `is_fixed`, as a vector."""

    normalizer = None

    def __init__(self, leaf: Leaf, *, is_fixed: bool) -> None:
        if not leaf.shape or leaf.dtype.kind not in "iu":
            raise UsageError(f"The tokens encoder needs a row of whole numbers, not {leaf}.")
        self._is_fixed = is_fixed
        self.space = TableRows(0, np.inf, (*leaf.shape, 2), np.float32)
        if is_fixed:
            self.space = Sentence(-np.inf, np.inf, (*leaf.shape[:-1], SENTENCE_WIDTH), np.float32)

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        rows = table_rows(tf.cast(value, tf.int32))
        return fixed_sentence_vectors(rows) if self._is_fixed else rows


class SentenceVectorEncoder:
    """How a pretrained encoder's vector differs from the mean one, in numbers of about unit size.

    All numbers share one scale, since the angles between such vectors are what carries meaning.
    """

    def __init__(self, leaf: SentenceVector, how: Options) -> None:
        self.normalizer = Normalizer(leaf.shape, how.all_mean)
        kind = Meaning if how.learns_words else Sentence
        self.space = kind(-np.inf, np.inf, leaf.shape, np.float32)

    def update(self, value: tf.Tensor) -> None:
        self.normalizer.include(unit_scale(tf.cast(value, tf.float32)))

    def __call__(self, value: tf.Tensor) -> tf.Tensor:
        variance = tf.reduce_mean(self.normalizer.variance.value) + _LEAST_SENTENCE_VARIANCE
        centred = unit_scale(tf.cast(value, tf.float32)) - self.normalizer.mean.value
        return centred * tf.math.rsqrt(variance)


LeafEncoder = (
    VectorEncoder | ImageEncoder | _OneHot | _JoinedOneHots | TokenEncoder | SentenceVectorEncoder
)
