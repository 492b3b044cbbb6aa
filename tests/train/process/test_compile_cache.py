import os
import subprocess
import sys
import textwrap

import keras
import numpy as np
import pytest
import tensorflow as tf

from lockstep.data import scan
from lockstep.train.process import compile_cache, programs, startup


def program(factor=2.0):
    """A new copy of one program, whose layers and functions have other names each time."""
    layer, total = keras.layers.Dense(2, kernel_initializer="ones"), tf.Variable(0.0)
    layer.build((None, 2))

    def function(rows):
        row = tf.zeros([1, 2])
        last, _ = scan(lambda sums, row: (sums + layer(row), row), row, rows, outputs=row)
        return total.assign_add(factor * tf.reduce_sum(last))

    startup.tune_xla(is_small=True)
    call = programs.prepared(function, [tf.TensorSpec([3, 1, 2])])
    return lambda: float(call(np.ones((3, 1, 2))))


def run_anew(factor=2.0):
    """As a new process would, since entering a run frees what XLA holds in memory."""
    programs._cache._empty()
    return program(factor)()


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_CACHE", str(tmp_path))
    return tmp_path / "programs"


@pytest.fixture
def packed(monkeypatch):
    """The archives that were written, each after compiling."""
    paths, pack = [], compile_cache._pack
    monkeypatch.setattr(
        compile_cache, "_pack", lambda *given: paths.append(given[1]) or pack(*given)
    )
    return paths


def test_a_program_is_known_by_what_it_computes(store, packed):
    assert [run_anew(), run_anew(), run_anew(3.0)] == [24, 24, 36]
    assert sorted(packed) == sorted(store.iterdir())
    assert len(packed) == 2


def test_copies_of_a_program_keep_their_own_variables_and_outlive_each_other(store):
    first, second = program(), program()
    assert [first(), first(), second()] == [24, 48, 24]
    del first
    assert second() == 48


def test_another_processor_or_version_compiles_anew(store, packed, monkeypatch):
    run_anew()
    monkeypatch.setattr(compile_cache, "compiler", lambda: "another")
    run_anew()
    assert len(set(packed)) == 2


@pytest.mark.parametrize("damage", ["cut", "empty", "flipped", "swapped", "writable"])
def test_a_damaged_archive_is_compiled_anew(store, packed, damage):
    run_anew(), run_anew(3.0)
    path, other = packed
    content = bytearray(path.read_bytes())
    flipped = content[:500] + bytes([content[500] ^ 1]) + content[501:]
    kinds = {"cut": content[:-40], "empty": b"", "flipped": flipped, "swapped": other.read_bytes()}
    path.write_bytes(kinds.get(damage, content))
    path.chmod(0o666 if damage == "writable" else 0o600)
    assert [run_anew(), run_anew()] == [24, 24]
    assert packed == [path, other, path]


@pytest.mark.parametrize("why", ["off", "others may write", "a file is in the way"])
def test_a_cache_that_cannot_be_used_is_left_alone(store, packed, monkeypatch, why):
    if why == "off":
        monkeypatch.setenv("LOCKSTEP_CACHE", "off")
    elif why == "others may write":
        store.mkdir()
        store.chmod(0o777)
    else:
        store.touch()
    assert (run_anew(), packed) == (24, [])


def test_trimming_drops_the_archives_used_longest_ago_and_nothing_else(store, monkeypatch):
    store.mkdir()
    paths = [store / f"lockstep_{number:040}.zip" for number in range(4)] + [store / "notes.zip"]
    for path, age in zip(paths, (2, 0, 3, 1, 9), strict=True):
        path.write_bytes(bytes(10))
        os.utime(path, (100 - age, 100 - age))
    monkeypatch.setattr(compile_cache, "MAX_BYTES", 25)
    compile_cache.trim(store)
    assert set(store.iterdir()) == {paths[1], paths[3], paths[4]}


def test_processes_share_it_at_once_import_little_and_leave_nothing(store, tmp_path):
    code = """
        import os, sys
        from lockstep.train import Trainer
        from lockstep.train.process import programs, startup
        import keras, tensorflow as tf

        startup.tune_xla(is_small=True)
        assert float(programs.prepared(tf.square, [tf.TensorSpec([])])(3.0)) == 9
        assert "lockstep" not in os.environ["TF_XLA_FLAGS"]
        assert not {"scipy.signal", "matplotlib.pyplot", "cv2"} & sys.modules.keys()
        from keras.src.utils.audio_dataset_utils import signal
        assert len(signal.resample([1.0, 2.0], 4)) == 4
    """
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-c", textwrap.dedent(code)]
    variables = os.environ | {"TMPDIR": str(scratch)}
    processes = [subprocess.Popen(command, env=variables) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [path.suffix for path in store.iterdir()] == [".zip"]
    assert not list(scratch.iterdir())
