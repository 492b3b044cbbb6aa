"""Writing pictures as a video, one at a time."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from ..data.errors import UsageError

# A palette for each picture lets ffmpeg write a GIF without holding them all.
_GIF_FILTER = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_FORMATS = {
    ".mp4": {"macro_block_size": 2, "quality": 7, "output_params": ["-preset", "veryfast"]},
    ".gif": {
        "macro_block_size": 1,
        "quality": None,
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "output_params": ["-vf", _GIF_FILTER],
    },
}


def check_name(path: Path) -> Path:
    """Refuses a file name that is not a video's."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"{path} must end in .mp4 or .gif.")
    return path


def write_video(path: Path, frames: Iterator[np.ndarray], frames_per_second: float) -> Path:
    """Writes uint8 pictures [height, width, 3] of one size."""
    suffix, first = check_name(path).suffix.lower(), next(frames)
    padding = ((0, first.shape[0] % 2), (0, first.shape[1] % 2), (0, 0))
    size = (first.shape[1] + padding[1][1], first.shape[0] + padding[0][1])
    path.parent.mkdir(parents=True, exist_ok=True)
    # ffmpeg gives meaning to parts of a name, so it never sees the user's.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".video") as scratch:
        partial = Path(scratch).resolve() / f"video{suffix}"
        writer = imageio_ffmpeg.write_frames(
            partial, size, fps=frames_per_second, ffmpeg_log_level="error", **_FORMATS[suffix]
        )
        with contextlib.closing(writer):
            writer.send(None)
            for frame in itertools.chain([first], frames):
                writer.send(np.ascontiguousarray(np.pad(frame, padding, mode="edge")))
        partial.replace(path)
    return path
