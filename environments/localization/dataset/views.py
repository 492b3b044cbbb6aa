"""Photos as the square pictures that encoders see, each with the searches to play on it."""

import hashlib
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from ....data.images.photos import Corners, Photo
from ....data.labels.dataset import hold_out
from .queries import mirrored

WHOLE = (0.0, 0.0, 1.0, 1.0)
MAX_VIEWS = 8
_REACH, _NEGATIVES = 0.2, 0.3


def resize(pixels: np.ndarray | tf.Tensor, side: int) -> tf.Tensor:
    """uint8 [height, width, 3] -> [side, side, 3]. In TensorFlow, so that exports match."""
    resized = tf.image.resize(pixels, (side, side), antialias=True)
    return tf.saturate_cast(tf.round(resized), tf.uint8)


class Search(NamedTuple):
    """One episode: a sentence ("" for text), with its targets and ignored regions, both [T, 4]."""

    sentence: str
    targets: np.ndarray
    ignored: np.ndarray = np.zeros((0, 4), np.float32)


class View(NamedTuple):
    """A region of a photo, which may reach past its edges, and may be mirrored.

    Attributes:
        colours: The order of its channels, and whether it is a negative. None leaves them be.
    """

    photo: Photo
    region: Corners = WHOLE
    is_mirrored: bool = False
    colours: tuple[tuple[int, ...], bool] | None = None

    @property
    def key(self) -> str:
        """Changes whenever the pixels do."""
        identity = (self.photo.digest, self.region, self.is_mirrored, *(self.colours or ()))
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def pixels(self, side: int) -> np.ndarray:
        """uint8 [side, side, 3]."""
        image = self.photo.load()
        if self.region != WHOLE:
            region = np.multiply(self.region, image.size * 2).round().astype(int)
            canvas = Image.new("RGB", tuple(region[2:] - region[:2]), "gray")
            canvas.paste(image, tuple(-region[:2]))
            image = canvas
        pixels = np.asarray(image)
        if image.size != (side, side):
            pixels = resize(pixels, side).numpy()
        if self.colours:
            order, is_negative = self.colours
            pixels = (255 - pixels if is_negative else pixels)[..., order]
        return pixels[:, ::-1] if self.is_mirrored else pixels

    def _place(self, corners: Sequence[Corners]) -> np.ndarray:
        left, top, right, bottom = self.region
        boxes = (np.reshape(corners, (-1, 4)) - (left, top) * 2) / (
            (right - left, bottom - top) * 2
        )
        if self.is_mirrored:
            boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
        return boxes.astype(np.float32)

    def searches(self, has_query: bool) -> list[Search]:
        """One for each sentence or, for text, one for all the boxes."""
        boxes = [box for box in self.photo.boxes if not box.ignored]
        if not has_query:
            ignored = self._place([box.corners for box in self.photo.boxes if box.ignored])
            return [Search("", self._place([box.corners for box in boxes]), ignored)]
        return [
            Search(mirrored(text) if self.is_mirrored else text, self._place([box.corners]))
            for box in boxes
            for text in box.sentences
        ]


def augment(photos: Sequence[Photo], most: int, mirror: bool, recolour: bool = False) -> list[View]:
    """Each photo whole, and further views within `most` in all.

    A view holds all of its photo's boxes, so that "leftmost" stays true. It depends on the photo
    alone, so that runs can share a cache.
    """
    views = [View(photo) for photo in photos]
    for number in range(1, min(most // len(photos), MAX_VIEWS)):
        for photo in photos:
            rng = random.Random(f"{photo.digest} {number}")
            corners = np.array([box.corners for box in photo.boxes if not box.ignored])
            left, top = (rng.uniform(-_REACH, min(edge, _REACH)) for edge in corners[:, :2].min(0))
            right, bottom = (
                rng.uniform(max(edge, 1 - _REACH), 1 + _REACH) for edge in corners[:, 2:].max(0)
            )
            region = (float(left), float(top), float(right), float(bottom))
            colours = (tuple(rng.sample(range(3), 3)), rng.random() < _NEGATIVES)
            is_mirrored = mirror and number % 2 == 1
            views.append(View(photo, region, is_mirrored, colours if recolour else None))
    return views


def unseen(views: Sequence[View], share: float) -> np.ndarray:
    """Whether each view is of that share of the photos."""
    others, held = hold_out([view.photo for view in views], share)
    digests = {photo.digest for photo in held} if share and others else set()
    return np.array([view.photo.digest in digests for view in views])
