"""The record of a run: `metrics.jsonl`, and the same numbers for TensorBoard."""

import contextlib
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ...data.errors import UsageError
from ...data.files.outputs import write_text, writing
from ..storage.folder import RunFolder
from ..storage.tensorflow_paths import disk_errors, plain_name
from .reader import read_rows

_BINS = 30


def _plain(name: str, value: object) -> Any:
    """A row's value as JSON has it. A hook may give NumPy's numbers, or tensors."""
    try:
        return json.loads(json.dumps(value, default=lambda array: np.asarray(array).tolist()))
    except TypeError, ValueError, RecursionError:
        raise UsageError(f"A hook set {name} to {value!r:.80}, which is not a number.") from None


class Logs:
    """Appends rows, having dropped those after `step`, which a resumed run will write again."""

    def __init__(self, folder: RunFolder, step: int, settings: Mapping[str, Any]) -> None:
        kept = (
            [row for row in read_rows(folder.metrics) if row["step"] <= step]
            if step and folder.metrics.exists()
            else []
        )
        self._folder = folder.path
        write_text(folder.metrics, "".join(json.dumps(row) + "\n" for row in kept))
        with self._writing(), plain_name(folder.path) as name:
            self._events = tf.io.TFRecordWriter(str(_event_file(name)))
            self._rows = folder.metrics.open("a", encoding="utf-8")
        self._add(0, file_version="brain.Event:2")
        # TensorBoard forgets what it had read from this step on.
        self._add(
            step + 1, session_log=tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        )
        self._add(step, summary=_hyperparameters(settings))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with writing(self._folder), disk_errors():
            yield

    def _add(self, step: int, **content: Any) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), step=step, **content)
        with self._writing():
            self._events.write(event.SerializeToString())

    def write(self, row: Mapping[str, Any]) -> None:
        """Adds a row, whose `step` says when."""
        row = {str(name): _plain(name, value) for name, value in row.items()}
        row = {
            name: value
            for name, value in row.items()
            if not isinstance(value, float) or math.isfinite(value)
        }
        values = [
            {"tag": name, "simple_value": float(value)}
            for name, value in row.items()
            if name != "step" and isinstance(value, int | float)
        ]
        self._add(row["step"], summary={"value": values})
        with self._writing():
            self._rows.write(json.dumps(row) + "\n")
            self._rows.flush()
            self._events.flush()

    def histograms(self, step: int, arrays: Mapping[str, np.ndarray]) -> None:
        """Shows each array's distribution in TensorBoard."""
        values = []
        for name, array in arrays.items():
            array = np.asarray(array, np.float64)
            counts, edges = np.histogram(array, _BINS)
            histogram = {
                "min": array.min(),
                "max": array.max(),
                "num": array.size,
                "sum": array.sum(),
            }
            values.append(
                {"tag": name, "histo": histogram | {"bucket_limit": edges[1:], "bucket": counts}}
            )
        self._add(step, summary={"value": values})

    def close(self) -> None:
        # Each row was flushed, so a failure here has been reported already.
        for file in (self._events, self._rows):
            with contextlib.suppress(OSError, tf.errors.OpError):
                file.close()


def _event_file(folder: Path) -> Path:
    # TensorBoard reads files in the order of their names.
    return folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()  # A path need not be valid UTF-8.


def _hyperparameters(settings: Mapping[str, Any]) -> tf.compat.v1.Summary:
    from tensorboard.plugins.hparams import summary_v2

    plain = {
        name: value if isinstance(value, int | float) else _as_text(value)
        for name, value in settings.items()
    }
    return tf.compat.v1.Summary.FromString(summary_v2.hparams_pb(plain).SerializeToString())
