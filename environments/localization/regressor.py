"""The box regressor: boxes that the guide's cells vote for, one of which replaces a found window.

Each cell predicts its distance to the four edges, as in CenterNet (Zhou et al. 2019).
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ...data.loops import scan
from . import guidance
from .geometry import overlap

OUTPUTS = guidance.OUTPUTS + 4
FEWEST_CANDIDATES = 16
_VOTERS_FOR_EACH, _MOST_VOTERS = 16, 512
# The IoU above which two boxes mean the same thing, cannot both be right, and are related at all.
_SAME, _RIVAL, _NEAR = 0.5, 0.3, 0.1
_LEAST_SUPPORT, _FAINTEST = 0.23, 0.02


def cell_boxes(logits: tf.Tensor) -> tf.Tensor:
    """[N, H, W, 4]: the box that each cell predicts."""
    ys, xs = ((np.arange(cells) + 0.5) / cells for cells in logits.shape[1:3])
    centres = np.stack(np.meshgrid(xs, ys), -1).astype(np.float32)
    reach = tf.sigmoid(logits[..., guidance.OUTPUTS :] + 1)
    return tf.concat([centres - reach[..., :2], centres + reach[..., 2:]], -1)


def mirror_cells(logits: tf.Tensor) -> tf.Tensor:
    """Logits [N, H, W, OUTPUTS] for the mirror image, where left and right edges swap."""
    *marks, left, top, right, bottom = tf.unstack(logits[:, :, ::-1], axis=-1)
    return tf.stack([*marks, right, top, left, bottom], -1)


def regression_loss(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The guide's loss, plus the IoU that the cells near each target's centre fall short by.

    A centre is marked only as far as its box fits (Li et al. 2020), so the marks rank the boxes.
    """
    centres = guidance.bumps(targets, *logits.shape[1:3])
    fit = overlap(cell_boxes(logits)[:, None], targets[:, :, None, None])
    weights = tf.square(centres)
    missed = tf.reduce_sum(weights * (1 - fit), (1, 2, 3))
    shortfall = tf.reduce_mean(missed / (tf.reduce_sum(weights, (1, 2, 3)) + 1e-6))
    heights = tf.stop_gradient(tf.square(fit))
    return guidance.guide_loss(logits[..., : guidance.OUTPUTS], targets, heights) + shortfall


def _best_cells(scores: tf.Tensor, boxes: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    cells = scores.shape[1] * scores.shape[2]
    best, places = tf.math.top_k(tf.reshape(scores, [-1, cells]), min(cells, count))
    return best, tf.gather(tf.reshape(boxes, [-1, cells, 4]), places, batch_dims=1)


def vote(scores: Sequence[tf.Tensor], boxes: Sequence[tf.Tensor], count: int) -> tf.Tensor:
    """Merges the cells' boxes into `count` candidates (Gidaris and Komodakis 2015).

    Args:
        scores, boxes: [N, H, W] and [N, H, W, 4], for each look at the same pictures.

    Returns:
        [N, count, 5]: boxes, best first, and how well all the looks support each.
    """
    voters = min(_VOTERS_FOR_EACH * count, _MOST_VOTERS) // len(scores)
    looks = [_best_cells(*look, voters) for look in zip(scores, boxes, strict=True)]
    score, box = (tf.concat(parts, 1) for parts in zip(*looks, strict=True))
    box = tf.clip_by_value(box, 0.0, 1.0)
    likeness = overlap(box[:, :, None], box[:, None])
    in_each_look = tf.split(likeness * score[:, None], len(scores), 2)
    support = tf.reduce_mean([tf.reduce_max(part, 2) for part in in_each_look], 0)

    def elect(support: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        alike = tf.gather(likeness, tf.argmax(support, 1), batch_dims=1)
        weights = (tf.where(alike > _SAME, alike, 0.0) * (tf.square(score) + 1e-12))[..., None]
        merged = tf.math.divide_no_nan(tf.reduce_sum(weights * box, 1), tf.reduce_sum(weights, 1))
        left = tf.where(overlap(merged[:, None], box) > _RIVAL, 0.0, support)
        return left, tf.concat([merged, tf.reduce_max(support, 1, keepdims=True)], 1)

    _, candidates = scan(elect, support, tf.range(count), outputs=tf.TensorSpec([box.shape[0], 5]))
    return tf.transpose(candidates, [1, 0, 2])


def _is_free(boxes: tf.Tensor, taken: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(overlap(boxes[:, :, None], taken[:, None]), 2) < _SAME


def refine(
    windows: tf.Tensor, candidates: tf.Tensor, taken: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The candidate that each window [N, 4] stands for, and its support.

    The boxes [N, T, 4] that are `taken` are passed over. Near none, a window stays, with support 0.
    """
    boxes, support = candidates[..., :4], candidates[..., 4]
    nearness = overlap(windows[:, None], boxes)
    merit = tf.where(_is_free(boxes, taken) & (nearness > _NEAR), support * tf.sqrt(nearness), 0.0)
    best = tf.gather(candidates, tf.argmax(merit, 1), batch_dims=1)
    has_one = tf.reduce_max(merit, 1) > 0
    return tf.where(has_one[:, None], best[:, :4], windows), tf.where(has_one, best[:, 4], 0.0)


def is_blank(candidates: tf.Tensor) -> tf.Tensor:
    """[N]: whether not even the best candidate has a trace of support."""
    return candidates[:, 0, 4] < _FAINTEST


def answer(
    found: tf.Tensor, support: tf.Tensor, candidates: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The refined boxes [N, T, 4] followed by the candidates, and which T or fewer to give.

    Those are the well supported ones, each once. If there is none, it is the first that was found.
    """
    others = tf.where(_is_free(candidates[..., :4], found), candidates[..., 4], 0.0)
    kept = tf.concat([support, others], 1) >= _LEAST_SUPPORT
    kept |= (tf.range(kept.shape[1]) == 0) & ~tf.reduce_any(kept, 1, keepdims=True)
    kept &= tf.cumsum(tf.cast(kept, tf.int32), 1) <= found.shape[1]
    return tf.concat([found, candidates[..., :4]], 1), kept
