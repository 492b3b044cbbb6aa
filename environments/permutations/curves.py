"""A run's unsmoothed learning curves, as HDF5."""

import h5py
import numpy as np

from ...data.errors import UsageError
from ...data.files.hdf5_writing import write_hdf5
from ...data.files.outputs import new_file
from ..task import TaskContext

_FILE = "curves.h5"
_GROUPS = ("train", "validation")


class Curves:
    """`train/reward` has each batch's mean, and `validation/reward` a row of instances for each
    evaluation. Both groups have a `step` for each row.

    Args:
        context: Of the run. What its file holds up to `step` is kept.
        step: Where the run starts or resumes.
        replicas: How many take each step. The rewards are those of the first.
    """

    def __init__(self, context: TaskContext, step: int, replicas: int = 1) -> None:
        self.step, self._replicas = step, replicas
        self._context, path = context, context.folder / _FILE
        self._rows: dict[str, dict[int, np.ndarray]] = {group: {} for group in _GROUPS}
        if step and path.exists():
            try:
                with h5py.File(path, "r", locking=False) as file:
                    for group, rows in self._rows.items():
                        steps, rewards = (np.array(file[group][key]) for key in ("step", "reward"))
                        rows.update(zip(steps[steps <= step].tolist(), rewards, strict=False))
            except (OSError, KeyError) as error:
                raise UsageError(f"Cannot read {path}: {error}. Delete it to go on.") from None

    def add_batch(self, rewards: np.ndarray) -> None:
        """Notes one step of all environments."""
        self.step += len(rewards) * self._replicas
        self._rows["train"][self.step] = np.asarray(rewards.mean())

    def add_validation(self, rewards: np.ndarray) -> None:
        """Notes an evaluation. If the number of instances has changed, earlier ones are dropped."""
        earlier = self._rows["validation"].items()
        kept = {step: row for step, row in earlier if len(row) == len(rewards)}
        self._rows["validation"] = kept | {self.step: rewards}

    def save(self) -> None:
        """Replaces the file in one go, so that a reader or a crash never meets half of it."""
        path = self._context.writable(_FILE)
        with new_file(path, reserved=True) as partial, write_hdf5(partial) as (file, _):
            for group, rows in self._rows.items():
                file[f"{group}/step"] = np.array(list(rows), np.int64)
                file[f"{group}/reward"] = np.array(list(rows.values()), np.float32)
