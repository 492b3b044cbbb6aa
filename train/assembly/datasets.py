"""From `--demonstrations`, or a task's own, to the pools that an agent samples."""

import contextlib
from collections.abc import Sequence

from ...agents.settings import DatasetSettings
from ...data.buffers.pool import Pool, Pools
from ...data.demonstrations.episodes import (
    Demonstrations,
    LazyEpisodes,
    check_episodes,
    fit_episode,
    split_episodes,
)
from ...data.demonstrations.formats import Wanted, open_episodes
from ...data.errors import UsageError
from ...data.files.paths import user_path
from ...data.problems import Problems
from ...data.transition import Transition
from ...environments.environment import Spaces
from ...environments.task import Task
from ..config.config import Config
from ..logs.console import Console, warn

_MAX_VALIDATION_BYTES = 32e6


def _find(
    agent: str, settings: DatasetSettings, task: Task, spaces: Spaces, files: contextlib.ExitStack
) -> tuple[Demonstrations, list[Sequence[Transition]]]:
    """The demonstrations, and their episodes in the order in which the user knows them."""
    if paths := settings.demonstrations:
        parts, wanted = [], Wanted(*spaces, task.read_text)
        with Problems("files of demonstrations") as problems:
            for path in paths:
                with problems.noting(path):
                    parts.append(open_episodes(user_path(path), wanted, files))
        return split_episodes(", ".join(paths), parts, settings.validation_share), parts
    found = task.demonstrations()
    if not found:
        raise UsageError(f"{agent} learns from recordings. Name them with --demonstrations.")

    def checked(split: str, episodes: Sequence[Transition]) -> LazyEpisodes:
        def load(index: int) -> Transition:
            where = f"{found.name}, {split} episode {index}"
            with_next = settings.needs_next_observations
            return fit_episode(
                where, episodes[index], spaces.observation, spaces.action, with_next=with_next
            )

        return LazyEpisodes(len(episodes), load)

    train = checked("training", found.train)
    if found.validation is found.train:
        return Demonstrations(found.name, train, train), [train]
    validation = checked("validation", found.validation)
    return Demonstrations(found.name, train, validation), [train, validation]


def load_datasets(
    config: Config, task: Task, spaces: Spaces, console: Console, files: contextlib.ExitStack
) -> Pools | None:
    """The run's demonstrations, all checked, or None for an agent that takes none."""
    if not (settings := config.agent.dataset_settings):
        return None
    found, parts = _find(config.run.agent, settings, task, spaces, files)
    if not len(found.train) or not len(found.validation):
        raise UsageError(f"{found.name} needs episodes both to train and to validate on.")

    def pool(episodes: Sequence[Transition], max_bytes: float) -> Pool:
        return Pool(
            episodes,
            spaces.observation,
            spaces.action,
            max_bytes=max_bytes,
            frame_stack=config.run.frame_stack,
            with_next=settings.needs_next_observations,
        )

    try:
        train = pool(found.train, settings.demonstration_memory * 1e6)
        validation = pool(found.validation, _MAX_VALIDATION_BYTES)
    except UsageError:
        check_episodes(parts)  # A pool stops at the first bad one.
        raise
    pages = f", {train.size:,} in memory at once" if train.is_paged else ""
    trained = f"{len(found.train):,} episodes ({train.total:,} steps{pages}) to train on"
    if found.train is found.validation:
        console.say(f"Demonstrations: {trained}.")
        reason = "has one episode" if len(found.train) == 1 else "has no episode held out"
        warn(f"{found.name} {reason}, so validation cannot show overfitting.")
    else:
        share = f" ({validation.size:,} of their {validation.total:,} steps)"
        scored = share if validation.is_paged else ""
        console.say(f"Demonstrations: {trained}, {len(found.validation):,}{scored} to validate on.")
    return Pools(train, validation)
