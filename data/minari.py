"""The layout of a Minari dataset: `data/main_data.hdf5` beside `data/metadata.json`."""

import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces
from PIL.JpegImagePlugin import JpegImageFile

from .errors import UsageError
from .spaces import leaves, map_space
from .text import read_text
from .transition import Transition

_FILE, _METADATA = "main_data.hdf5", "metadata.json"
_VERSION = "0.5.3"
_MAX_METADATA_BYTES = 2**26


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


def decode(array: Any, space: spaces.Space, path: tuple) -> Any:
    """The pictures, if this leaf is stored as a JPEG for each step. Otherwise `array`."""
    leaf = dict(leaves(space))[path]
    is_picture = leaf.dtype == np.uint8 and len(leaf.shape) in (2, 3)
    if not (is_picture and isinstance(array, h5py.Dataset) and 0 < array.ndim <= 2 and len(array)):
        return array
    if np.asarray(array[0]).tobytes()[:2] != b"\xff\xd8":
        return array
    pictures = [JpegImageFile(io.BytesIO(row.tobytes())) for row in array]
    for picture in pictures:
        if picture.size[::-1] != leaf.shape[:2]:
            # Left undecoded, and refused by the caller for its shape.
            return np.broadcast_to(0, (len(pictures), *picture.size[::-1]))
    return np.stack([np.asarray(picture) for picture in pictures])


def _describe(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "subspaces": {name: _describe(space[name]) for name in space}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "subspaces": [_describe(part) for part in space]}
    kind, names = next(
        pair
        for pair in [
            (spaces.Box, ("shape", "low", "high")),
            (spaces.Discrete, ("n", "start")),
            (spaces.MultiDiscrete, ("nvec", "start")),
            (spaces.MultiBinary, ("n",)),
        ]
        if isinstance(space, pair[0])
    )
    described = {name: np.asarray(getattr(space, name)).tolist() for name in names}
    return {"type": kind.__name__, "dtype": str(space.dtype), **described}


def _write_episode(group: h5py.Group, episode: Transition, *pair: spaces.Space) -> None:
    def write(field: str, space: spaces.Space, *parts: Any) -> None:
        paths = (path for path, _ in leaves(space))
        map_space(
            lambda leaf, *arrays: group.create_dataset(
                key(field, next(paths)), data=np.concatenate(arrays), dtype=leaf.dtype
            ),
            space,
            *parts,
        )

    final = map_space(lambda _, leaf: leaf[-1:], pair[0], episode.next_observation)
    write("observations", pair[0], episode.observation, final)
    write("actions", pair[1], episode.action)
    group["rewards"] = np.asarray(episode.reward, np.float64)
    group["terminations"], group["truncations"] = episode.terminated, episode.truncated
    group.create_group("infos")
    group.attrs["total_steps"] = len(episode.reward)


def write_dataset(
    folder: Path,
    episodes: Iterable[Transition],
    observation_space: spaces.Space,
    action_space: spaces.Space,
    **metadata: str,
) -> None:
    """Writes a dataset, episode by episode, into a new folder. It appears only when whole."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already. Remove it, or give another --output.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        data, steps = Path(scratch, "data"), 0
        data.mkdir()
        with h5py.File(data / _FILE, "w", track_order=True) as file:
            for index, episode in enumerate(episodes):
                group = file.create_group(f"episode_{index}")
                group.attrs["id"] = index
                _write_episode(group, episode, observation_space, action_space)
                steps += len(episode.reward)
            count = len(file)
        name = re.sub(r"[^-\w]", "_", folder.resolve().name)
        record = {
            "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
            "minari_version": _VERSION,
            "data_format": "hdf5",
            "jpeg_encoding": False,
            "total_episodes": count,
            "total_steps": steps,
            "dataset_size": round((data / _FILE).stat().st_size / 1e6, 1),
            "observation_space": json.dumps(_describe(observation_space)),
            "action_space": json.dumps(_describe(action_space)),
        }
        (data / _METADATA).write_text(json.dumps(record | metadata), "utf-8")
        folder.mkdir(exist_ok=True)
        shutil.move(data, folder / "data")
