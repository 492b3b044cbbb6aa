"""Every output appears whole or not at all, under any name, and over nothing but our own."""

import functools
import os
import resource
import shutil
import signal
from pathlib import Path

import gymnasium
import pytest
import tensorflow as tf
from PIL import Image

from lockstep.data import UsageError
from lockstep.data.files import outputs
from lockstep.train import Run, evaluate_runs, plot_curves, sweep_runs
from lockstep.train.storage import checkpoints

TINY = {"agent": "a2c", "num_envs": 2, "unroll_length": 2, "steps": 4, "debug": True}


@pytest.fixture
def run(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "storage" / "format_1", tmp_path / "run")
    return Run(folder, max_episode_steps=3)


def writers(run):
    curves = functools.partial(plot_curves, run.folder.path)
    return {
        **dict.fromkeys(["a.mp4", "a.gif"], run.visualize),
        **dict.fromkeys(["a.png", "a.jpg", "a.svg", "a.pdf"], curves),
        "a.tflite": run.export,
        "b.png": lambda path: sweep_runs([run], path, [0], [1], 1),
    }


def test_a_file_replaces_our_own_but_not_the_users_and_goes_through_no_link(run, tmp_path):
    for name, write in writers(run).items():
        ours, theirs, link = (tmp_path / f"{kind}_{name}" for kind in ("ours", "theirs", "link"))
        theirs.write_text("mine")
        link.symlink_to(write(ours) and ours)
        write(ours)
        for path in (theirs, link):
            with pytest.raises(UsageError, match="give another --output"):
                write(path)
        assert (theirs.read_text(), link.is_symlink()) == ("mine", True)
    assert Image.open(tmp_path / "ours_a.gif").n_frames == 3


def test_an_export_keeps_the_users_files_and_spares_other_models(run, tmp_path):
    policy = run.export(tmp_path / "policy")
    mine = [policy / "assets" / "labels.txt", policy / "assets.extra" / "warmup", policy / "notes"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    run.export(policy)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert "serving_default" in tf.saved_model.load(str(policy)).signatures
    theirs = tf.Module()
    theirs.value = tf.Variable(3.0)
    for folder in (tmp_path / "classifier", policy):
        tf.saved_model.save(theirs, str(folder))
        with pytest.raises(UsageError, match="not an earlier output"):
            run.export(folder)
        assert tf.saved_model.load(str(folder)).value == 3


def test_an_export_fills_a_folder_that_cannot_be_renamed(run, tmp_path):
    (tmp_path / "mount" / "lost+found").mkdir(parents=True)
    before = (tmp_path / "mount").stat().st_ino
    assert (run.export(tmp_path / "mount") / "saved_model.pb").exists()
    assert (tmp_path / "mount").stat().st_ino == before


def test_a_name_for_another_format_is_refused(run, tmp_path):
    with pytest.raises(UsageError, match=r"no \.keras file"):
        run.export(tmp_path / "policy.keras")
    with pytest.raises(UsageError, match=r"not a \.npz file"):
        run.record(tmp_path / "episodes.npz")


def test_when_writing_fails_the_earlier_output_stays_and_one_message_says_why(run, fit, tmp_path):
    wanted = writers(run) | {"policy": run.export}
    for name, write in wanted.items():
        write(tmp_path / name)
    before = {name: (tmp_path / name).read_bytes() for name in outputs.files_in(tmp_path)}
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    errors = []
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        for name, write in wanted.items():
            try:
                errors.append(f"{write(tmp_path / name)} was written")
            except UsageError as error:
                errors.append(str(error))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert all(error.startswith("Could not write") and "\n" not in error for error in errors), (
        errors
    )
    assert before == {name: (tmp_path / name).read_bytes() for name in outputs.files_in(tmp_path)}


@pytest.mark.parametrize("name", ["ppo_[64, 64]", "a*b?\\c %s {é}", os.fsdecode(b"latin\xe9")])
@pytest.mark.slow
def test_any_name_that_the_system_allows_works(fit, tmp_path, capsys, name):
    folder = tmp_path / name
    fit(**TINY, eval_every=4, max_episode_steps=3, logdir=folder)
    run = fit(**TINY | {"steps": 8}, eval_every=4, logdir=folder)
    fit(**TINY, init_from=folder)
    assert run.evaluate(1)["length_mean"] == 3
    assert (run.export(folder / name) / "variables" / "variables.index").exists()
    assert run.export(folder / f"{name}.tflite").exists()
    assert run.visualize(folder / f"{name}.mp4").exists()
    assert plot_curves(folder, folder / f"{name}.png").exists()
    assert all(
        "Load it under another name" in line for line in capsys.readouterr().err.splitlines()
    )


def test_links_in_someone_elses_run_lead_no_write_outside(run, tmp_path):
    from lockstep.train import fit

    outside, folder = tmp_path / "outside", run.folder.path
    outside.mkdir()
    for name in ("metrics.jsonl", "hyper.txt", "config.json", "curves.png", ".lock"):
        if (folder / name).exists():
            (folder / name).rename(outside / name)
        else:
            (outside / name).write_text("mine")
        (folder / name).symlink_to(outside / name)
    before = {path: path.read_bytes() for path in outside.iterdir()}
    plot_curves(folder, folder / "curves.png")
    fit(logdir=folder, steps=13_000, learning_rate=0.5, eval_episodes=1)
    (folder / "export").symlink_to(outside)
    with pytest.raises(UsageError, match="is a link"):
        run.export(folder / "export")
    (folder / "videos").symlink_to(outside)
    with pytest.raises(UsageError, match="through no link"):
        fit(logdir=folder, steps=20_000)
    assert before == {path: path.read_bytes() for path in outside.iterdir()}


def test_a_checkpoint_that_may_not_be_read_is_not_called_damaged(run, monkeypatch):
    def denied(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    checkpoint = checkpoints.Checkpoints(run.folder.checkpoints).best()
    monkeypatch.setattr(Path, "open", denied)
    with pytest.raises(UsageError, match="Permission denied") as caught:
        checkpoint.shapes()
    assert not isinstance(caught.value, checkpoints.Damaged)


def test_outputs_stay_put_when_an_environment_changes_the_directory(fit, tmp_path, monkeypatch):
    def make():
        os.chdir(tmp_path / "simulator")
        return gymnasium.make("CartPole-v1", max_episode_steps=2, render_mode="rgb_array")

    (tmp_path / "simulator").mkdir()
    monkeypatch.chdir(tmp_path)
    run = fit(env=make, logdir="run", eval_episodes=1, **TINY)
    assert evaluate_runs([run], 1)["runs"][0]["logdir"] == "run"
    for name, write in (("a.gif", run.visualize), ("episodes-v0", run.record)):
        os.chdir(tmp_path)
        write(name, 1)
        assert (tmp_path / name).exists()
    assert not any((tmp_path / "simulator").iterdir())
