"""The `tune` binary."""

from typing import Any

from .binary import Command
from .config.declarations import flags_of_train
from .tuning.settings import TuneSettings


def main(given: dict[str, Any]) -> None:
    """Runs a study. Only its workers load TensorFlow."""
    from .tuning.tuner import tune_settings

    tune_settings(**given)


_OF_TRAIN = {name: flag for section in flags_of_train().values() for name, flag in section.items()}
COMMAND = Command("tune", {"Flags": TuneSettings.declarations()}, main, also=("train", _OF_TRAIN))

if __name__ == "__main__":
    COMMAND.run()
