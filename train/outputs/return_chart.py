"""The picture of a distribution of returns, for the videos of the agents that learn one."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIDE, _MARGIN, _LEFT, _TOP, _BOTTOM = 400, 16, 56, 44, 366
_SHOWN = 0.002
"""The share of each tail that may lie outside the picture."""


class ReturnChart:
    """For each action, the probability of a return up to each value. Its range only ever grows."""

    def __init__(self, colours: tuple[str, ...], first_action: int = 0) -> None:
        self._font, self._colours = ImageFont.load_default(12), colours
        self._first_action, self._low, self._high = first_action, np.inf, -np.inf

    def _draw_axes(self, draw: ImageDraw.ImageDraw) -> None:
        right = _SIDE - _MARGIN
        draw.text(
            (_LEFT, _TOP - 22),
            "discounted return to come: cumulative probability",
            "black",
            self._font,
        )
        draw.rectangle((_LEFT, _TOP, right, _BOTTOM), outline="#bbbbbb")
        for share, anchor in ((0, "la"), (0.5, "ma"), (1, "ra")):
            value = self._low + share * (self._high - self._low)
            place = (_LEFT + share * (right - _LEFT), _BOTTOM + 5)
            draw.text(place, f"{value:.3g}", "black", self._font, anchor)
            place = (_LEFT - 5, _BOTTOM - share * (_BOTTOM - _TOP))
            draw.text(place, f"{share:g}", "black", self._font, "rm")

    def draw(self, returns: np.ndarray, probabilities: np.ndarray) -> Image.Image:
        """Both are [actions, K], or [K] for the action taken. It shows one for each colour."""
        has_actions = returns.ndim > 1
        returns, probabilities = (
            np.atleast_2d(table)[: len(self._colours)] for table in (returns, probabilities)
        )
        order = np.argsort(returns)
        returns = np.take_along_axis(returns, order, 1).astype(float)
        below = np.take_along_axis(probabilities, order, 1).cumsum(1)
        self._low = min(self._low, returns[below > _SHOWN].min())
        likely = returns[np.pad(below[:, :-1], ((0, 0), (1, 0))) < 1 - _SHOWN]
        self._high = max(self._high, likely.max(), self._low + 1e-6)
        image = Image.new("RGB", (_SIDE, _SIDE), "white")
        self._draw_axes(draw := ImageDraw.Draw(image))
        across = (_LEFT, _SIDE - _MARGIN)
        for index, colour in reversed(list(enumerate(self._colours[: len(returns)]))):
            x = np.interp(returns[index], (self._low, self._high), across).repeat(2)
            y = _BOTTOM - (_BOTTOM - _TOP) * np.append(0, below[index]).repeat(2)
            draw.line(list(zip([across[0], *x, across[1]], y, strict=True)), colour, 2)
            if has_actions:
                label = f"action {index + self._first_action}"
                draw.text((_LEFT + 8, _TOP + 6 + 15 * index), label, colour, self._font)
        return image
