"""Saving pictures and charts, marked as ours."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image, PngImagePlugin

from .outputs import MARK, new_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHART_MARKS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Comment": MARK}},
    ".svg": {"metadata": {"Description": MARK}},
    ".pdf": {"metadata": {"Subject": MARK}},
    ".jpg": {"pil_kwargs": {"comment": MARK}},
}
CHART_SUFFIXES = tuple(_CHART_MARKS)


@contextlib.contextmanager
def _in_memory(path: Path, reserved: bool = False) -> Iterator[io.BytesIO]:
    """On a full disk, Pillow can cut a JPEG short in silence."""
    with new_file(path, reserved=reserved) as partial:
        yield (content := io.BytesIO())
        partial.write_bytes(content.getvalue())


def save_chart(figure: Figure, path: Path, *, reserved: bool = False) -> None:
    """Writes a matplotlib figure. `path` ends in one of `CHART_SUFFIXES`."""
    suffix = path.suffix.lower()
    with _in_memory(path, reserved) as content:
        figure.savefig(content, format=suffix[1:], **_CHART_MARKS[suffix])


def save_picture(image: Image.Image, path: Path) -> None:
    """Writes a PNG or JPEG."""
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", MARK)
    with _in_memory(path) as content:
        image.save(
            content, Image.registered_extensions()[path.suffix.lower()], pnginfo=notes, comment=MARK
        )
