"""The `train` binary."""

from typing import Any

from .binary import Command
from .config.declarations import flags_of_train
from .config.resolve import resolve
from .config.settings import LaunchSettings
from .process import startup
from .storage.folder import RunFolder


def main(given: dict[str, Any]) -> None:
    """Checks the settings before TensorFlow loads, so that a mistake is reported at once."""
    launch, settings = LaunchSettings.split(given)
    if launch.seeds:
        from .launching.seeds import train_seeds

        return train_seeds(given)
    resolve(settings, launch, RunFolder(launch.logdir).resumable_config())
    if launch.replicas > 1:
        from .distributed.launcher import fit_replicas

        return fit_replicas(given)
    startup.take_process()
    from .launching.fitting import fit

    fit(**given)


COMMAND = Command("train", flags_of_train(), main)

if __name__ == "__main__":
    COMMAND.run()
