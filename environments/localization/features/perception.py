"""From pictures and sentences to the maps and queries that a search reads."""

import functools
import hashlib
import os
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from ....data.errors import UsageError
from ....data.files.arrays import reading
from ....data.files.outputs import new_file
from ....data.files.text import plain
from ....data.images.feature_cache import FeatureCache
from ....data.loops import compiled
from ....data.transition import Nest
from ...task import TaskContext
from .. import guidance, regressor
from ..dataset.queries import mirrored
from ..dataset.views import View
from ..encoders import Encoders, Networks
from ..geometry import summed_areas
from ..settings import ExpressionSettings, SearchSettings
from .caches import Caches
from .maps import guided_maps
from .projection import nearest_affine_map, principal_components, project

_FIT_PICTURES, _FIT_CELLS, _FIT_SENTENCES, _BATCH = 96, 200, 10_000, 8
_MOST_TEMPLATES = 100
_FILE = "perception.npz"
GUIDE, SECOND_GUIDE = "guide", "second_guide"


class Perception:
    """The encoders, and what a run fits on top of them before its agent starts.

    Attributes:
        fitted: What the run keeps, as plain arrays: the projections, the feature map's shape, the
            guides' weights, each encoder's answer to a fixed input and, where they are few, the
            training sentences.
    """

    def __init__(self, context: TaskContext, networks: Networks) -> None:
        self._context = context
        settings: SearchSettings = context.settings
        self.settings = settings
        self.encoders, self.caches = Encoders(context, networks), Caches(context)
        self._make_guide = networks.Guide
        self._query_size = settings.query_size if isinstance(settings, ExpressionSettings) else 1
        self._guides: dict[str, keras.Layer] = {}
        self._checked: set[str] = set()
        self._vectors: dict[str, np.ndarray] = {}
        self.fitted: dict[str, np.ndarray] = {}
        # What an abandoned start left may be of other data or settings.
        self.is_saved = not context.is_new
        if self.is_saved:
            path = context.folder / _FILE
            try:
                with reading(path), np.load(path) as file:
                    self.fitted = dict(file)
            except UsageError:
                raise UsageError(
                    f"{path} is missing or damaged. Restore it, or train a new run."
                ) from None

    def save(self, **networks: keras.Layer) -> None:
        """Writes what was fitted, and these networks' weights, whole or not at all."""
        for name, network in networks.items():
            self.fitted |= {f"{name}/{i}": part for i, part in enumerate(network.get_weights())}
        with new_file(self._context.writable(_FILE), reserved=True) as partial:
            np.savez(partial, allow_pickle=False, **self.fitted)
        self.is_saved = True

    def _check(self, group: str, answer: Callable[[], np.ndarray]) -> None:
        """Refuses an encoder that no longer gives what it gave when the run began."""
        if group in self._checked:
            return
        table = self.encoders.supplied.get(group)
        now = np.array(table.shape) if table else answer()
        then = self.fitted.setdefault(f"probe/{group}", now)
        tolerance = 0 if table else 0.01 * np.linalg.norm(then)
        if now.shape != then.shape or np.linalg.norm(now - then) > tolerance:
            source = self.settings.features_file if table else self.encoders.names[group]
            raise UsageError(
                f"{source} is no longer the encoder of {group} that this run was trained with. "
                "Put the old one back, or train in a new logdir."
            )
        self._checked.add(group)

    def check_image_encoder(self) -> None:
        """Loads the image encoder, and makes sure that it is this run's."""

        def answer() -> np.ndarray:
            side = self.settings.image_size
            noise = np.random.RandomState(0).randint(256, size=(_BATCH, side, side, 3))
            stages = self._compiled_stages(noise.astype(np.uint8))
            return np.concatenate([np.mean(stage, (0, 1, 2)) for stage in stages])

        self._check("images", answer)

    def inputs(self, views: Sequence[View]) -> np.ndarray:
        """What `features` takes: the views' pixels, or the user's own features of them."""
        if "images" in self.encoders.supplied:
            return self.encoders.supplied["images"].read([view.photo.name for view in views])
        return np.stack([view.pixels(self.settings.image_size) for view in views])

    def _stages(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        if "images" in self.encoders.supplied:
            return [inputs]
        return tf.nest.flatten(self.encoders.images(tf.cast(inputs, tf.float32)))

    @functools.cached_property
    def _compiled_stages(self) -> Callable[[np.ndarray], list[tf.Tensor]]:
        if "images" not in self.encoders.supplied:
            _ = self.encoders.images  # A model cannot be loaded while a function is traced.
        return compiled(self._stages, xla=False)  # On a CPU, XLA's convolutions are slower.

    def _run_stages(self, views: Sequence[View]) -> list[tf.Tensor]:
        self.check_image_encoder()
        inputs = self.inputs(views)
        # Each new batch size would trace the backbone again.
        stages = self._compiled_stages(np.resize(inputs, (_BATCH, *inputs.shape[1:])))
        return [stage[: len(views)] for stage in stages]

    def _reduce(self, stages: Sequence[tf.Tensor]) -> tf.Tensor:
        size = self.fitted["map_shape"][:2].tolist()
        parts = [project(stage, self.fitted[f"stage/{i}"]) for i, stage in enumerate(stages)]
        return tf.concat([tf.image.resize(part, size) for part in parts], -1)

    def features(self, inputs: tf.Tensor) -> tf.Tensor:
        """Feature maps [N, H, W, channels], rounded as the cache rounds them."""
        return tf.cast(self._reduce(self._stages(inputs)), tf.float16)

    def fit_images(self, views: Sequence[View]) -> None:
        """Chooses the channels to keep, from a sample of the training pictures."""
        rng = np.random.default_rng(0)
        sample = [views[index] for index in rng.permutation(len(views))[:_FIT_PICTURES]]
        rows, shapes = [], []
        for start in range(0, len(sample), _BATCH):
            stages = [stage.numpy() for stage in self._run_stages(sample[start : start + _BATCH])]
            shapes = [stage.shape[1:3] for stage in stages]
            cells = (stage.reshape(-1, stage.shape[-1]) for stage in stages)
            rows.append([rng.permutation(part)[: _FIT_CELLS * _BATCH] for part in cells])
        shares = np.array_split(np.arange(self.settings.feature_channels), len(shapes))
        for index, parts in enumerate(zip(*rows, strict=True)):
            projection = principal_components(np.concatenate(parts), len(shares[index]))
            self.fitted[f"stage/{index}"] = projection
        self.fitted["map_shape"] = np.array([*max(shapes), self.settings.feature_channels])

    def cache(self, views: Sequence[View]) -> tuple[FeatureCache, np.ndarray]:
        """The cache, with these views' features in it, and their rows."""
        digest = hashlib.sha256(str(self.settings.image_size).encode())
        for name in sorted(self.fitted):
            if name.startswith(("stage/", "probe/images")):
                digest.update(self.fitted[name].tobytes())
        keys = [view.key for view in views]
        if table := self.encoders.supplied.get("images"):
            digest.update(table.version.encode())
            keys = [hashlib.sha256(os.fsencode(view.photo.name)).hexdigest() for view in views]
        name = f"features-{digest.hexdigest()[:16]}.h5"
        cache = self.caches.open(name, self.fitted["map_shape"].tolist())

        def compute(indices: list[int]) -> np.ndarray:
            return self._reduce(self._run_stages([views[index] for index in indices])).numpy()

        return cache, cache.fill(keys, compute)

    def sentence_vectors(self, sentences: Sequence[str]) -> np.ndarray:
        """The sentence encoder's own output [N, width]. Each sentence is encoded once."""
        self._check("sentences", lambda: self.encoders.sentences(["the cup on the left"])[0])
        if new := sorted(set(sentences) - set(self._vectors), key=lambda text: (len(text), text)):
            self._vectors |= zip(new, self.encoders.sentences(new), strict=True)
        return np.stack([self._vectors[sentence] for sentence in sentences])

    def fit_sentences(self, sentences: Sequence[str]) -> None:
        """Chooses the directions to keep, from a sample of the training sentences."""
        chosen = np.random.default_rng(0).permutation(len(sentences))[:_FIT_SENTENCES]
        vectors = self.sentence_vectors([sentences[int(index)] for index in chosen])
        self.fitted["sentence"] = principal_components(vectors, self._query_size)
        self.fitted["sentence_width"] = np.array(vectors.shape[1])
        distinct = sorted(set(map(plain, sentences)))
        self.fitted["templates"] = np.array(
            distinct if len(distinct) <= _MOST_TEMPLATES else [], str
        )

    def fit_mirror(self, sentences: Sequence[str]) -> None:
        """Has `look` see mirror images too. Their queries are linear in the given ones, since an
        export is handed a vector and not the words."""
        chosen = sorted(set(sentences))[:: len(set(sentences)) // _FIT_SENTENCES + 1]
        goals = self.queries(list(map(mirrored, chosen)))
        self.fitted["mirror"] = nearest_affine_map(self.queries(chosen), goals)

    @property
    def looks_twice(self) -> bool:
        """Whether a new photo is also seen in a mirror."""
        return "mirror" in self.fitted

    def reduce_sentences(self, vectors: np.ndarray | tf.Tensor) -> tf.Tensor:
        """Sentence vectors -> queries [N, query_size]."""
        return project(tf.convert_to_tensor(vectors), self.fitted["sentence"])

    def queries(self, sentences: Sequence[str]) -> np.ndarray:
        """[N, Q]. The text task, which has no query, gets one column of zeros."""
        if not self.settings.has_query:
            return np.zeros((len(sentences), 1), np.float32)
        return self.reduce_sentences(self.sentence_vectors(sentences)).numpy()

    def network(self, name: str, outputs: int) -> keras.Layer:
        """A network from features and queries to maps of logits, with any weights saved for it."""
        network = self._make_guide(outputs, self._context.seed + (name == SECOND_GUIDE))
        network(tf.zeros([1, *self.fitted["map_shape"]]), tf.zeros([1, 1, self._query_size]))
        if self.has_saved(name):
            network.set_weights([self.fitted[f"{name}/{i}"] for i in range(len(network.weights))])
        return network

    def has_saved(self, name: str) -> bool:
        """Whether the run keeps a network of this name."""
        return f"{name}/0" in self.fitted

    def guide(self, name: str = GUIDE) -> keras.Layer:
        """A network whose map the agent sees. The `SECOND_GUIDE` does not learn from all photos."""
        if name not in self._guides:
            outputs = regressor.OUTPUTS if self.settings.box_regressor else guidance.OUTPUTS
            with tf.init_scope():  # It may be first needed while a function is traced.
                self._guides[name] = self.network(name, outputs)
        return self._guides[name]

    def look(
        self, features: Sequence[tf.Tensor], queries: tf.Tensor, *, is_training: bool = False
    ) -> tuple[tf.Tensor, Nest]:
        """The `maps` and `candidates` of a `Board`. Pixels pass through as they are.

        Args:
            features: Of some pictures and, optionally, of their mirror images.
            is_training: Whether they are for the agent to learn from, and so need no candidates.
        """
        if self.settings.view == "pixels":
            return features[0], ()
        features = [tf.cast(part, tf.float32) for part in features]
        if not self.settings.is_guided:
            return summed_areas(features[0]), ()
        names = [GUIDE]
        if self.has_saved(SECOND_GUIDE):
            names = [SECOND_GUIDE] if is_training else [GUIDE, SECOND_GUIDE]
        logits = []
        for guide in map(self.guide, names):
            logits.append(guide(features[0], queries[:, None])[:, 0])
            for part in features[1:]:
                asked = project(queries, self.fitted["mirror"])
                logits.append(regressor.mirror_cells(guide(part, asked[:, None])[:, 0]))
        candidates = max(self.settings.trigger_limit, regressor.FEWEST_CANDIDATES)
        return guided_maps(logits, 0 if is_training else candidates)
