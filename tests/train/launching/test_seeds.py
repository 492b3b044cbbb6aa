import json
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import gymnasium
import numpy as np
import probes
import psutil
import pytest
from scipy import stats

from lockstep.data import UsageError
from lockstep.train import Run, Trainer, evaluate_runs, fit, summarize_runs

SMALL = {"agent": "a2c", "env": "CartPole-v1", "steps": 512, "hidden_sizes": 8, "eval_every": 256}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]


def test_workers_train_each_seed_as_it_trains_alone_and_commands_take_the_folder(
    lockstep, tmp_path
):
    output = lockstep("train", *FLAGS, "--logdir=many", "--seeds=3,1,2", "--parallel=2")
    assert "3 seeds of 512 steps, 2 at a time" in output.stdout
    assert not output.stderr
    alone = fit(**SMALL, seed=2, logdir=tmp_path / "alone", quiet=True)
    probes.assert_same(
        probes.weights(Run(tmp_path / "many/seed_2").agent), probes.weights(alone.agent)
    )

    scores = list(map(float, re.findall(r"Seed \d: return_mean ([\d.]+)", output.stdout)))
    closing = re.search(r"over 3 seeds: (\S+) \(95% interval (\S+) to (\S+)\)\.$", output.stdout)
    interval = stats.t.interval(0.95, 2, np.mean(scores), stats.sem(scores))
    assert list(map(float, closing.groups())) == pytest.approx(
        [np.mean(scores), *interval], abs=0.02
    )

    report = json.loads(lockstep("report", "--logdir=many", "--json").stdout)
    assert (tmp_path / report["output"]).exists()
    assert [row["iqm"] for row in report["summary"]] == [
        row["iqm"] for row in summarize_runs(tmp_path / "many")
    ]
    runs = evaluate_runs(tmp_path / "many", episodes=2)["runs"]
    assert [Path(run["logdir"]).name for run in runs] == ["seed_1", "seed_2", "seed_3"]
    assert "such as many/seed_1" in lockstep("export", "--logdir=many", check=False).stderr
    assert "give --seeds=1,2,3" in lockstep("train", "--logdir=many", check=False).stderr


def test_workers_have_what_the_script_set_up(tmp_path):
    (tmp_path / "rules.py").write_text('PAY = {"step": 1}\nLENGTH = 3\n')
    script = """
        import gymnasium, os, rules, threading
        from lockstep.agents import AGENTS, A2c, A2cSettings, Entry
        from lockstep.train import fit

        class Paid(gymnasium.Env):
            observation_space = action_space = gymnasium.spaces.Discrete(2)
            def reset(self, *, seed=None, options=None):
                self.age = 0
                return 0, {}
            def step(self, action):
                self.age += 1
                return 0, rules.PAY["step"], self.age == rules.LENGTH, False, {"pid": os.getpid()}

        class Mine(A2c):
            pass

        rules.PAY["step"], rules.LENGTH = 7, 5
        gymnasium.register("Paid-v0", "__main__:Paid")
        gymnasium.register("Unused-v0", Paid, kwargs={"lock": threading.Lock()})
        AGENTS["mine"] = Entry("__main__:Mine", A2cSettings)
        runs = fit(agent="mine", env="Paid-v0", steps=99, seeds=range(2), parallel=2, logdir="runs")
        assert [run.evaluate(1)["return_mean"] for run in runs] == [35, 35]
        assert f'"eval/info/pid": {os.getpid()}.' not in open("runs/seed_0/metrics.jsonl").read()
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "return_mean over 2 seeds: 35 " in result.stdout


def test_a_signal_saves_every_run_and_the_same_command_resumes(tmp_path, capsys):
    flags = [*FLAGS, "--steps=100000000", "--log_every=256", "--seeds=0,1", "--parallel=2"]
    command = [Path(sys.executable).with_name("lockstep"), "train", f"--logdir={tmp_path}", *flags]
    logs = [tmp_path / f"seed_{seed}" / "metrics.jsonl" for seed in (0, 1)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not all(log.exists() and log.read_text() for log in logs):
            time.sleep(0.1)
        workers = process.children()
        process.send_signal(signal.SIGINT)
        assert "The same command resumes" in process.communicate()[0]
    assert process.returncode == 130
    assert not any(worker.is_running() for worker in workers)
    hooks = [lambda trainer, row: trainer.stop()]
    fit(logdir=tmp_path, seeds=[0, 1], hooks=hooks)
    assert len(re.findall(r"Seed \d: resuming from step", capsys.readouterr().out)) == 2


def test_a_seed_that_fails_lets_the_others_finish_and_leaves_no_mean(tmp_path, capsys):
    def poison(trainer, row):
        if trainer.config.run.seed == 0:
            trainer.agent.live["learning_rate"].assign(np.inf)

    with pytest.raises(UsageError, match=r"1 of 2 seeds failed \(0\)"):
        fit(**SMALL, logdir=tmp_path, seeds=[0, 1], hooks=[poison])
    output = capsys.readouterr()
    assert "diverged" in output.err
    assert "Seed 1: return_mean" in output.out
    assert "over 2 seeds" not in output.out


def test_a_new_seed_is_refused_other_settings_than_its_siblings_have(tmp_path):
    fit(**SMALL, logdir=tmp_path, seeds=[0], learning_rate=0.5, quiet=True)
    for seeds in ([0, 1], [1]):
        with pytest.raises(UsageError, match=r"Seed 1 would have learning_rate=0.001, but seed 0"):
            fit(**SMALL, logdir=tmp_path, seeds=seeds, parallel=1, quiet=True)
    assert not (tmp_path / "seed_1" / "config.json").exists()


def test_what_cannot_be_sent_to_workers_trains_here(tmp_path, capsys):
    env = gymnasium.vector.SyncVectorEnv([probes.DelayedChoice] * 2)
    assert len(fit(**SMALL | {"env": env}, logdir=tmp_path, seeds=[0, 1], parallel=2)) == 2
    assert "take turns here" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"seeds": "1,2,1"}, "seeds has 1 twice"),
        ({"seeds": [1], "seed": 2}, "not both"),
        ({"seeds": range(1001)}, "the most is 1,000"),
        ({"seeds": [-1]}, "too small"),
        ({"seeds": [1, 2], "replicas": 2}, "no replicas"),
        ({"parallel": 2}, "it needs seeds"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, given, message):
    with pytest.raises(UsageError, match=message):
        fit(**SMALL, logdir=tmp_path / "runs", **given)
    assert not (tmp_path / "runs").exists()


def test_a_trainer_takes_no_seeds(tmp_path):
    with pytest.raises(UsageError, match="works through fit"):
        Trainer(**SMALL, logdir=tmp_path, seeds=[0, 1])
