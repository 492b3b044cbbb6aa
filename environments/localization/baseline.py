"""The baseline without a search: the box of the cell that scores highest as a centre."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ...data.errors import UsageError
from . import regressor
from .dataset.searches import Searches
from .features.perception import Perception

_BATCH = 64


def fit_regression(
    perception: Perception, training: Callable[[], Searches], seed: int, say: Callable[[str], None]
) -> Callable[[Searches, np.ndarray], np.ndarray]:
    """The baseline, trained once for a run. It maps searches and indices [N] to boxes [N, 4]."""
    network = perception.network("regression", regressor.OUTPUTS)
    if not perception.has_saved("regression"):
        say("Training the baseline, direct box regression.")
        training().teach(network, seed, say)
        try:
            perception.save(regression=network)
        except UsageError as error:
            say(f"{error} The baseline is not kept.")

    def answer(searches: Searches, indices: np.ndarray) -> np.ndarray:
        boxes = []
        for batch in np.split(indices, range(_BATCH, len(indices), _BATCH)):
            features = tf.cast(searches.features(searches.view_of[batch]), tf.float32)
            logits = network(features, tf.constant(searches.queries(batch)[:, None]))[:, 0]
            peaks = logits[..., 1].numpy().reshape(len(batch), -1).argmax(1)
            cells = regressor.cell_boxes(logits).numpy().reshape(len(batch), -1, 4)
            boxes.append(cells[np.arange(len(batch)), peaks])
        return np.concatenate(boxes).clip(0, 1)

    return answer
