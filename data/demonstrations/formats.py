"""Readers of Minari, Stable Baselines, `imitation` and D4RL files. Episodes load on demand."""

import contextlib
import functools
import math
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from gymnasium import spaces

from ..boxes import ReadText, is_text, to_utf8
from ..errors import UsageError
from ..files.arrays import Stored, is_array, map_member, reading, stored
from ..spaces import field_name, leaves, map_space
from ..transition import Nest, Transition
from . import minari
from .episodes import FLAG, MAX_EPISODE_NUMBERS, MAX_EPISODES, LazyEpisodes, fit_field

MAX_STEPS = 10**9
_NUMBER = spaces.Box(-np.inf, np.inf, ())
_FORMATS = "a Minari dataset, a Stable Baselines or imitation .npz, or a D4RL HDF5 file"

Find = Callable[[str, tuple], Stored | None]
"""Gives the stored array of a field's leaf, or None."""


class Wanted(NamedTuple):
    """What demonstrations must fit. `read_text` gives the values of the leaves that are text."""

    observation: spaces.Space
    action: spaces.Space
    max_episode_steps: int | None
    read_text: ReadText | None = None


class _Fields(NamedTuple):
    """A format's names for them."""

    observation: str
    action: str
    reward: str


class _Episode(NamedTuple):
    """One episode's arrays, unread."""

    where: str
    wanted: Wanted
    find: Find
    length: int

    def read(self, field: str, space: spaces.Space, more: int = 0, **how: bool) -> Nest:
        if self.length < 1:
            raise UsageError(f"{self.where} is empty: {field} has no steps.")
        rows, read_text = self.length + more, self.wanted.read_text
        texts = [path for path, leaf in leaves(space) if is_text(leaf)]

        def find(path: tuple) -> Stored | None:
            array = self.find(field, path)
            if not (read_text and path in texts and is_array(array)):
                return array
            name = f"{self.where}: {field_name(field, path)}"
            return read_text([to_utf8(value, name) for value in array[: rows + 1]])

        with reading(f"{self.where}: {field}"):
            return fit_field(self.where, field, space, find, rows, **how)

    def reached_limit(self) -> bool:
        return self.length >= (self.wanted.max_episode_steps or np.inf)

    def transitions(
        self, fields: _Fields, terminated: bool, *, has_final: bool, following: Nest = None
    ) -> Transition:
        """Without a final observation, the last one stands in for it and `extras` says so.

        Without rewards, each is NaN. A file's are finite, so NaN always means that there are none.
        """
        space, steps = self.wanted.observation, np.arange(self.length)
        action = self.read(fields.action, self.wanted.action, is_action=True)
        seen = self.read(fields.observation, space, more=1 if has_final else 0)
        reward = np.full(self.length, np.nan, np.float32)
        if self.find(fields.reward, ()) is not None:
            reward = self.read(fields.reward, _NUMBER)
        last = steps == self.length - 1
        known = ~last | has_final | (following is not None)
        if following is None:
            following = map_space(
                lambda _, leaf: leaf[np.where(known, steps + 1, steps)], space, seen
            )
        seen = map_space(lambda _, leaf: leaf[: self.length], space, seen)
        ended, cut = last & terminated, last & (not terminated)
        return Transition(seen, action, reward, ended, cut, following, known)


def _rows(path: Path, find: Find, field: str) -> int:
    """The length of a field that every step or episode has a row of."""
    array = find(field, ())
    if not is_array(array) or array.dtype.kind not in "biuf":
        raise UsageError(f"{path}: {field} is missing, or is not an array of numbers.")
    if array.shape[0] > MAX_STEPS:
        raise UsageError(f"{path}: {field} has {array.shape[0]:,} rows: the most is {MAX_STEPS:,}.")
    return array.shape[0]


def _flags(path: Path, find: Find, field: str, rows: int | None = None) -> np.ndarray:
    """A whole field of booleans."""
    if not _rows(path, find, field):
        raise UsageError(f"{path} has no episodes: {field} is empty.")
    whole = functools.partial(find, field)
    flag = spaces.MultiBinary(1)
    return fit_field(str(path), field, flag, whole, rows or _rows(path, find, field))[:, 0] > 0


def _check_count(path: Path, count: int) -> None:
    if not 0 < count <= MAX_EPISODES:
        raise UsageError(f"{path} has {count:,} episodes. It needs 1 to {MAX_EPISODES:,}.")


def _ends(path: Path, is_last: np.ndarray) -> np.ndarray:
    """The row after each episode, given which steps end one. The final step is left out."""
    _check_count(path, int(np.count_nonzero(is_last)) + 1)
    return np.append(np.flatnonzero(is_last) + 1, len(is_last) + 1)


def _flat_episodes(
    path: Path,
    wanted: Wanted,
    find: Find,
    ends: np.ndarray,
    build: Callable[[_Episode, int], Transition],
    with_final: str = "",
) -> LazyEpisodes:
    """Episodes that are stored back to back. The field `with_final` has one more row for each."""

    def load(index: int) -> Transition:
        start, end = int(ends[index - 1]) if index else 0, int(ends[index])

        def rows(field: str, keys: tuple) -> Stored | None:
            array = find(field, keys)
            if not is_array(array):
                return array
            first, stop = (start + index, end + index + 1) if field == with_final else (start, end)
            if index == len(ends) - 1:
                stop += 1  # One row too many, so that a surplus is noticed.
            if (end - start) * math.prod(array.shape[1:]) > MAX_EPISODE_NUMBERS:
                raise UsageError(
                    f"{path}, episode {index}: {field} has over {MAX_EPISODE_NUMBERS:,} numbers."
                )
            return array[first:stop]

        with reading(where := f"{path}, episode {index}"):
            return build(_Episode(where, wanted, rows, end - start), index)

    _check_count(path, len(ends))
    return LazyEpisodes(len(ends), load)


def _stable_baselines(path: Path, wanted: Wanted, find: Find) -> LazyEpisodes:
    ends = _ends(path, _flags(path, find, "episode_starts")[1:])
    listed = len(ends)
    if find("episode_returns", ()) is not None:
        listed = _rows(path, find, "episode_returns")
    if listed > len(ends):
        raise UsageError(
            f"{path}, episode {len(ends)} is missing: episode_returns lists {listed:,} episodes, "
            f"but episode_starts marks {len(ends):,}. Is the file cut short?"
        )

    def build(episode: _Episode, _: int) -> Transition:
        fields = _Fields("obs", "actions", "rewards")
        return episode.transitions(fields, not episode.reached_limit(), has_final=False)

    return _flat_episodes(path, wanted, find, ends, build)


def _imitation(path: Path, wanted: Wanted, find: Find) -> LazyEpisodes:
    steps, count = _rows(path, find, "acts"), _rows(path, find, "indices")
    _check_count(path, count + 1)
    terminal, ends = _flags(path, find, "terminal", count + 1), np.array([steps])
    if count:
        whole = functools.partial(find, "indices")
        ends = np.append(
            fit_field(str(path), "indices", spaces.Discrete(MAX_STEPS), whole, count), steps
        )

    def build(episode: _Episode, index: int) -> Transition:
        ended = bool(terminal[index]) and not episode.reached_limit()
        return episode.transitions(_Fields("obs", "acts", "rews"), ended, has_final=True)

    return _flat_episodes(path, wanted, find, ends, build, with_final="obs")


def _d4rl(path: Path, wanted: Wanted, find: Find) -> LazyEpisodes:
    terminals = _flags(path, find, "terminals")
    timed = find("timeouts", ()) is not None
    over = terminals | _flags(path, find, "timeouts", len(terminals)) if timed else terminals
    ends = _ends(path, over[:-1])
    if not timed and (limit := wanted.max_episode_steps):
        spans = zip([0, *ends], ends, strict=False)
        ends = np.concatenate([[*range(start + limit, end, limit), end] for start, end in spans])

    def build(episode: _Episode, index: int) -> Transition:
        ended = bool(terminals[ends[index] - 1]) and not episode.reached_limit()
        following = None
        if find("next_observations", ()) is not None:
            following = episode.read("next_observations", wanted.observation)
        fields = _Fields("observations", "actions", "rewards")
        return episode.transitions(fields, ended, has_final=False, following=following)

    return _flat_episodes(path, wanted, find, ends, build)


def _minari(path: Path, wanted: Wanted, file: h5py.File) -> LazyEpisodes:
    def load(index: int) -> Transition:
        with reading(where := f"{path}, episode {index}"):
            return read(where, index)

    def read(where: str, index: int) -> Transition:
        group = stored(file, f"episode_{index}")
        if not isinstance(group, h5py.Group):
            raise UsageError(
                f"{where} is missing: there is no episode_{index}. Is the file cut short?"
            )

        @functools.cache
        def find(field: str, keys: tuple) -> Stored | None:
            array = stored(group, minari.key(field, keys))
            space = {"observations": wanted.observation, "actions": wanted.action}.get(field)
            return array if space is None else minari.decode(array, space, keys)

        episode = _Episode(where, wanted, find, _rows(Path(where), find, "terminations"))
        terminated = bool(episode.read("terminations", FLAG)[-1])
        fields = _Fields("observations", "actions", "rewards")
        return episode.transitions(fields, terminated, has_final=True)

    found = sum(name.startswith("episode_") for name in file)
    count = max(found, minari.listed_episodes(path))
    _check_count(path, count)
    return LazyEpisodes(count, load)


def _open_npz(path: Path, wanted: Wanted, files: contextlib.ExitStack) -> LazyEpisodes:
    archive = files.enter_context(zipfile.ZipFile(path))
    names = [name.removesuffix(".npy") for name in archive.namelist()]

    @functools.cache
    def find(field: str, keys: tuple) -> Stored | None:
        with reading(f"{path}: {field}"):
            return map_member(archive, f"{field}.npy") if field in names and not keys else None

    if "acts" in names:
        return _imitation(path, wanted, find)
    if {"obs", "episode_starts"} & set(names):
        return _stable_baselines(path, wanted, find)
    if "terminals" in names:
        return _d4rl(path, wanted, find)
    raise UsageError(f"{path} holds {', '.join(names) or 'nothing':.200}, so it is not {_FORMATS}.")


def _open_hdf5(path: Path, wanted: Wanted, files: contextlib.ExitStack) -> LazyEpisodes:
    file = files.enter_context(h5py.File(path, "r"))
    if {"observations", "terminals"} & set(file):
        # A dataset that stays open keeps its unpacked chunks for the next episode.
        find = functools.cache(lambda field, keys: stored(file, minari.key(field, keys)))
        return _d4rl(path, wanted, find)
    if len(file) and not any(name.startswith("episode_") for name in file):
        raise UsageError(f"{path} holds {', '.join(file):.200}, so it is not {_FORMATS}.")
    return _minari(path, wanted, file)


def open_episodes(path: Path, wanted: Wanted, files: contextlib.ExitStack) -> Sequence[Transition]:
    """The episodes at `path`, which can be read until `files` closes."""
    if path.is_dir():
        path = minari.find_file(path)
    if not path.is_file():
        raise UsageError(f"There are no demonstrations at {path}: no such file.")
    with reading(path):
        if h5py.is_hdf5(path):
            return _open_hdf5(path, wanted, files)
        if zipfile.is_zipfile(path):
            return _open_npz(path, wanted, files)
    raise UsageError(f"{path} is empty or cut short, or is not {_FORMATS}.")
