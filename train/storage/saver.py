"""What a trainer saves, when, and how it resumes."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ...data.errors import UsageError
from ...networks.keras_models.naming import Variables, tensorflow_variable
from ..config.settings import RunSettings
from .checkpoints import Checkpoint, Checkpoints, Damaged
from .patterns import matching, summarize
from .tensors import assign_all

_LEAST_SECONDS, _TRAINING_PER_SAVE = 10.0, 50


class Saver:
    """Saves `variables`, less the excluded ones. The best checkpoint holds only what acts.

    Args:
        learned: The variables that hold what was learned.
        acting: Gives the further variables that the policy reads.

    Attributes:
        best_score, best_step: The best evaluation so far, where higher is better.
        improved_step: Where that score was first reached.
    """

    def __init__(
        self,
        checkpoints: Checkpoints,
        settings: RunSettings,
        variables: Variables,
        learned: Variables,
        acting: Callable[[], Variables],
    ) -> None:
        self._acting = functools.cache(acting)
        self._checkpoints, self._settings = checkpoints, settings
        self._variables, self._learned = variables, learned
        self._excluded = matching(variables, settings.checkpoint_exclude, "checkpoint_exclude")
        if learned.keys() <= self._excluded:
            raise UsageError(
                "checkpoint_exclude leaves out every weight, so nothing learned would be kept."
            )
        self._due_at = time.monotonic() + _LEAST_SECONDS
        self._saved_step = -1
        self.best_score, self.best_step, self.improved_step = -math.inf, 0, 0

    def _write(self, step: int, variables: Variables, record: dict[str, Any], **how: Any) -> None:
        kept = {
            name: variable for name, variable in variables.items() if name not in self._excluded
        }
        names = {"excluded": sorted(variables.keys() - kept.keys()), "acting": list(self._acting())}
        self._checkpoints.save(step, kept, record | names, **how)

    def is_overdue(self) -> bool:
        """Whether the clock calls for a checkpoint."""
        return self._settings.checkpoint_every is None and time.monotonic() >= self._due_at

    def save(self, step: int, **record: Any) -> None:
        """Writes a checkpoint to resume from, once for each step."""
        if step != self._saved_step:
            start = time.monotonic()
            self._write(step, self._variables, record, keep=self._settings.keep_checkpoints)
            self._due_at = start + max(
                _LEAST_SECONDS, _TRAINING_PER_SAVE * (time.monotonic() - start)
            )
            self._saved_step = step

    def offer(self, step: int, score: float) -> None:
        """Keeps the weights if no earlier ones scored higher."""
        if score > self.best_score or not self.best_step:
            self.improved_step = step
        if score >= self.best_score:
            self.best_step = step
            self.score_best(score)

    def score_best(self, score: float) -> None:
        """Writes the present weights as those of `best_step`, with this score."""
        record = {"score": score, "since": self.improved_step}
        self._write(self.best_step, self._learned | self._acting(), record, best=True)
        self.best_score = score

    @contextlib.contextmanager
    def best_weights(self) -> Iterator[None]:
        """A block in which the agent has the weights of the best checkpoint."""
        best = self._checkpoints.best()
        assert best
        names = best.shapes().keys() & self._variables.keys()
        present = {name: tf.identity(tensorflow_variable(self._variables[name])) for name in names}
        try:
            assign_all(self._variables, best.read(names), best.path)
            yield
        finally:
            assign_all(self._variables, present, "the run")

    def retire_best(self) -> None:
        """Keeps the best checkpoint under another name, since its score ranks nothing any more."""
        if best := self._checkpoints.best():
            self._checkpoints.set_aside(best, "former")
        self.best_score, self.best_step, self.improved_step = -math.inf, 0, 0

    def _load(self, checkpoint: Checkpoint) -> list[str]:
        """Loads what it can, and returns the names that stay fresh."""
        saved, excluded = checkpoint.shapes(), checkpoint.record().get("excluded", [])
        if lost := [name for name in self._learned if name not in saved and name not in excluded]:
            raise UsageError(
                f"{checkpoint.path} lacks {summarize(lost)}. It was saved from another network."
            )
        # Half of an optimizer or of a replay is worse than none.
        broken = {
            name.split("/")[0]
            for name in self._variables
            if name not in saved and name not in self._learned
        }
        names = [
            name
            for name in self._variables
            if name in saved and (name in self._learned or name.split("/")[0] not in broken)
        ]
        assign_all(self._variables, checkpoint.read(names), checkpoint.path)
        loaded = set(names)
        return [name for name in self._variables if name not in loaded]

    def restore(self, warn: Callable[[str], None]) -> tuple[Checkpoint, list[str]] | None:
        """Loads the newest whole checkpoint. Returns it with the names that stay fresh."""
        if best := self._checkpoints.best():
            try:
                best.read(best.shapes())
                self.best_score, self.best_step = float(best.record()["score"]), best.step
                since = best.record().get("since")
                self.improved_step = since if isinstance(since, int) else best.step
            except Damaged as error:
                warn(f"{error} The next evaluation replaces it.")
                self._checkpoints.set_aside(best)
        damaged: list[tuple[Checkpoint, Damaged]] = []
        for checkpoint in self._checkpoints.newest_first():
            try:
                fresh = self._load(checkpoint)
            except Damaged as error:
                damaged.append((checkpoint, error))
                continue
            for other, error in damaged:
                warn(f"{error} Going back to step {checkpoint.step:,}.")
                self._checkpoints.set_aside(other)
            self._saved_step = checkpoint.step
            return checkpoint, fresh
        if damaged:
            raise UsageError(f"{damaged[0][1]} No earlier one is whole. Use another --logdir.")
        return None
