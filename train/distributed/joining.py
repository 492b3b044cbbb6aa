"""The team that this process trains in."""

from ...data.errors import UsageError
from ..config.settings import LaunchSettings
from ..process import startup
from .team import Team


def join_team(launch: LaunchSettings) -> Team:
    """A cluster or a team of one. Threads are set first, since joining starts TensorFlow."""
    if launch.replicas > 1 or launch.seeds:
        name = "seeds" if launch.seeds else "replicas"
        raise UsageError(f"{name} starts processes, so it works through fit() or the command.")
    if launch.parallel:
        raise UsageError(f"parallel={launch.parallel} has no effect here: it needs seeds.")
    if launch.threads and not startup.use_threads(launch.threads):
        raise UsageError(
            f"threads={launch.threads} cannot apply, since TensorFlow is running already with "
            "another number. Give it in the first call of the process, or leave it out."
        )
    if not launch.strategy:
        return Team()
    from .cluster import Cluster

    return Cluster(launch)
