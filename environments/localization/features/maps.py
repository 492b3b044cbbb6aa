"""From the guide's outputs to the map that an agent searches, and the regressor's candidates."""

from collections.abc import Sequence

import tensorflow as tf

from ....data.transition import Nest
from .. import guidance, regressor
from ..geometry import summed_areas

_SHARPNESS, _PEAK_HEIGHT = 8, 4


def guided_maps(looks: Sequence[tf.Tensor], candidates: int) -> tuple[tf.Tensor, Nest]:
    """The `maps` and the `candidates` of a `Board`.

    Args:
        looks: Logits [N, H, W, outputs] for some pictures, from each guide and each mirror image.
        candidates: How many to give, if the guide predicts boxes.
    """
    marks = [tf.sigmoid(logits[..., : guidance.OUTPUTS]) for logits in looks]
    mean = tf.reduce_mean(marks, 0)
    if looks[0].shape[-1] == guidance.OUTPUTS:
        return summed_areas(mean), ()
    # Means over a coarse grid would hide which of several centres is the highest.
    centres = mean[..., 1:]
    peak = (centres / (tf.reduce_max(centres, (1, 2), keepdims=True) + 1e-12)) ** _SHARPNESS
    tables = summed_areas(tf.concat([mean, _PEAK_HEIGHT * peak], -1))
    if not candidates:
        return tables, ()
    scores, boxes = [mark[..., 1] for mark in marks], list(map(regressor.cell_boxes, looks))
    return tables, regressor.vote(scores, boxes, candidates)
