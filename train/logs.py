"""The record of a run: `metrics.jsonl`, and the same numbers for TensorBoard."""

import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..data.outputs import write_text
from .folder import RunFolder
from .metric_rows import read_rows

_BINS = 30


class Logs:
    """Appends rows, having dropped those after `step`, which a resumed run will write again."""

    def __init__(self, folder: RunFolder, step: int, settings: Mapping[str, Any]) -> None:
        kept = (
            [row for row in read_rows(folder.metrics) if row["step"] <= step]
            if step and folder.metrics.exists()
            else []
        )
        write_text(folder.metrics, "".join(json.dumps(row) + "\n" for row in kept))
        self._rows = folder.metrics.open("a", encoding="utf-8")
        self._events = tf.io.TFRecordWriter(str(_event_file(folder.path)))
        self._add(0, file_version="brain.Event:2")
        # TensorBoard forgets what it had read from this step on.
        self._add(
            step + 1, session_log=tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        )
        self._add(step, summary=_hyperparameters(settings))

    def _add(self, step: int, **content: Any) -> None:
        self._events.write(
            tf.compat.v1.Event(wall_time=time.time(), step=step, **content).SerializeToString()
        )

    def write(self, row: Mapping[str, Any]) -> None:
        """Adds a row, whose `step` says when."""
        row = {
            name: value
            for name, value in row.items()
            if not isinstance(value, float) or math.isfinite(value)
        }
        self._rows.write(json.dumps(row) + "\n")
        self._rows.flush()
        values = [
            {"tag": name, "simple_value": value}
            for name, value in row.items()
            if name != "step" and isinstance(value, int | float)
        ]
        self._add(row["step"], summary={"value": values})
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
        self._events.close()
        self._rows.close()


def _event_file(folder: Path) -> Path:
    # TensorBoard reads files in the order of their names.
    return folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"


def _hyperparameters(settings: Mapping[str, Any]) -> Any:
    from tensorboard.plugins.hparams import summary_v2

    plain = {
        name: value if isinstance(value, int | float | str) else json.dumps(value)
        for name, value in settings.items()
    }
    return tf.compat.v1.Summary.FromString(summary_v2.hparams_pb(plain).SerializeToString())
