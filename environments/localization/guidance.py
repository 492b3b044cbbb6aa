"""Teaching the guide, from the labelled boxes, to mark where a search's targets are."""

import functools
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf
from tqdm import trange

from ...data.loops import compiled
from ...data.tensors import merge_axes
from .geometry import area, coverage

OUTPUTS = 2
PICTURES_PER_UPDATE = 16
_DROPOUT, _DECAY, _REACH, _LARGE = 0.1, 0.2, 0.15, 32

Lesson = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Feature maps [N, H, W, C], and for each some queries [N, K, Q] with targets [N, K, T, 4]."""

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""Of logits [N, H, W, outputs] and targets [N, T, 4]."""


def bumps(targets: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """[N, T, height, width]: a bump on the centre of each target [N, T, 4]; none for empty ones."""

    def along(cells: int, axis: int) -> tf.Tensor:
        low, high = targets[..., axis, None], targets[..., axis + 2, None]
        spread = tf.maximum((high - low) / 4, 0.5 / cells)
        distance = (tf.range(float(cells)) + 0.5) / cells - (low + high) / 2
        return tf.exp(-tf.square(distance / spread) / 2) * tf.cast(high > low, tf.float32)

    return along(height, 1)[..., None] * along(width, 0)[..., None, :]


def paint(targets: tf.Tensor, height: int, width: int, scale: tf.Tensor | float = 1.0) -> tf.Tensor:
    """The map [N, height, width, 2] that the guide should give for targets [N, T, 4].

    The first channel is the share of a cell inside a target. The second is a bump on each target's
    centre, which keeps neighbours apart. `scale` [N, T, height, width] multiplies the bumps.
    """
    ys, xs = (tf.linspace(0.0, 1.0, cells + 1)[None] for cells in (height, width))
    centres = tf.reduce_max(scale * bumps(targets, height, width), 1)
    return tf.stack([coverage(targets, ys, xs), centres], -1)


def guide_loss(logits: tf.Tensor, targets: tf.Tensor, scale: tf.Tensor | float = 1.0) -> tf.Tensor:
    """Cross-entropy plus the Dice loss (Milletari et al. 2016) of logits [N, H, W, 2].

    The Dice term makes a small target count as much as a large one.
    """
    height, width = logits.shape[1:3]
    wanted = tf.ensure_shape(paint(targets, height, width, scale), logits.shape)
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)
    marked = tf.sigmoid(logits)
    error = tf.reduce_sum(tf.square(marked - wanted), (1, 2))
    mass = tf.reduce_sum(tf.square(marked) + tf.square(wanted), (1, 2))
    return 4 * tf.reduce_mean(entropy) + tf.reduce_mean(error / (mass + 1e-3))


def drop_channels(rng: np.random.Generator, shape: tuple[int, ...], share: float) -> np.ndarray:
    """Factors [N, 1, 1, C] that blank that share of the channels of maps of this shape."""
    return ((rng.random((shape[0], 1, 1, shape[-1])) >= share) / (1 - share)).astype(np.float32)


def zoom(maps: tf.Tensor, targets: tf.Tensor, lots: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A region of each map [N, H, W, C] at full size, and where its targets [N, K, T, 4] are then.

    `lots` [N, 4], from 0 to 1, move each edge in or out, but never into a target.
    """
    is_real = area(targets)[..., None] > 0
    first = tf.reduce_min(tf.where(is_real, targets[..., :2], 1.0), (1, 2))
    room = tf.concat([first, 1 - tf.reduce_max(targets[..., 2:], (1, 2))], 1)
    inset = (tf.minimum(room, _REACH) + _REACH) * lots - _REACH
    low, size = inset[:, :2], 1 - inset[:, :2] - inset[:, 2:]
    # crop_and_resize goes from the centre of the first cell to that of the last, and takes y first.
    cells = np.array(maps.shape[1:3], np.float32)
    ends = [(low[:, ::-1] * cells + size[:, ::-1] * at - 0.5) for at in (0.5, cells - 0.5)]
    regions = tf.concat([end / np.maximum(cells - 1, 1) for end in ends], 1)
    zoomed = tf.image.crop_and_resize(maps, regions, tf.range(maps.shape[0]), maps.shape[1:3])
    low, size = (tf.tile(part, [1, 2])[:, None, None] for part in (low, size))
    return zoomed, tf.where(is_real, (targets - low) / size, 0.0)


def _muon(weights: Sequence[keras.Variable], updates: int) -> Callable[[list[tf.Tensor]], None]:
    """A function that applies gradients. Muon (Jordan et al. 2024) needs half of Adam's updates.

    Keras' Muon takes only matrices, and leaves all else to AdamW. So it trains copies of the
    weights, in which a large kernel is a matrix and any other weight a vector.
    """
    warmup = updates // 20
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, updates - warmup, warmup_target=4e-3, warmup_steps=warmup
    )
    optimizer = keras.optimizers.Muon(
        schedule,
        adam_beta_2=0.99,
        adam_weight_decay=_DECAY,
        weight_decay=_DECAY,
        global_clipnorm=1.0,
        momentum=0.9,
        rms_rate=0.3,
    )

    def copy(weight: keras.Variable) -> keras.Variable:
        is_large = len(weight.shape) > 1 and min(weight.shape[-2:]) >= _LARGE
        return keras.Variable(tf.reshape(weight, (-1, weight.shape[-1]) if is_large else (-1,)))

    copies = list(map(copy, weights))
    optimizer.build(copies)

    def apply(gradients: list[tf.Tensor]) -> None:
        pairs = zip(gradients, copies, strict=True)
        optimizer.apply([tf.reshape(gradient, flat.shape) for gradient, flat in pairs])
        for weight, flat in zip(weights, copies, strict=True):
            weight.assign(tf.reshape(flat, weight.shape))

    return apply


def teach(
    guide: keras.Layer,
    loss: Loss,
    lesson: Callable[[], Lesson],
    updates: int,
    rng: np.random.Generator,
    *,
    zooms: bool,
) -> float:
    """Learns from a new `lesson` in each update. Returns the mean loss of the last tenth."""
    weights = guide.trainable_weights
    apply = _muon(weights, updates)

    @compiled
    def judge(logits: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(logits)
            value = loss(*merge_axes((logits, targets)))
        return value, tape.gradient(value, logits)

    # On a CPU, TensorFlow's own convolutions take their gradients faster than XLA's.
    @functools.partial(compiled, xla=False)
    def update(
        maps: tf.Tensor, queries: tf.Tensor, targets: tf.Tensor, kept: tf.Tensor, lots: tf.Tensor
    ) -> tf.Tensor:
        maps = tf.cast(maps, tf.float32)
        if zooms:
            maps, targets = zoom(maps, targets, lots)
        with tf.GradientTape() as tape:
            logits = guide(maps * kept, queries, training=True)
        value, slopes = judge(logits, targets)
        apply(tape.gradient(logits, weights, slopes))
        return value

    losses = []
    for _ in trange(updates, desc="Updates", disable=None, leave=False):
        maps, queries, targets = lesson()
        kept, lots = (
            drop_channels(rng, maps.shape, _DROPOUT),
            rng.random((len(maps), 4), np.float32),
        )
        losses.append(float(update(maps, queries, targets, kept, lots)))
    return float(np.mean(losses[-1 - updates // 10 :]))
