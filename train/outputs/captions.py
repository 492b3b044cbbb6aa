"""A sentence as a strip to put under a picture."""

import functools
import re

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

_SIZE, _LINE_HEIGHT, _LINES, _MARGIN = 17, 22, 3, 8


def _font_for(text: str) -> ImageFont.FreeTypeFont:
    """matplotlib's own font, or else the installed one that has most of the characters."""
    usual = font_manager.findfont("DejaVu Sans")

    def missing(path: str) -> int:
        font = font_manager.get_font(path)
        return sum(not font.get_char_index(ord(character)) for character in set(text))

    installed = sorted({font.fname for font in font_manager.fontManager.ttflist})
    return ImageFont.truetype(
        min([usual, *installed], key=missing) if missing(usual) else usual, _SIZE
    )


def _wrap(text: str, font: ImageFont.FreeTypeFont, width: int) -> list[str]:
    lines = [""]
    for piece in re.findall(r" |[^ ]{1,16}", text):
        if font.getlength(f"{lines[-1]}{piece}…") > width:
            if len(lines) == _LINES:
                return [*lines[:-1], f"{lines[-1]}…"]
            lines.append("")
        lines[-1] = (lines[-1] + piece).lstrip()
    return lines


@functools.lru_cache(8)
def caption(text: str, width: int) -> np.ndarray:
    """Pixels [height, width, 3] with the text's first few lines. The height is always the same."""
    text = " ".join(text.split())
    font = _font_for(text)
    image = Image.new("RGB", (width, _LINES * _LINE_HEIGHT + 2 * _MARGIN), "white")
    for row, line in enumerate(_wrap(text, font, width - 2 * _MARGIN)):
        ImageDraw.Draw(image).text((_MARGIN, _MARGIN + row * _LINE_HEIGHT), line, "black", font)
    return np.asarray(image)
