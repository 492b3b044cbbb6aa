"""The `train` binary."""

from typing import Any

from ..data.settings import Declaration
from .binary import Command
from .config.declarations import settings_classes
from .config.resolve import resolve
from .config.settings import LaunchSettings
from .process import startup
from .storage.folder import RunFolder


def _sections() -> dict[str, dict[str, Declaration]]:
    """Each flag under the agents or tasks that take it, once for each meaning that it has."""
    owners: dict[tuple[str, str], list[str]] = {}
    first: dict[tuple[str, str], Declaration] = {}
    for owner, kind in settings_classes():
        for name, declaration in kind.declarations().items():
            meaning = (name, declaration.rules.help)
            owners.setdefault(meaning, []).append(owner or str(kind.__doc__))
            first.setdefault(meaning, declaration)
    sections: dict[str, dict[str, Declaration]] = {}
    for meaning, names in owners.items():
        sections.setdefault(", ".join(names), {})[first[meaning].name] = first[meaning]
    return sections


def main(given: dict[str, Any]) -> None:
    """Checks the settings before TensorFlow loads, so that a mistake is reported at once."""
    launch, settings = LaunchSettings.split(given)
    resolve(settings, launch, RunFolder(launch.logdir).resumable_config())
    if launch.replicas > 1:
        from .distributed.launcher import fit_replicas

        return fit_replicas(given)
    startup.take_process()
    from .loop.trainer import fit

    fit(**given)


COMMAND = Command("train", _sections(), main)

if __name__ == "__main__":
    COMMAND.run()
