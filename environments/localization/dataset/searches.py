"""The searches of one split, ready to be laid out as tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ....data.loops import compiled
from ....data.transition import Nest
from .. import guidance, regressor
from ..box_search import Board
from ..features.perception import Perception
from .views import WHOLE, Search, View

MAX_TARGETS = 64
_BATCH = 64
_QUERIES_PER_PICTURE = 5
_GUIDE_EPOCHS = 15


class Searches:
    """Every search on some views. The features stay on disk until a `board` is asked for.

    Attributes:
        items: The searches.
        view_of: The index of each one's view.
        targets: As in `Board`. Only a picture's largest `MAX_TARGETS` boxes are here.
    """

    def __init__(
        self,
        views: Sequence[View],
        perception: Perception,
        *,
        is_training: bool = False,
    ) -> None:
        self.views = views
        self._perception, self._is_training = perception, is_training
        self._traced_look: Any = None
        settings = perception.settings
        per_view = [view.searches(settings.has_query) for view in views]
        self.items: list[Search] = [search for searches in per_view for search in searches]
        self._counts = np.array([len(searches) for searches in per_view])
        self.view_of = np.repeat(np.arange(len(views)), self._counts)
        most = min(max(len(search.targets) for search in self.items), MAX_TARGETS)
        self.targets = np.zeros((len(self.items), most, 4), np.float32)
        for row, (_, boxes, _) in zip(self.targets, self.items, strict=True):
            order = np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1), kind="stable")
            row[: len(boxes)] = boxes[order[:most]]
        sentences = [search.sentence for search in self.items]
        if is_training and not perception.is_saved:
            if settings.has_query:
                perception.fit_sentences(sentences)
            if settings.view == "features":
                perception.fit_images(views)
            if settings.is_guided and settings.box_regressor and any(v.is_mirrored for v in views):
                perception.fit_mirror(sentences)
        distinct, self._sentence_of = np.unique(np.array(sentences, object), return_inverse=True)
        self._queries = perception.queries(distinct.tolist())
        looks_twice = perception.looks_twice and not is_training
        self._looks = 1 + looks_twice
        if settings.view == "features":
            twins = [view._replace(is_mirrored=True) for view in views if looks_twice]
            self._cache, rows = perception.cache([*views, *twins])
            self._rows = rows.reshape(self._looks, -1)

    def __len__(self) -> int:
        return len(self.items)

    def view(self, index: int) -> View:
        """The picture that a search is on."""
        return self.views[int(self.view_of[index])]

    def features(self, views: np.ndarray, look: int = 0) -> np.ndarray:
        """The cached features, or else the pixels, of the views with these indices.

        The second `look` is at their mirror images.
        """
        settings = self._perception.settings
        distinct, order = np.unique(views, return_inverse=True)
        if settings.view == "features":
            return self._cache.read(self._rows[look, distinct])[order]
        return np.stack([self.views[index].pixels(settings.image_size) for index in distinct])[
            order
        ]

    def queries(self, indices: np.ndarray) -> np.ndarray:
        """The queries of the searches with these indices."""
        return self._queries[self._sentence_of[indices]]

    def board(
        self,
        indices: np.ndarray,
        *,
        asked: np.ndarray | None = None,
        noise: np.random.Generator | None = None,
    ) -> Board:
        """These searches as arrays.

        Args:
            indices: Of the searches.
            asked: Other searches, whose queries to take instead.
            noise: Draws the channels that `guide_noise` blanks.
        """
        settings = self._perception.settings
        queries = self.queries(indices if asked is None else asked)
        maps, candidates = np.zeros(0), []
        for start in range(0, len(indices), _BATCH):
            batch = slice(start, start + _BATCH)
            views = self.view_of[indices[batch]]
            features = [self.features(views, look) for look in range(self._looks)]
            if noise and settings.is_guided and settings.guide_noise:
                kept = guidance.drop_channels(noise, features[0].shape, settings.guide_noise)
                features = [(features[0] * kept).astype(np.float16)]
            part, boxes = self._look(features, queries[batch])
            if not start:
                maps = np.empty((len(indices), *part.shape[1:]), part.dtype.as_numpy_dtype)
            maps[batch] = part
            candidates += tf.nest.flatten(boxes)
        found = np.concatenate(candidates) if candidates else ()
        return Board(maps, queries, self.targets[indices], found)

    def _look(self, features: list[np.ndarray], queries: np.ndarray) -> tuple[tf.Tensor, Nest]:
        def look(queries: tf.Tensor, *features: tf.Tensor) -> tuple[tf.Tensor, Nest]:
            return self._perception.look(features, queries, is_training=self._is_training)

        inputs = [tf.constant(part) for part in (queries, *features)]
        if self._traced_look is None:
            specs = (tf.TensorSpec([None, *part.shape[1:]], part.dtype) for part in inputs)
            self._traced_look = compiled(look, xla=False).get_concrete_function(*specs)
        return self._traced_look(*inputs)

    def teach(
        self,
        guide: keras.Layer,
        seed: int,
        say: Callable[[str], None],
        *,
        share: float = 1.0,
        only: np.ndarray | None = None,
    ) -> None:
        """Trains a guide on these searches.

        Args:
            share: Of the updates.
            only: The indices of the views to learn from, if not all.
        """
        rng = np.random.default_rng(seed)
        firsts = np.cumsum(self._counts) - self._counts
        turns = np.arange(min(_QUERIES_PER_PICTURE, round(self._counts.mean())))
        enough = max(_GUIDE_EPOCHS * len(self.views) // guidance.PICTURES_PER_UPDATE, 300)
        updates = math.ceil(share * min(self._perception.settings.guide_updates or enough, enough))
        pool = len(self.views) if only is None else only

        def lesson() -> guidance.Lesson:
            views = rng.choice(pool, guidance.PICTURES_PER_UPDATE)
            counts = self._counts[views, None]
            chosen = firsts[views, None] + (rng.integers(counts) + turns) % counts
            return self.features(views), self.queries(chosen), self.targets[chosen]

        has_boxes = guide.outputs == regressor.OUTPUTS
        loss = regressor.regression_loss if has_boxes else guidance.guide_loss
        say(f"Learning from the labelled boxes for {updates:,} updates.")
        zooms = any(view.region != WHOLE for view in self.views)
        last = guidance.teach(guide, loss, lesson, updates, rng, zooms=zooms)
        say(f"The loss ended at {last:.3f}.")
