"""The two localization tasks, as the training loop and the commands see them."""

import fnmatch
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ...data.errors import UsageError
from ...data.files.paths import user_path
from ...data.files.text import plain
from ...data.images.photos import Photo
from ...data.loops import compiled
from ..environment import Environment
from ..graph import GraphEnvironment
from ..task import Policy, Task, TaskContext
from . import scores
from .baseline import fit_regression
from .box_search import BoxSearch, action_names
from .dataset.pages import Pages
from .dataset.queries import mirrored
from .dataset.searches import Searches
from .dataset.splits import PhotoSource
from .dataset.views import View, augment, unseen
from .drawing import Canvas
from .encoders import Networks
from .features.perception import GUIDE, SECOND_GUIDE, Perception
from .finder import Finder
from .play import Trace, play_board, split_trace
from .settings import SearchSettings, TextSettings

_BATCH = {"features": 512, "pixels": 16}
_FEWEST_PICTURES = 500


class Localization(Task):
    """Finds boxes by expression or finds words, as the type of its settings says."""

    frames_per_second = 8

    def __init__(self, context: TaskContext) -> None:
        if context.env_kwargs:
            flags = ", ".join(f"--{name}" for name in context.env_kwargs)
            raise UsageError(
                f"{context.name} takes no env_kwargs. Give its settings as flags: {flags}."
            )
        self._context = context
        self._settings: SearchSettings = context.settings
        # The regressor evens out what tells a better search from a worse one.
        refines = self._settings.is_guided and self._settings.box_regressor
        self.score = "search_iou_mean" if refines else "iou_mean"
        networks = Networks(*(context.callables.get(name) for name in Networks._fields))  # type: ignore
        self.perception = Perception(context, networks)
        self._source = PhotoSource(context.settings, context.seed, context.say)
        self._splits: dict[str | None, Searches] = {}
        self._play = compiled(
            lambda policy, board: play_board(policy, self._settings, board), xla=False
        )

    def _mirrors(self, photos: list[Photo]) -> bool:
        """Whether to mirror views. Sentence vectors from a file may not allow it."""
        table = self.perception.encoders.supplied.get("sentences")
        if not (self._settings.mirror and table):
            return self._settings.mirror
        sentences = {text for photo in photos for box in photo.boxes for text in box.sentences}
        if missing := sorted(text for text in map(mirrored, sentences) if text not in table):
            self._context.say(f"No view is mirrored: features_file lacks {missing[0]!r}.")
        return not missing

    @functools.cached_property
    def training(self) -> Searches:
        """The searches on the training photos. The first call of a run fits its perception."""
        settings, perception = self._settings, self.perception
        photos = self._source.photos("train")
        is_augmented = settings.data and "images" not in perception.encoders.supplied
        most = settings.augment_to if is_augmented else 0
        mirrors = most >= 2 * len(photos) and self._mirrors(photos)
        recolours = isinstance(settings, TextSettings) and settings.recolour
        views = augment(photos, most, mirrors, recolours)
        searches = Searches(views, perception, is_training=True)
        if not perception.is_saved:
            self._fit_guides(searches)
        return searches

    def _fit_guides(self, searches: Searches) -> None:
        context, perception = self._context, self.perception
        lessons: dict[str, np.ndarray | None] = {GUIDE: None} if self._settings.is_guided else {}
        is_unseen = unseen(searches.views, self._settings.unseen_share)
        if lessons and is_unseen.any():
            lessons[SECOND_GUIDE] = np.flatnonzero(~is_unseen)
        guides = {name: perception.guide(name) for name in lessons}
        for index, (name, only) in enumerate(lessons.items()):
            seed, share = context.seed + index, 1 / len(lessons)
            searches.teach(guides[name], seed, context.say, share=share, only=only)
        perception.save(**guides)

    def _practice(self) -> Searches:
        """The agent's: those that the second guide has not seen, and others if they are few."""
        searches = self.training
        if not self.perception.has_saved(SECOND_GUIDE):
            return searches
        is_unseen = unseen(searches.views, self._settings.unseen_share)
        chosen = np.argsort(~is_unseen, kind="stable")[: max(is_unseen.sum(), _FEWEST_PICTURES)]
        views = [searches.views[index] for index in chosen]
        return Searches(views, self.perception, is_training=True)

    @functools.cached_property
    def pages(self) -> Pages:
        """The agent's training searches that are in memory."""
        searches = self._practice()
        pages = Pages(searches, self._settings.memory_mb, self._context.seed)
        is_paged = pages.slots < len(searches)
        share = f", {pages.slots:,} in memory at a time" if is_paged else ""
        self._context.say(f"Training on {len(searches):,} searches{share}.")
        return pages

    def dynamics(self) -> BoxSearch:
        """The rules, over the training searches."""
        return BoxSearch(self._settings, self.pages.board, page=self.pages.number, is_training=True)

    def make_environment(self, num_envs: int, max_episode_steps: int | None) -> Environment:
        if self._settings.eval_data:
            self._source.photos(None)  # A mistake in it should show before training, not after.
        self.page_steps = self.pages.steps
        return GraphEnvironment(self._context.name, self.dynamics(), num_envs, max_episode_steps)

    def page(self, step: int) -> None:
        self.pages.turn(step)

    def _choose(self, split: str | None, episodes: int | None) -> tuple[Searches, np.ndarray]:
        """A split's searches, and the indices of those to play."""
        if split not in self._splits:
            if not self.perception.is_saved:
                _ = self.training
            views = [View(photo) for photo in self._source.photos(split)]
            self._splits[split] = Searches(views, self.perception)
        searches = self._splits[split]
        patterns = [plain(query) for query in getattr(self._settings, "queries", ())] or ["*"]
        indices = [
            index
            for index, search in enumerate(searches.items)
            if any(fnmatch.fnmatchcase(plain(search.sentence), pattern) for pattern in patterns)
        ]
        if not indices:
            example = searches.items[0].sentence
            raise UsageError(f"No sentence matches queries={patterns}. One of them is {example!r}.")
        return searches, np.array(indices[:episodes])

    def _traces(
        self,
        policy: Policy,
        searches: Searches,
        indices: np.ndarray,
        asked: np.ndarray | None = None,
    ) -> list[Trace]:
        traces, size = [], _BATCH[self._settings.view]
        for start in range(0, len(indices), size):
            batch = slice(start, start + size)
            board = searches.board(indices[batch], asked=None if asked is None else asked[batch])
            inputs = policy, tf.nest.map_structure(tf.constant, board)
            # Each batch size has its own trace, which a plain call would warn about.
            traces += split_trace(self._play.get_concrete_function(*inputs)(*inputs))
        return traces

    @functools.cached_property
    def _regression(self) -> Callable[[Searches, np.ndarray], np.ndarray]:
        return fit_regression(
            self.perception, lambda: self.training, self._context.seed, self._context.say
        )

    def evaluate(
        self, policy: Policy, *, split: str | None, episodes: int | None
    ) -> dict[str, Any]:
        settings = self._settings
        searches, indices = self._choose(split, episodes)
        items = [searches.items[index] for index in indices]
        trigger = action_names(settings).index("trigger")
        traces = self._traces(policy, searches, indices)
        result = scores.search_scores(traces, items, trigger)
        if not settings.has_query:
            result |= scores.word_scores([trace.boxes[trace.kept] for trace in traces], items)
            own = [trace.windows[trace.actions == trigger] for trace in traces]
            result |= {
                f"search_{key}": value for key, value in scores.word_scores(own, items).items()
            }
        others = {"still": scores.still_scores(items)}
        if settings.baselines and settings.view == "features":
            others["regression"] = scores.box_scores(self._regression(searches, indices), items)
        if settings.baselines and settings.has_query:
            asked = np.random.default_rng(0).permutation(indices)
            traces = self._traces(policy, searches, indices, asked)
            others["shuffled"] = scores.search_scores(traces, items, trigger)
        for name, baseline in others.items():
            result |= {f"{name}_{key}": baseline[key] for key in ("accuracy", "iou_mean")}
        return result

    def frames(self, policy: Policy, *, split: str | None, episodes: int) -> Iterator[np.ndarray]:
        searches, indices = self._choose(split, None)
        # Neighbouring searches share a photo, so these are spread over the split.
        indices = indices[:: max(len(indices) // episodes, 1)][:episodes]
        for index, trace in zip(indices, self._traces(policy, searches, indices), strict=True):
            photo = searches.view(index).photo
            canvas = Canvas(photo.load(), searches.items[index])
            yield from canvas.replay(trace, action_names(self._settings))

    def predict(
        self,
        policy: Policy,
        path: Path,
        *,
        query: str | None = None,
        output: str | Path | None = None,
    ) -> Iterator[dict[str, Any]]:
        """`output` is a folder for copies of the photos with their boxes drawn."""
        finder = Finder(self.perception, policy)
        folder = user_path(output) if output else None
        return finder.predict(path, query, folder, self._context.say)

    def signatures(self, policy: Policy) -> dict[str, Any]:
        return {"predict": Finder(self.perception, policy).signature()}

    def close(self) -> None:
        self.perception.caches.close()
