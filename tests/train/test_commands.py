import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
import weakref

import imageio.v3 as iio
import numpy as np
import pytest

from lockstep.data import UsageError
from lockstep.train import evaluate_runs, fit, plot_curves, sweep_runs
from lockstep.train.binary import Command, ReadOptions
from lockstep.train.cli import COMMANDS
from lockstep.train.outputs.charts import mean_and_range
from lockstep.train.storage.checkpoints import Checkpoints


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    small = {
        "agent": "a2c",
        "env": "CartPole-v1",
        "steps": 2560,
        "eval_episodes": 2,
        "max_episode_steps": 20,
    }
    return [
        fit(logdir=folder / f"$seed_{seed}$", seed=seed, video_every=2560 * seed, **small)
        for seed in (0, 1)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean train?"),
        (["train", "--logdir=run", "--evn=CartPole-v1"], "Did you mean --env?"),
        (["train", "--logdir=run", "--env=CartPole-v1", "--agent=pp"], "Did you mean ppo?"),
        (["train", "--env=CartPole-v1"], "--logdir"),
        (["train", "--flagfile=missing"], "missing"),
        (["evaluate", "--logdir=nowhere"], "no run in nowhere"),
    ],
)
def test_a_mistake_gets_a_line_on_stderr_and_makes_nothing(lockstep, tmp_path, arguments, message):
    result = lockstep(*arguments, check=False)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_help_lists_commands_and_flags(lockstep):
    assert all(name in lockstep("--help").stdout for name in COMMANDS)
    assert "--checkpoint_exclude" in lockstep("train", "--help").stdout


def test_json_is_all_that_evaluate_prints_for_several_runs(lockstep, runs, tmp_path):
    (tmp_path / "flags").write_text("--episodes=3\n--json\n")
    result = lockstep(
        "evaluate", "--flagfile=flags", "--logdir", *(run.folder.path for run in runs)
    )
    scores = json.loads(result.stdout)
    assert (scores, result.stderr) == (evaluate_runs(runs, 3), "")
    assert scores["return_mean"] == np.mean([own["return_mean"] for own in scores["runs"]])


def test_what_the_users_code_prints_stays_out_of_the_json(capsys):
    ReadOptions(logdir="run", json=True).show((print("noise") or {"a": 1}, "") for _ in range(1))
    assert tuple(capsys.readouterr()) == ('{"a": 1}\n', "noise\n")


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_a_video_has_a_moving_picture_for_each_step(runs, tmp_path, suffix):
    frames = np.array(list(iio.imiter(runs[0].visualize(tmp_path / f"-a b{suffix}"))))
    assert len(frames) == runs[0].evaluate(1)["length_mean"]
    assert frames.shape[1:3] == (400, 1000)
    assert np.abs(frames[0, :, :600].astype(int) - frames[-1, :, :600]).max() > 100


def test_training_films_itself_and_evaluation_plays_live(runs, monkeypatch):
    assert [path.name for path in (runs[1].folder.path / "videos").iterdir()] == ["2560.mp4"]
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert runs[0].evaluate(1, render=True) == runs[0].evaluate(1)


def test_a_sweep_charts_every_pair(runs, tmp_path):
    (rows,) = sweep_runs(runs[:1], tmp_path / "sweep.png", (0, 5), (1, 2), episodes=4).values()
    assert [(row["latency"], row["interval"]) for row in rows] == [(0, 1), (5, 1), (0, 2), (5, 2)]
    assert rows[0]["return_mean"] == runs[0].evaluate(4)["return_mean"]
    assert rows[2]["length_mean"] <= 10
    assert iio.imread(tmp_path / "sweep.png").std() > 0


def test_a_report_draws_runs_whatever_their_names(lockstep, runs, tmp_path):
    lockstep("report", "--output=curves.svg", *(f"--logdir={run.folder.path}" for run in runs))
    assert "$seed_0$" in (tmp_path / "curves.svg").read_text()
    with pytest.raises(UsageError, match=r"Did you mean agent/entropy\?"):
        plot_curves(runs[0].folder.path, tmp_path / "other.png", ["agent/entrpy"])


def test_a_band_spans_the_curves_that_reach_each_step():
    found = mean_and_range([np.array([[0, 0], [2, 2]]), np.array([[1, 3], [3, 3]])])
    assert np.array(found).tolist() == [[0, 1, 2, 3], [0, 2, 2.5, 3], [0, 1, 2, 3], [0, 3, 3, 3]]


def test_a_real_tensorboard_server_shows_scalars_histograms_and_hparams(runs):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        for _ in range(600):
            try:
                if found := json.load(opener.open(f"http://127.0.0.1:{port}/data/plugin/{path}")):
                    return found
            except OSError:
                pass
            time.sleep(0.1)

    flags = [
        f"--logdir={runs[0].folder.path}",
        "--host=127.0.0.1",
        f"--port={port}",
        "--load_fast=false",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "tensorboard.main", *flags], stderr=subprocess.DEVNULL
    ) as server:
        try:
            assert {"weights/policy/0/kernel", "gradients/policy/0/kernel"} <= get(
                "histograms/tags"
            )["."].keys()
            assert {"train/return_median", "eval/return_mean", "steps_per_second"} <= get(
                "scalars/tags"
            )["."].keys()
            assert "learning_rate" in [
                own["name"] for own in get("hparams/experiment?request=%7B%7D")["hparamInfos"]
            ]
        finally:
            server.kill()


@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt(), 130), (SystemExit(143), 143)])
def test_a_stopped_command_lets_go_of_what_it_held(stop, status):
    held = weakref.WeakSet()

    def main(_):
        emulator = threading.Event()
        held.add(emulator)
        raise stop

    with pytest.raises(SystemExit) as caught:
        Command("train", {}, main)._run([])
    assert (caught.value.code, len(held)) == (status, 0)


def test_inspect_loads_no_tensorflow(fit):
    run = fit(agent="a2c")
    code = "import atexit, sys; atexit.register(lambda: print('tensorflow' in sys.modules))\n"
    code += "from lockstep.train import main; main()"
    command = [sys.executable, "-c", code, "inspect", f"--logdir={run.folder.path}", "--json"]
    listed, has_loaded = subprocess.check_output(command, text=True).splitlines()
    best = Checkpoints(run.folder.checkpoints).candidates()[0]
    assert {row["name"]: tuple(row["shape"]) for row in json.loads(listed)} == best.shapes()
    assert has_loaded == "False"
