import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import probes
import pytest

from lockstep.data import UsageError
from lockstep.train import Run
from lockstep.train.logs.reader import read_rows
from lockstep.train.storage import checkpoints


def last(folder):
    checkpoint = checkpoints.Checkpoints(folder / "checkpoints").newest_first()[0]
    return checkpoint.read(checkpoint.shapes())


def without_times(folder):
    return [
        {name: value for name, value in row.items() if "second" not in name}
        for row in read_rows(folder / "metrics.jsonl")
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"agent": "a3c", "recurrent_size": 4},
        {"agent": "reinforce"},
        {"agent": "dqn", "prioritized": True, "frame_stack": 2},
        {"agent": "sac", "env": "Pendulum-v1"},
        *(
            pytest.param(settings, marks=pytest.mark.slow)
            for settings in [
                *({"agent": name, "env": "Pendulum-v1"} for name in ("td3", "tqc", "crossq")),
                *({"agent": name} for name in ("qrdqn", "sac")),
                {"agent": "c51", "noisy": True, "support": (0, 0.1)},
                {"agent": "pqn", "recurrent_size": 4},
            ]
        ),
    ],
    ids=lambda settings: settings["agent"],
)
def test_an_interrupted_run_ends_like_an_unbroken_one(fit, tmp_path, capsys, settings):
    # Going back to an earlier checkpoint of a finished run is the same as having died after it.
    fit(logdir=tmp_path / "whole", steps=512, checkpoint_every=256, **settings)
    broken = Path(shutil.copytree(tmp_path / "whole", tmp_path / "broken"))
    data = next((broken / "checkpoints" / "512").glob("*.data-*"))
    os.truncate(data, data.stat().st_size // 2)
    fit(logdir=broken, steps=512, checkpoint_every=256, **settings)
    assert "damaged" in capsys.readouterr().err
    probes.assert_same(last(broken), last(tmp_path / "whole"))
    assert without_times(broken) == without_times(tmp_path / "whole")


@pytest.mark.slow
def test_signals_save_and_a_kill_loses_nothing(lockstep, tmp_path):
    flags = [
        "--env=CartPole-v1",
        "--steps=100000",
        "--num_epochs=2",
        "--hidden_sizes=8",
        "--eval_every=0",
        "--checkpoint_every=4096",
    ]
    lockstep("train", *flags, "--logdir=whole")
    metrics = tmp_path / "broken" / "metrics.jsonl"
    for number, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)):
        rows = len(read_rows(metrics)) if metrics.exists() else 0
        command = [sys.executable, "-m", "lockstep.train.train", *flags, "--logdir=broken"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
            while process.poll() is None and (
                not metrics.exists() or len(read_rows(metrics)) < rows + 5
            ):
                time.sleep(0.005)
            process.send_signal(number)
            assert ("saved" in process.stdout.read()) == (number != signal.SIGKILL)
        assert process.returncode == status
    assert "Resuming" in lockstep("train", *flags, "--logdir=broken").stdout
    probes.assert_same(last(tmp_path / "broken"), last(tmp_path / "whole"))
    assert [row["step"] for row in read_rows(metrics)] == [
        row["step"] for row in without_times(tmp_path / "whole")
    ]


def test_changes_are_applied_and_shown_or_refused(fit, trainer, tmp_path, capsys):
    run = {
        "logdir": tmp_path / "run",
        "agent": "dqn",
        "simulator": "gymnasium",
        "keep_checkpoints": 2,
        "checkpoint_every": 64,
    }
    fit(**run)
    files = {path: path.read_bytes() for path in run["logdir"].rglob("*") if path.is_file()}
    for change, message in [
        ({"agent": "sac"}, "holds a dqn run"),
        ({"env": "Acrobot-v1"}, "env=Acrobot-v1"),
        ({"hidden_sizes": 32}, "hidden_sizes"),
    ]:
        with pytest.raises(UsageError, match=message):
            fit(**run | change)
    assert files == {path: path.read_bytes() for path in run["logdir"].rglob("*") if path.is_file()}
    live = trainer(**run, steps=512, learning_rate=0.01)
    with pytest.raises(UsageError, match="Another trainer"):
        trainer(**run)
    live.train()
    output = capsys.readouterr().out
    assert "steps from 256 to 512. Schedules are rescaled" in output
    assert "learning_rate from 0.001 to 0.01" in output
    assert read_rows(run["logdir"] / "metrics.jsonl")[4]["agent/learning_rate"] == pytest.approx(
        0.01 * (1 - 320 / 512)
    )
    assert sorted(path.name for path in (run["logdir"] / "checkpoints").iterdir()) == ["448", "512"]
    assert np.sum(last(run["logdir"])["replay/usable"]) == 512


def test_a_full_disk_leaves_the_earlier_checkpoint_and_a_flipped_bit_is_noticed(
    tmp_path, monkeypatch
):
    import tensorflow as tf

    store, variables = (
        checkpoints.Checkpoints(tmp_path),
        {"policy/0/kernel": tf.Variable(np.arange(100.0))},
    )
    store.save(1, variables, {})

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match=r"No space left on device\. The earlier ones are whole"):
        store.save(2, variables, {})
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    data = next((tmp_path / "1").glob("*.data-*"))
    data.write_bytes(data.read_bytes()[:-1] + b"\1")
    with pytest.raises(checkpoints.Damaged):
        store.newest_first()[0].read(variables)


def test_a_folder_of_other_files_is_left_alone(fit, tmp_path):
    (tmp_path / "config.json").write_text('{"mine": 1}')
    with pytest.raises(UsageError, match="not written by Lockstep"):
        fit(logdir=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


def test_a_run_of_format_1_still_opens_and_resumes(tmp_path):
    from lockstep.train import fit

    folder = Path(
        shutil.copytree(Path(__file__).parents[1] / "storage" / "format_1", tmp_path / "run")
    )
    stored = last(folder)
    probes.assert_same(
        probes.weights(Run(folder, "last").agent),
        {name: stored[name] for name in probes.weights(Run(folder).agent)},
    )
    assert Run(folder).evaluate(5)["return_mean"] > 100
    rows = read_rows(folder / "metrics.jsonl")
    fit(logdir=folder, steps=rows[-1]["step"] + 1)
    assert read_rows(folder / "metrics.jsonl")[:-1] == rows
    assert last(folder)["optimizer/policy/updates"] > stored["optimizer/policy/updates"]
