"""From a photo, and a sentence, to boxes: for `predict` and for the export."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ...data.errors import UsageError
from ...data.files.outputs import check_file, writing
from ...data.files.pictures import save_picture
from ...data.files.text import plain
from ...data.images.photos import COMMON_SUFFIXES, is_photo, list_photos, open_photo
from ...data.loops import compiled
from ...data.problems import Problems
from ..task import Policy
from .box_search import Board
from .dataset.views import resize
from .drawing import draw_boxes
from .features.perception import Perception
from .play import play_board


class Finder:
    """A run's encoder, guide and policy as one TensorFlow function."""

    def __init__(self, perception: Perception, policy: Policy) -> None:
        self._perception, self._policy = perception, policy
        self._settings = perception.settings
        self._supplied_features = perception.encoders.supplied.get("images")

    def _find(
        self, image: tf.Tensor, sentence: tf.Tensor | None = None, features: tf.Tensor | None = None
    ) -> dict[str, tf.Tensor]:
        perception, settings = self._perception, self._settings
        nothing = tf.zeros([1, 1, 4])
        inputs = (resize(image, settings.image_size) if features is None else features)[None]
        query = (
            tf.zeros([1, 1]) if sentence is None else perception.reduce_sentences(sentence[None])
        )
        looks = [inputs, inputs[:, :, ::-1]] if perception.looks_twice else [inputs]
        if settings.view == "features":
            looks = tf.split(perception.features(tf.concat(looks, 0)), len(looks))
        maps, candidates = perception.look(looks, query)
        trace = play_board(self._policy, settings, Board(maps, query, nothing, candidates))
        boxes = trace.boxes[0][trace.kept[0]]
        if settings.has_query:  # It describes something, so even an untriggered window answers.
            boxes = tf.concat([boxes, trace.guess], 0)[:1]
        size = tf.cast(tf.gather(tf.shape(image), [1, 0, 1, 0]), tf.float32)
        return {"boxes": boxes * size, "triggered": trace.count[0] > 0}

    def signature(self) -> tf.types.experimental.ConcreteFunction:
        """Takes `image` [height, width, 3], and `sentence` and `features` if the run has them."""
        perception, settings = self._perception, self._settings
        specs = {"image": tf.TensorSpec([None, None, 3], tf.uint8, "image")}
        if settings.has_query:
            width = int(perception.fitted["sentence_width"])
            specs["sentence"] = tf.TensorSpec([width], name="sentence")
        if settings.view == "features":
            perception.check_image_encoder()
            if self._supplied_features:
                specs["features"] = tf.TensorSpec(self._supplied_features.shape, name="features")
        return compiled(self._find, xla=False).get_concrete_function(**specs)

    def _sentence(self, query: str | None, say: Callable[[str], None]) -> dict[str, np.ndarray]:
        if not self._settings.has_query:
            if query is not None:
                raise UsageError("This run finds all words, and takes no query. Leave out --query.")
            return {}
        if not query or not query.strip():
            raise UsageError('Say what to find, as in --query="the red circle".')
        templates = self._perception.fitted["templates"].tolist()
        if templates and plain(query) not in templates:
            learned = ", ".join(map(repr, templates))
            say(f"{query!r} is none of the sentences that this run learned: {learned}.")
        return {"sentence": self._perception.sentence_vectors([query])[0]}

    def predict(
        self, path: Path, query: str | None, output: Path | None, say: Callable[[str], None]
    ) -> Iterator[dict[str, Any]]:
        """A result for each photo. In a folder, one that cannot be read gets an `error`."""
        photos = list_photos(path, say)
        pictures = _picture_paths(path, photos, output) if output else {}
        inputs = self._sentence(query, say)
        find = self.signature()
        for photo in photos:
            try:
                image = open_photo(photo)
                if self._supplied_features and self._settings.view == "features":
                    inputs["features"] = self._supplied_features.read([str(photo.absolute())])[0]
            except UsageError as error:
                if not path.is_dir():
                    raise
                say(f"Skipped: {error}")
                yield {"input": str(photo), "boxes": [], "error": str(error)}
                continue
            given = inputs | {"image": np.asarray(image)}
            found = find(**{name: tf.constant(value) for name, value in given.items()})
            boxes = found["boxes"].numpy().astype(float)
            if output:
                save_picture(draw_boxes(image, boxes / (image.size * 2)), pictures[photo])
            yield {
                "input": str(photo),
                "boxes": boxes.round(1).tolist(),
                "triggered": bool(found["triggered"]),
            }


def _picture_paths(path: Path, photos: list[Path], output: Path) -> dict[Path, Path]:
    """Where each photo's copy goes. It keeps the photo's suffix, so that no two share a name."""
    if output.resolve() == path.resolve():
        raise UsageError(f"output={output} is the input. Choose another place.")
    if output.is_dir() or not is_photo(output):
        if output.is_file():
            raise UsageError(f"output={output} is a file. Name a folder.")
        pictures = {photo: output / f"{photo.name}.boxes.png" for photo in photos}
    elif path.is_dir():
        raise UsageError(f"{path} is a folder, so output={output} must be one too.")
    elif output.suffix.lower() not in COMMON_SUFFIXES:
        raise UsageError(f"output={output} must be a folder, or end in .png or .jpg.")
    else:
        pictures = {path: output}
    with Problems("outputs") as problems:
        for picture in pictures.values():
            with problems.noting(picture.name), writing(picture):
                check_file(picture)
    return pictures
