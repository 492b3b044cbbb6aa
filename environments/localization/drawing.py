"""Pictures of searches and of their results."""

import functools
import textwrap
from collections.abc import Iterator, Sequence
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .dataset.views import Search
from .play import Trace
from .scores import ious

_SIDE, _CAPTION = 448, 64
_TARGET, _WINDOW, _FOUND = "#2ecc71", "#ffd400", "#ff3b8d"
_HELD_FRAMES = 10


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has more alphabets than Pillow's own."""
    return ImageFont.truetype(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), 14)


def draw_boxes(image: Image.Image, boxes: ArrayLike, colour: str = _FOUND) -> Image.Image:
    """A copy of the image with the outlines of boxes [K, 4], given as shares of it."""
    image = image.copy()
    line = max(2, max(image.size) // 200)
    for box in np.reshape(boxes, (-1, 4)):
        corners = (box * (np.array(image.size * 2) - 1)).tolist()
        ImageDraw.Draw(image).rectangle(corners, outline=colour, width=line)
    return image


class Canvas:
    """Frames of one search: targets in green, the window in yellow and found boxes in pink."""

    def __init__(self, image: Image.Image, search: Search) -> None:
        self._search = search
        self._image = draw_boxes(ImageOps.contain(image, (_SIDE, _SIDE)), search.targets, _TARGET)

    def frame(self, window: np.ndarray, found: ArrayLike, status: str) -> np.ndarray:
        """uint8 [height, width, 3], of one size for all photos."""
        image = draw_boxes(draw_boxes(self._image, window, _WINDOW), found)
        frame = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "#181818")
        frame.paste(image, ((_SIDE - image.width) // 2, (_SIDE - image.height) // 2))
        title = textwrap.wrap(self._search.sentence or "Find the words", 56, max_lines=2)
        iou = ious(window, self._search.targets).max()
        draw = ImageDraw.Draw(frame)
        draw.text((8, _SIDE + 4), "\n".join(title), "white", _font())
        draw.text((8, _SIDE + 43), f"IoU {iou:.2f}   {status}", _WINDOW, _font())
        return np.asarray(frame)

    def replay(self, trace: Trace, names: Sequence[str]) -> Iterator[np.ndarray]:
        """A frame for each step. It lingers on triggers and on the end."""
        count = 0
        for step, (window, action) in enumerate(zip(trace.windows, trace.actions, strict=True), 1):
            is_trigger = names[action] == "trigger"
            if is_trigger:
                count += 1
            shown = slice(None if step == trace.length else count)
            found = trace.boxes[shown][trace.kept[shown]]
            frame = self.frame(window, found, f"step {step}: {names[action]}")
            yield from [frame] * (_HELD_FRAMES if is_trigger or step == trace.length else 2)
