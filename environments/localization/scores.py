"""The scores of a split's searches."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..episodes import summarize_episodes
from .dataset.views import WHOLE, Search
from .geometry import area, overlap
from .play import Trace
from .rules import HIT


def ious(boxes: ArrayLike, targets: np.ndarray) -> np.ndarray:
    """[boxes, targets]."""
    return overlap(np.asarray(boxes, np.float32).reshape(-1, 1, 4), targets).numpy()


def box_scores(boxes: Iterable[ArrayLike], searches: Sequence[Search]) -> dict[str, float]:
    """The scores of a method that answers each search with one box."""
    best = np.array(
        [ious(box, search.targets).max() for box, search in zip(boxes, searches, strict=True)]
    )
    return {"accuracy": float(np.mean(best >= HIT)), "iou_mean": float(best.mean())}


def still_scores(searches: Sequence[Search]) -> dict[str, float]:
    """The scores of triggering without a move."""
    return box_scores([WHOLE] * len(searches), searches)


def share_interval(hits: int, count: int) -> list[float]:
    """Wilson's 95% interval for a share, which stays inside 0 to 1."""
    z = 1.959964
    reach = z * math.sqrt(hits * (count - hits) / count + z * z / 4)
    ends = [(hits + z * z / 2 + side * reach) / (count + z * z) for side in (-1, 1)]
    return np.clip(ends, 0, 1).tolist()


def search_scores(traces: Sequence[Trace], searches: Sequence[Search], trigger: int) -> dict:
    """The scores of each first box. A search without one is a miss, with an IoU of 0."""
    first, own, best = np.zeros((3, len(traces)))
    for index, (trace, search) in enumerate(zip(traces, searches, strict=True)):
        end = np.argmax(trace.actions == trigger) + 1 if trace.count else None
        windows = trace.windows[:end] if trace.count else [*trace.windows, trace.last]
        path = ious(windows, search.targets).max(1)
        own[index], best[index] = path[-1] if trace.count else 0, path.max()
        first[index] = ious(trace.boxes[trace.kept][:1], search.targets).max(initial=0)
    return summarize_episodes([t.reward for t in traces], [t.length for t in traces]) | {
        "accuracy": float(np.mean(first >= HIT)),
        "accuracy_ci95": share_interval(int(np.sum(first >= HIT)), len(first)),
        "reached": float(np.mean(best >= HIT)),
        "triggered": float(np.mean([trace.count > 0 for trace in traces])),
        "iou_mean": float(first.mean()),
        "iou_median": float(np.median(first)),
        "search_accuracy": float(np.mean(own >= HIT)),
        "search_iou_mean": float(own.mean()),
        "best_iou_mean": float(best.mean()),
    }


def word_scores(answers: Sequence[np.ndarray], searches: Sequence[Search]) -> dict[str, float]:
    """Precision and recall over all boxes, each target matched once, in the order found.

    As in ICDAR's protocol, a box that lies mostly in an ignored region counts for nothing.
    """
    hits = wrong = 0
    for boxes, search in zip(answers, searches, strict=True):
        is_open = np.ones(len(search.targets))
        for box, row in zip(boxes, ious(boxes, search.targets), strict=True):
            if (row * is_open).max() >= HIT:
                is_open[(row * is_open).argmax()] = 0
                hits += 1
            else:
                inside = np.clip(search.ignored, np.tile(box[:2], 2), np.tile(box[2:], 2))
                if not np.any(area(inside) > area(box) / 2):
                    wrong += 1
    return {
        "precision": hits / max(hits + wrong, 1),
        "recall": hits / sum(len(search.targets) for search in searches),
    }
