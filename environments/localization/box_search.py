"""The environment of both tasks: a window that moves over a picture until it triggers."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ...data import randomness, tensors
from ...data.transition import Nest
from ..graph import Dynamics
from . import geometry, regressor
from .dataset.views import WHOLE
from .rules import HIT, MOVES, REWARDS, Event
from .settings import SearchSettings, TextSettings

MIN_SIDE = 0.01
_CLOCK_STEPS = 50


class Board(NamedTuple):
    """Searches in numbered slots, as arrays, tensors or variables.

    Attributes:
        maps, candidates: What `Perception.look` gives. Without candidates, no box is refined.
        queries: [S, Q].
        targets: [S, T, 4], padded with empty boxes.
    """

    maps: Nest
    queries: Nest
    targets: Nest
    candidates: Nest = ()

    @property
    def refines(self) -> bool:
        """Whether there are candidates."""
        return not isinstance(self.candidates, tuple)


def action_names(settings: SearchSettings) -> list[str]:
    """The moves, then "trigger", then "stop" where an episode can find several boxes."""
    names = [*MOVES[settings.action_set], "trigger"]
    return [*names, "stop"] if settings.trigger_limit > 1 else names


def _jitter(seed: tf.Tensor, boxes: tf.Tensor, share: float) -> tf.Tensor:
    return boxes + share * randomness.normal(seed, boxes.shape) * geometry.sides(boxes)


def _is_large_enough(windows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_min(geometry.sides(windows), 1) >= MIN_SIDE


class BoxSearch(Dynamics):
    """Searches on a board.

    Args:
        settings: The task's.
        board: The searches.
        page: A number that changes when the board does, which cuts the running episodes.
        is_training: Whether the settings `episode` and `near_starts` apply.
    """

    def __init__(
        self,
        settings: SearchSettings,
        board: Board,
        *,
        page: int | tensors.Int32Variable = 0,
        is_training: bool = False,
    ) -> None:
        self._settings, self._board, self._page = settings, board, page
        self._limit = settings.trigger_limit
        self._is_one_word = (
            is_training
            and self._limit > 1
            and isinstance(settings, TextSettings)
            and settings.episode == "word"
        )
        self._near_starts = settings.near_starts if is_training else 0
        moves = list(MOVES[settings.action_set].values())
        self.trigger = len(moves)
        self._action_count = len(action_names(settings))
        self._moves = np.array([*moves, [0] * 4, [0] * 4], np.float32)
        self.action_space = spaces.Discrete(self._action_count)
        self.max_episode_steps = settings.search_steps
        grid = settings.grid
        mark_channels = 1 if self._limit > 1 else 0
        width = grid**2 * (board.maps.shape[-1] + mark_channels)
        parts = {
            "visual": spaces.Box(0, 255, (grid, grid, 3), np.uint8)
            if settings.view == "pixels"
            else spaces.Box(-np.inf, np.inf, (width,)),
            "history": spaces.Box(0, 1, (settings.history * self._action_count,)),
            "query": spaces.Box(-np.inf, np.inf, tuple(board.queries.shape[1:])),
            "window": spaces.Box(0, 1, (5,)),
            "clock": spaces.Box(0, 1, (1,)),
        }
        self._keys = ["visual", "history", *settings.extras]
        if settings.has_query:
            self._keys.append("query")
        self.observation_space = spaces.Dict({key: parts[key] for key in self._keys})

    def begin(self, slots: tf.Tensor) -> Nest:
        """The states in which the searches in these slots [N] start."""
        count = slots.shape[0]
        return {
            "slot": slots,
            "page": tf.fill([count], tensors.read(self._page)),
            "triggers": tf.zeros([count], tf.int32),
            "marks": tf.zeros([count, self._limit, 4]),
            **({"support": tf.zeros([count, self._limit])} if self._board.refines else {}),
            "found": tf.zeros([count, self._board.targets.shape[1]], tf.bool),
            **self._new_search(count),
        }

    def _new_search(self, count: int) -> dict[str, tf.Tensor]:
        return {
            "window": tf.tile([WHOLE], [count, 1]),
            "history": tf.fill([count, self._settings.history], -1),
            "age": tf.zeros([count]),
            "best": tf.zeros([count]),
        }

    def start(self, seed: tf.Tensor, count: int) -> Nest:
        state = self.begin(randomness.integers(seed, [count], self._board.targets.shape[0]))
        targets = tf.gather(self._board.targets, state["slot"])
        if self._is_one_word:
            state |= self._mark_some(randomness.fold(seed, 0), targets)
        if self._near_starts:
            state["window"] = self._start_near(randomness.fold(seed, 1), targets, state["found"])
        return state

    def _mark_some(self, seed: tf.Tensor, targets: tf.Tensor) -> dict[str, tf.Tensor]:
        # Over half of the episodes start fresh, a sixth with nothing left, and the rest between.
        share = 3.5 * randomness.uniform(seed, [targets.shape[0], 1]) - 1.9
        found = randomness.uniform(randomness.fold(seed, 0), targets.shape[:2]) < share
        found &= tf.range(found.shape[1]) < self._limit
        marks = targets * tf.cast(found, tf.float32)[..., None]
        marks = tf.pad(marks, [(0, 0), (0, self._limit), (0, 0)])[:, : self._limit]
        return {"found": found, "marks": _jitter(randomness.fold(seed, 1), marks, 0.08)}

    def _start_near(self, seed: tf.Tensor, targets: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
        is_left = (geometry.area(targets) > 0) & ~found
        lots = tf.where(is_left, randomness.uniform(seed, is_left.shape), -1.0)
        target = tf.gather(targets, tf.argmax(lots, 1), batch_dims=1)
        window = tf.clip_by_value(_jitter(randomness.fold(seed, 0), target, 0.2), 0.0, 1.0)
        is_near = (
            randomness.uniform(randomness.fold(seed, 1), [window.shape[0]]) < self._near_starts
        )
        is_near &= tf.reduce_any(is_left, 1) & _is_large_enough(window)
        return tf.where(is_near[:, None], window, WHOLE)

    def _visual(self, state: Nest) -> tf.Tensor:
        settings = self._settings
        lines = geometry.grid_lines(state["window"], settings.grid, settings.margin)
        read = geometry.crop if settings.view == "pixels" else geometry.pool
        cells = read(self._board.maps, state["slot"], *lines)
        if self._limit > 1:
            marked = geometry.coverage(state["marks"], *lines)[..., None]
            is_pixels = settings.view == "pixels"
            cells = cells * (1 - marked) if is_pixels else tf.concat([cells, marked], -1)
        if settings.view == "pixels":
            return tf.saturate_cast(tf.round(cells), tf.uint8)
        return tf.reshape(cells, [cells.shape[0], -1])

    def observe(self, state: Nest) -> Nest:
        window = state["window"]
        history = tf.one_hot(state["history"], self._action_count)
        parts = {
            "visual": self._visual(state),
            "history": tf.reshape(history, [history.shape[0], -1]),
            "query": tf.gather(self._board.queries, state["slot"]),
            "window": tf.concat([window, geometry.area(window)[:, None]], 1),
            "clock": tf.minimum(state["age"] / _CLOCK_STEPS, 1.0)[:, None],
        }
        return {key: parts[key] for key in self._keys}

    def _move(self, window: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        moved = window + tf.gather(self._moves, action) * geometry.sides(window)
        moved = tf.clip_by_value(moved, 0.0, 1.0)
        return tensors.where(_is_large_enough(moved), moved, window)

    def box(self, state: Nest) -> tuple[tf.Tensor, tf.Tensor]:
        """The box [N, 4] that a trigger would give, and the regressor's support for it."""
        if not self._board.refines:
            return state["window"], tf.zeros_like(state["age"])
        candidates = tf.gather(self._board.candidates, state["slot"])
        return regressor.refine(state["window"], candidates, state["marks"])

    def advance(
        self, state: Nest, action: Nest, seed: tf.Tensor | None = None
    ) -> tuple[Nest, tf.Tensor, tf.Tensor]:
        action = tf.cast(action, tf.int32)
        is_trigger, is_stop = action == self.trigger, action > self.trigger
        window = self._move(state["window"], action)
        targets = tf.gather(self._board.targets, state["slot"])
        is_left = (geometry.area(targets) > 0) & ~state["found"]
        old, new = (
            tf.where(is_left, geometry.overlap(box[:, None], targets), 0.0)
            for box in (state["window"], window)
        )
        before, after = tf.reduce_max(old, 1), tf.reduce_max(new, 1)
        best, age = tf.maximum(state["best"], before), state["age"] + 1
        event = Event(before, after, best, is_trigger, is_stop, ~tf.reduce_any(is_left, 1), age)
        triggers = state["triggers"] + tf.cast(is_trigger, tf.int32)
        is_over = is_stop | (is_trigger if self._is_one_word else triggers >= self._limit)
        is_new_mark = is_trigger[:, None] & (tf.range(self._limit) == state["triggers"][:, None])
        is_hit = is_trigger[:, None] & (new >= HIT) & (new == after[:, None])
        history = tf.concat([action[:, None], state["history"][:, :-1]], 1)
        search = {"window": window, "history": history, "age": age, "best": best}
        search = tensors.where(is_trigger & ~is_over, self._new_search(window.shape[0]), search)
        following, (box, support) = state | search, self.box(state)
        if self._board.refines:
            following |= {"support": tf.where(is_new_mark, support[:, None], state["support"])}
        following |= {
            "triggers": triggers,
            "marks": tf.where(is_new_mark[..., None], box[:, None], state["marks"]),
            "found": state["found"] | is_hit,
        }
        return following, REWARDS[self._settings.reward_scheme](event), is_over

    def is_cut(self, state: Nest) -> tf.Tensor:
        return state["page"] != tensors.read(self._page)
