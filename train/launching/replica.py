"""The program that each worker of `--replicas` runs."""

import os
import pickle
import sys
from pathlib import Path

from ...data.errors import UsageError
from ...data.machine import available_cores
from ...environments.host.worker import exit_with_parent
from ..process import startup


def main(job: str, count: int, rank: int) -> None:
    """Trains on its share of the cores. `job` is the launcher's file of settings."""
    exit_with_parent()
    if sys.platform == "linux" and available_cores() >= count:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[rank::count])
    sys.path[:], pickled = pickle.loads(Path(job).read_bytes())
    startup.take_process()
    import tensorflow as tf

    from .fitting import fit

    settings = pickle.loads(pickled) | {"replicas": 1, "strategy": "multi_worker"}
    if settings.get("device", "auto") in ("auto", "gpu") and (
        gpus := tf.config.list_physical_devices("GPU")
    ):
        settings["device"] = f"gpu:{rank % len(gpus)}"
    try:
        fit(**settings)
    except (UsageError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
