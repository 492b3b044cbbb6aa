"""Saving pictures and charts, marked as ours."""

from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from .outputs import MARK, new_file

_CHART_MARKS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Comment": MARK}},
    ".svg": {"metadata": {"Description": MARK}},
    ".pdf": {"metadata": {"Subject": MARK}},
    ".jpg": {"pil_kwargs": {"comment": MARK}},
}
CHART_SUFFIXES = tuple(_CHART_MARKS)


def save_chart(figure: Any, path: Path, *, reserved: bool = False) -> None:
    """Writes a matplotlib figure. `path` ends in one of `CHART_SUFFIXES`."""
    with new_file(path, reserved=reserved) as partial:
        figure.savefig(partial, **_CHART_MARKS[partial.suffix])


def save_picture(image: Image.Image, path: Path) -> None:
    """Writes a PNG or JPEG."""
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", MARK)
    with new_file(path) as partial:
        image.save(partial, pnginfo=notes, comment=MARK)
