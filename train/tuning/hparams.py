"""What TensorBoard's HParams tab needs, beyond the settings that each trial's run has logged."""

import math
import time
from collections.abc import Iterable
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2
from tensorboard.summary.writer.record_writer import RecordWriter

from ...data.files.outputs import new_file

_SCORE = "tune/score"
# TensorBoard reads files in the order of their names, so this one comes after a run's own.
_FILE = "events.out.tfevents.tune"


def _write(folder: Path, summary: Summary) -> None:
    with new_file(folder / _FILE, reserved=True) as partial, partial.open("wb") as file:
        for content in ({"file_version": "brain.Event:2"}, {"summary": summary}):
            RecordWriter(file).write(Event(wall_time=time.time(), **content).SerializeToString())


def write_columns(folder: Path, names: Iterable[str]) -> None:
    """Has the tab show only these settings, and the score."""
    columns = [summary_v2.HParam(name) for name in names]
    _write(folder, summary_v2.hparams_config_pb(columns, [summary_v2.Metric(_SCORE)]))


def write_score(folder: Path, score: float) -> None:
    """Adds a trial's score to its run, if it has one."""
    if math.isfinite(score):
        _write(folder, Summary(value=[{"tag": _SCORE, "simple_value": score}]))
