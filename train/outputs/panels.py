"""The pictures of a video: the environment's frame, what the agent did, and why."""

import collections
import itertools
import os
import sys
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from PIL import Image, ImageDraw, ImageFont

from ...data.loops import compiled
from ...environments.environment import Environment
from ...environments.failures import failure
from ..playing.player import Player
from .captions import caption
from .return_chart import ReturnChart

_HEIGHT, _WIDTH, _MARGIN, _CHART_TOP = 400, 400, 16, 170
_HISTORY, _MAX_LINES = 100, 18
_COLOURS = (
    "#1f77b4",
    "#ff7f0e",
    "#2ca02c",
    "#d62728",
    "#9467bd",
    "#8c564b",
    "#e377c2",
    "#7f7f7f",
    "#bcbd22",
    "#17becf",
)
_RETURNS = ("returns", "return_probabilities")
_TITLES = {
    "probabilities": "stacked action probabilities",
    "q_values": "Q values",
    "action": "actions",
}


class Panel:
    """Text about the present step, above a chart of the last hundred."""

    def __init__(self, first_action: int = 0) -> None:
        self._large, self._small = (ImageFont.load_default(size) for size in (17, 12))
        self._first_action = first_action
        self.history: collections.deque = collections.deque(maxlen=_HISTORY)

    def draw(self, lines: list[str], kind: str, values: np.ndarray) -> Image.Image:
        """Adds `values` to the chart."""
        self.history.append(np.ravel(values)[:_MAX_LINES].astype(float))
        image = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
        draw = ImageDraw.Draw(image)
        for row, line in enumerate(lines):
            draw.text((_MARGIN, _MARGIN + 24 * row), line, "black", self._large)
        table = np.array(self.history)
        stacked = kind == "probabilities"
        if stacked:
            # Probabilities jump about, and as lines they would hide one another.
            table = np.repeat(table.cumsum(1), 2, axis=0)
        low = 0 if stacked else table.min()
        high = max(table.max(), 1 if stacked else low + 1e-6)
        left, right, top, bottom = 56, _WIDTH - _MARGIN, _CHART_TOP, _HEIGHT - 34
        draw.text(
            (left, top - 22),
            f"{_TITLES.get(kind, kind)}, last {_HISTORY} steps",
            "black",
            self._small,
        )
        draw.rectangle((left, top, right, bottom), outline="#bbbbbb")
        for value, y in ((high, top), (low, bottom)):
            draw.text((left - 5, y), f"{value:.3g}", "black", self._small, "rm")
        steps = np.arange(1, len(table) + 1) // 2 if stacked else np.arange(len(table))
        x = (left + (right - left) * steps / _HISTORY).tolist()
        heights = (bottom - (bottom - top) * (table - low) / (high - low)).T.tolist()
        for index, y in reversed(list(enumerate(heights))):
            colour, points = _COLOURS[index % len(_COLOURS)], list(zip(x, y, strict=True))
            if stacked:
                draw.polygon([(x[0], bottom), *points, (x[-1], bottom)], colour)
            else:
                draw.line([points[0], *points], colour, 2)
            draw.text(
                (left + 18 * index, bottom + 10),
                str(index + self._first_action),
                colour,
                self._small,
            )
        return image


def _short(flat: np.ndarray) -> str:
    return " ".join(f"{value:.3g}" for value in flat[:5]) + (" ..." if len(flat) > 5 else "")


def _render(environment: Environment) -> Image.Image | None:
    try:
        frame = environment.picture()
        if frame is None:
            return None
        frame = np.asarray(frame)
        if frame.dtype.kind in "fb" and frame.max() <= 1:
            frame = frame * 255
        frame = frame[..., 0] if frame.shape[2:] == (1,) else frame
        return Image.fromarray(frame.astype(np.uint8)).convert("RGB")
    except Exception as error:
        raise failure(f"{environment.name} failed to render", error) from error


def _scenes(environment: Environment, warn: Callable[[str], None]) -> Iterator[Image.Image | None]:
    """The environment's present picture each time, as large as the first: a video has one size."""
    image = _render(environment)
    if image is None:
        warn(f"{environment.name} does not render to rgb_array, so the video shows only the panel.")
        yield from itertools.repeat(None)
        return
    size = (max(1, round(image.width * _HEIGHT / image.height)), _HEIGHT)
    resampling = Image.Resampling.NEAREST if image.height < _HEIGHT else Image.Resampling.BILINEAR
    while True:
        yield image.resize(size, resampling)
        image = _render(environment) or image


def _draw_without_a_screen() -> None:
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("MUJOCO_GL", "egl")
    if "SDL_VIDEODRIVER" not in os.environ:
        import pygame

        # Only while the display starts: highway-env draws nothing if it finds this value.
        os.environ["SDL_VIDEODRIVER"] = "dummy"
        pygame.display.init()
        del os.environ["SDL_VIDEODRIVER"]


def film(
    player: Player, episodes: int, seed: int, warn: Callable[[str], None]
) -> Iterator[np.ndarray]:
    """The pictures of the player's first environment."""
    environment, space = player.environment, player.environment.action_space
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        _draw_without_a_screen()

    def frames() -> Iterator[np.ndarray]:
        first_action = int(space.start) if isinstance(space, spaces.Discrete) else 0
        panel, chart = Panel(first_action), ReturnChart(_COLOURS, first_action)
        describe = compiled(player.agent.describe, xla=False)
        episode, step, total, scenes = 1, 0, 0.0, []
        pictures = _scenes(environment, warn)
        with environment:
            for move in player.moves(episodes, seed, lambda: scenes.append(next(pictures))):
                scene = scenes.pop()
                if not move.counted[0]:
                    continue
                reward, step = float(move.step.reward[0]), step + 1
                total += reward
                leaves = tf.nest.flatten(move.action)
                actions = np.concatenate([np.ravel(leaf[0]) for leaf in leaves])
                described = describe(move.observation, move.state)
                returns = [
                    np.asarray(described.pop(key)[0]) for key in _RETURNS if key in described
                ]
                kind, values = next(iter(described.items()), ("action", [actions]))
                lines = [
                    f"episode {episode}, step {step}",
                    f"action {_short(actions)}",
                    f"reward {reward:.4g}",
                    f"return {total:.5g}",
                ]
                parts = [scene, panel.draw(lines, kind, np.asarray(values[0]))]
                parts += [chart.draw(*returns)] if len(returns) == len(_RETURNS) else []
                frame = np.hstack([np.asarray(part) for part in parts if part])
                seen = environment.as_given(move.step.after(move.observation, move.action))
                texts = [
                    leaf[0] for leaf in tf.nest.flatten(seen.observation) if leaf.dtype.kind == "U"
                ]
                yield np.vstack([frame, *(caption(text, frame.shape[1]) for text in texts)])
                if move.step.terminated[0] or move.step.truncated[0]:
                    episode, step, total = episode + 1, 0, 0.0
                    panel.history.clear()
        player.report_cuts(episodes, warn)

    return frames()
