"""From `--demonstrations`, or a task's own, to the pools that an agent samples."""

import contextlib
from collections.abc import Sequence

from ..agents.imitation_settings import ImitationSettings
from ..data.demonstration_files import Wanted, open_episodes
from ..data.demonstrations import Demonstrations, LazyEpisodes, fit_episode, split_episodes
from ..data.errors import UsageError
from ..data.paths import user_path
from ..data.pool import Pool, Pools
from ..data.transition import Transition
from .config import Config
from .console import Console
from .folder import Spaces
from .world import World

_MAX_VALIDATION_BYTES = 32e6


def _find(config: Config, world: World, own: Spaces, files: contextlib.ExitStack) -> Demonstrations:
    settings = config.agent
    assert isinstance(settings, ImitationSettings)
    if paths := settings.demonstrations:
        parts = [open_episodes(user_path(path), Wanted(*own), files) for path in paths]
        return split_episodes(", ".join(paths), parts, settings.validation_share)
    found = world.demonstrations()
    if not found:
        raise UsageError(
            f"{config.run.agent} learns from recordings. Name them with --demonstrations."
        )

    def checked(split: str, episodes: Sequence[Transition]) -> LazyEpisodes:
        def load(index: int) -> Transition:
            where = f"{found.name}, {split} episode {index}"
            with_next = settings.needs_next_observations
            return fit_episode(where, episodes[index], *own[:2], with_next=with_next)

        return LazyEpisodes(len(episodes), load)

    train = checked("training", found.train)
    is_shared = found.validation is found.train
    return Demonstrations(
        found.name, train, train if is_shared else checked("validation", found.validation)
    )


def load_pools(
    config: Config, world: World, own: Spaces, console: Console, files: contextlib.ExitStack
) -> Pools | None:
    """The run's demonstrations, all checked, or None for an agent that takes none."""
    settings = config.agent
    if not isinstance(settings, ImitationSettings):
        return None
    found = _find(config, world, own, files)
    if not len(found.train) or not len(found.validation):
        raise UsageError(f"{found.name} needs episodes both to train and to validate on.")

    def pool(episodes: Sequence[Transition], max_bytes: float) -> Pool:
        return Pool(
            episodes,
            own.observation,
            own.action,
            max_bytes=max_bytes,
            frame_stack=config.run.frame_stack,
            with_next=settings.needs_next_observations,
        )

    train = pool(found.train, settings.demonstration_memory * 1e6)
    validation = pool(found.validation, _MAX_VALIDATION_BYTES)
    pages = f", {train.size:,} in memory at once" if train.is_paged else ""
    console.say(
        f"Demonstrations: {len(found.train):,} episodes ({train.total:,} steps{pages}) "
        f"to train on, {len(found.validation):,} to validate on."
    )
    if found.train is found.validation:
        console.warn(f"{found.name} has one episode, so validation cannot show overfitting.")
    return Pools(train, validation)
