"""Turning raw observations into the float tensors that builders take."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ..data.boxes import Codes, SentenceVector, Tokens, is_text
from ..data.errors import UsageError
from ..data.spaces import Leaf, replace_leaves
from ..data.transition import Nest
from .keras_models.naming import Variables, named_variables
from .keras_models.onednn import narrow
from .leaf_encoders import (
    ImageEncoder,
    LeafEncoder,
    Options,
    SentenceVectorEncoder,
    TokenEncoder,
    VectorEncoder,
    code_count,
    one_hot_encoder,
)
from .normalizers import AllMean, alone

KINDS = ("vector", "image", "one_hot", "codes", "tokens", "text")
MAX_CODES = 32
_MIN_IMAGE_SIDE = 8


def choose_kind(leaf: spaces.Space, stacked: bool = False) -> str:
    """The encoder that suits a leaf space. `stacked` says that its first axis counts frames."""
    if is_text(leaf):
        return "text"
    if isinstance(leaf, Tokens | Codes):
        return "tokens" if isinstance(leaf, Tokens) else "codes"
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return "one_hot"
    if not isinstance(leaf, spaces.Box):
        return "vector"
    shape = leaf.shape[1:] if stacked else leaf.shape
    is_integer = np.dtype(leaf.dtype).kind in "iu"
    if is_integer and len(shape) >= 2 and 1 < code_count(leaf) <= MAX_CODES:
        return "one_hot"
    wide_axes = sum(side >= _MIN_IMAGE_SIDE for side in shape)
    is_picture = len(shape) in (3, 4) or (len(shape) == 2 and leaf.dtype == np.uint8)
    return "image" if is_picture and wide_axes >= 2 else "vector"


def leaf_name(path: tuple) -> str:
    """Such as `sensors/0`. Checkpoints use it, and in them empty keys at the start add nothing."""
    return "/".join(itertools.dropwhile(lambda key: not key, map(str, path)))


def wanted_kind(wanted: Mapping[str, str], name: str, leaf: spaces.Space) -> str | None:
    """The user's encoder for a leaf. One that is given for all leaves passes text by."""
    return wanted.get(name) or (None if is_text(leaf) else wanted.get(""))


def _leaf_encoder(kind: str, leaf: Leaf, how: Options, stacked: bool) -> LeafEncoder:
    if kind not in KINDS:
        raise UsageError(f"Unknown encoder {kind!r}. Choose from: {', '.join(KINDS)}.")
    if (kind == "text") != is_text(leaf):
        raise UsageError(f"The {kind} encoder does not suit {leaf}.")
    if isinstance(leaf, SentenceVector):
        return SentenceVectorEncoder(leaf, how)
    if kind in ("text", "tokens"):
        return TokenEncoder(leaf, is_fixed=not how.learns_words)
    if kind in ("one_hot", "codes"):
        return one_hot_encoder(leaf, stacked, how.version)
    return (ImageEncoder if kind == "image" else VectorEncoder)(leaf, how)


class ObservationEncoder:
    """Encodes each leaf of an observation as a vector, an image, one-hot codes or a sentence.

    Args:
        space: The raw observation space.
        kinds: Encoders to use in place of the chosen ones, by leaf name (`camera`, `sensors/0`).
            The name "" stands for every leaf.
        scaling: For vectors: "running" statistics, the space's "bounds", or "none".
        clip: The limit on a value scaled by running statistics.
        stacked: Whether each leaf's first axis counts frames.
        all_mean: Combines statistics over replicas.
        version: 1 scales every bounded image by its bounds, and pads all one-hot codes.
        downsample: Images are averaged over squares of this many pixels a side.
        normalize_pixels: Whether each pixel is scaled by running statistics of its own.
        keep_inputs: Vectors are cut to this length along their last axis. 0 keeps them whole.
        learns_words: Whether tokens are left for `new_trunk` to embed. If not, each has a fixed
            random embedding.

    Attributes:
        space: The encoded space: the same dicts and tuples, with a float32 Box at each leaf.
        kinds: The encoder of each leaf, by name.

    Raises:
        UsageError: If `kinds` names an unknown leaf or encoder, or one that does not suit its leaf.
    """

    def __init__(
        self,
        space: spaces.Space,
        kinds: Mapping[str, str] | None = None,
        *,
        scaling: str = "running",
        clip: float = 10.0,
        stacked: bool = False,
        all_mean: AllMean = alone,
        version: int = 2,
        downsample: int = 1,
        normalize_pixels: bool = False,
        keep_inputs: int = 0,
        learns_words: bool = True,
    ) -> None:
        wanted = kinds or {}
        how = Options(
            scaling,
            clip,
            all_mean,
            version,
            downsample,
            normalize_pixels,
            keep_inputs,
            learns_words,
        )
        self.kinds: dict[str, str] = {}
        self._leaves: dict[str, LeafEncoder] = {}

        def add_leaf(path: tuple, leaf: Leaf) -> spaces.Box:
            name = leaf_name(path)
            while name in self.kinds:  # The key "a/b" beside the key "b" inside "a".
                name += "_"
            self.kinds[name] = wanted_kind(wanted, name, leaf) or choose_kind(leaf, stacked)
            self._leaves[name] = _leaf_encoder(self.kinds[name], leaf, how, stacked)
            return self._leaves[name].space

        self.space = replace_leaves(add_leaf, space)
        lengths = [leaf.length for leaf in self._leaves.values() if isinstance(leaf, VectorEncoder)]
        if lengths and keep_inputs > max(lengths):
            raise UsageError(f"keep_inputs={keep_inputs}, but the observation has {max(lengths)}.")
        if strays := set(wanted) - set(self.kinds) - {""}:
            raise UsageError(
                f"encoder names {', '.join(sorted(strays))}, but the observation has "
                f"{', '.join(self.kinds) or 'no keys'}."
            )

    def _pairs(self, observation: Nest) -> Iterator[tuple[LeafEncoder, tf.Tensor]]:
        return zip(self._leaves.values(), tf.nest.flatten(observation), strict=True)

    def __call__(self, observation: Nest) -> Nest:
        """Encodes a batch [N, ...]."""
        encoded = [leaf(value) for leaf, value in self._pairs(observation)]
        return tf.nest.pack_sequence_as(observation, encoded)

    def update(self, observation: Nest) -> None:
        """Adds a batch [N, ...] to the running statistics."""
        for leaf, value in self._pairs(observation):
            if isinstance(leaf, VectorEncoder | ImageEncoder | SentenceVectorEncoder):
                leaf.update(value)

    def compact(self, encoded: Nest) -> Nest:
        """An encoded batch to keep for networks, with its images in the precision they need."""
        parts = [
            narrow(value) if isinstance(leaf, ImageEncoder) else value
            for leaf, value in self._pairs(encoded)
        ]
        return tf.nest.pack_sequence_as(encoded, parts)

    def variables(self) -> Variables:
        """The running statistics, under the names of their leaves."""
        return named_variables({name: leaf.normalizer for name, leaf in self._leaves.items()})
