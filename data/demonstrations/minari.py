"""The layout of a Minari dataset: `data/main_data.hdf5` beside `data/metadata.json`."""

import io
import json
import math
import re
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces
from PIL import Image

from ..boxes import MAX_TEXT_BYTES, Utf8
from ..errors import UsageError
from ..files.arrays import Stored, is_array
from ..files.hdf5_writing import write_hdf5
from ..files.outputs import new_folder
from ..files.text import read_text
from ..spaces import leaves, map_space
from ..transition import Nest, Transition
from .episodes import MAX_EPISODE_NUMBERS

_FILE, _METADATA = "main_data.hdf5", "metadata.json"
_VERSION = "0.5.3"
_MAX_METADATA_BYTES = 2**26
_SIGNATURES = {"JPEG": b"\xff\xd8", "PNG": b"\x89PNG"}
_LEAST_SIDE = 32
_WORTH_PACKING = 4096
_ATTRIBUTES = {
    spaces.Box: ("shape", "low", "high"),
    spaces.Discrete: ("n", "start"),
    spaces.MultiDiscrete: ("nvec", "start"),
    spaces.MultiBinary: ("n",),
}


def find_file(folder: Path) -> Path:
    """The HDF5 file of a dataset's folder, or of its `data` folder."""
    for path in (folder / "data" / _FILE, folder / _FILE):
        if path.exists():
            return path
    raise UsageError(
        f"{folder} has no data/{_FILE}. Name a file, or a Minari dataset with data_format hdf5."
    )


def listed_episodes(file: Path) -> int:
    """How many episodes the metadata beside the file promises; 0 without any."""
    path = file.with_name(_METADATA)
    if not path.exists():
        return 0
    text = read_text(path, max_bytes=_MAX_METADATA_BYTES)
    try:
        return int(json.loads(text).get("total_episodes", 0))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}.") from None


def key(field: str, path: tuple) -> str:
    """Where a leaf of a Dict or Tuple is stored."""
    return "/".join(
        [field, *(f"_index_{part}" if isinstance(part, int) else part for part in path)]
    )


def decode(array: Stored | None, space: spaces.Space, path: tuple) -> Stored | None:
    """The pictures, if this leaf is stored as a JPEG or PNG for each step. Otherwise `array`."""
    leaf = dict(leaves(space))[path]
    if leaf.dtype != np.uint8 or not is_array(array):
        return array
    if array.ndim > 2 or not len(array) or array.shape[1:] == leaf.shape:
        return array
    if not np.asarray(array[0]).tobytes().startswith(tuple(_SIGNATURES.values())):
        return array
    if len(leaf.shape) < 2:
        raise ValueError("Minari stored these bytes as lossy JPEGs. Record them with Minari 0.6")
    if len(array) * math.prod(leaf.shape) > MAX_EPISODE_NUMBERS:
        raise ValueError(f"its pictures hold over {MAX_EPISODE_NUMBERS:,} numbers")
    pictures = [Image.open(io.BytesIO(row.tobytes()), formats=[*_SIGNATURES]) for row in array]
    for picture in pictures:
        if picture.size[::-1] != leaf.shape[:2]:
            # Left undecoded, and refused by the caller for its shape.
            return np.broadcast_to(0, (len(pictures), *picture.size[::-1]))
    return np.stack([np.asarray(picture) for picture in pictures])


def _is_picture(leaf: spaces.Space) -> bool:
    """Whether Minari 0.5.3 expects an image file for each step."""
    if not isinstance(leaf, spaces.Box) or leaf.dtype != np.uint8 or len(leaf.shape) not in (2, 3):
        return False
    return min(leaf.shape[:2]) >= _LEAST_SIDE and bool(((leaf.low == 0) & (leaf.high == 255)).all())


def _fits_png(leaf: spaces.Space) -> bool:
    """Grey and RGB are the pictures that all releases of Minari give back in their shape."""
    return _is_picture(leaf) and leaf.shape[2:] in ((), (3,))  # type: ignore


def _encode(frame: np.ndarray) -> np.ndarray:
    """Minari opens any image file, so PNG takes the place of its lossy JPEG."""
    buffer = io.BytesIO()
    Image.fromarray(frame.astype(np.uint8, copy=False)).save(buffer, "PNG", compress_level=1)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _write_text(group: h5py.Group, name: str, strings: np.ndarray) -> None:
    """At a fixed width, a sentence that repeats at each step packs into almost nothing."""
    texts = np.strings.encode(strings)
    packing = "gzip" if texts.nbytes > _WORTH_PACKING else None
    dtype = h5py.string_dtype("utf-8", texts.itemsize)
    group.create_dataset(name, data=texts.astype(dtype), compression=packing)


def _describe(space: spaces.Space, characters: str) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {
            "type": "Dict",
            "subspaces": {name: _describe(part, characters) for name, part in space.items()},
        }
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "subspaces": [_describe(part, characters) for part in space]}
    if isinstance(space, Utf8):
        lengths = {"min_length": 0, "max_length": MAX_TEXT_BYTES}
        return {"type": "Text", "charset": characters, **lengths}
    kind = next(kind for kind in _ATTRIBUTES if isinstance(space, kind))
    described = {name: np.asarray(getattr(space, name)).tolist() for name in _ATTRIBUTES[kind]}
    # Declared wider than it is, any other picture is read as a plain array.
    dtype = "uint16" if _is_picture(space) and not _fits_png(space) else str(space.dtype)
    return {"type": kind.__name__, "dtype": dtype, **described}


def _write_episode(
    group: h5py.Group,
    episode: Transition,
    observation_space: spaces.Space,
    action_space: spaces.Space,
) -> set[str]:
    """Returns the characters of its text."""
    characters: set[str] = set()

    def write(field: str, space: spaces.Space, *parts: Nest) -> None:
        paths = (path for path, _ in leaves(space))

        def write_leaf(leaf: spaces.Space, *arrays: np.ndarray) -> None:
            name, values = key(field, next(paths)), np.concatenate(arrays)
            if isinstance(leaf, Utf8):
                characters.update(*set(values.tolist()))
                _write_text(group, name, values)
            elif _fits_png(leaf):
                files = group.create_dataset(name, (len(values),), h5py.vlen_dtype(np.uint8))
                for step, frame in enumerate(values):
                    files[step] = _encode(frame)
            else:
                group.create_dataset(name, data=values, dtype=leaf.dtype)

        map_space(write_leaf, space, *parts)

    final = map_space(lambda _, leaf: leaf[-1:], observation_space, episode.next_observation)
    write("observations", observation_space, episode.observation, final)
    write("actions", action_space, episode.action)
    group["rewards"] = np.asarray(episode.reward, np.float64)
    group["terminations"], group["truncations"] = episode.terminated, episode.truncated
    group.create_group("infos")
    group.attrs["total_steps"] = len(episode.reward)
    return characters


def write_dataset(
    folder: Path,
    episodes: Iterable[Transition],
    observation_space: spaces.Space,
    action_space: spaces.Space,
    **metadata: str,
) -> None:
    """Writes a dataset, episode by episode, into a new folder. It appears only when whole."""
    with new_folder(folder, last=f"data/{_FILE}") as scratch:
        data, steps, characters = scratch / "data", 0, set(string.printable)
        data.mkdir()
        with write_hdf5(data / _FILE, track_order=True) as (file, check_disk):
            for index, episode in enumerate(episodes):
                group = file.create_group(f"episode_{index}")
                group.attrs["id"] = index
                characters |= _write_episode(group, episode, observation_space, action_space)
                steps += len(episode.reward)
                check_disk()
            count = len(file)
        name = re.sub(r"[^-\w]", "_", folder.resolve().name)
        charset = "".join(sorted(characters))
        record = {
            "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
            "minari_version": _VERSION,
            "data_format": "hdf5",
            "jpeg_encoding": True,
            "total_episodes": count,
            "total_steps": steps,
            "dataset_size": round((data / _FILE).stat().st_size / 1e6, 1),
            "observation_space": json.dumps(_describe(observation_space, charset)),
            "action_space": json.dumps(_describe(action_space, charset)),
        }
        (data / _METADATA).write_text(json.dumps(record | metadata), "utf-8")
