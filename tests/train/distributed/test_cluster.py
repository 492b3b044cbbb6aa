"""Real workers, in a network namespace that has only a loopback interface.

Each test runs one of this file's functions there, by starting the file as a program.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import probes
import psutil
import pytest

from lockstep import train
from lockstep.data import UsageError
from lockstep.train.distributed import launcher, tf_config
from lockstep.train.logs.reader import read_rows

CLUSTER = {"worker": ["127.0.0.1:23451", "127.0.0.1:23452"]}
TRAIN = [sys.executable, "-m", "lockstep.train.train", "--env=CartPole-v1", "--logdir=run"]
SMALL = {"preset": "none", "hidden_sizes": (8,), "unroll_length": 16, "eval_every": 0}
REPLAY = {"warmup_steps": 32, "batch_size": 8, "update_interval": 16, "replay_capacity": 256}
AGENTS = {
    "ppo": {"env": "CartPole-v1", "num_minibatches": 1, "num_epochs": 3, "objective": "kl"},
    "a3c": {"env": "CartPole-v1"},
    "reinforce": {"env": "CartPole-v1"},
    "dqn": {"env": "CartPole-v1", **REPLAY},
    "sac": {"env": "Pendulum-v1", **REPLAY},
}
needs_namespace = pytest.mark.skipif(
    launcher.private_network() is None, reason="This system offers no network namespace"
)


@pytest.fixture
def isolated(tmp_path):
    def run(function):
        command = [*launcher.private_network(), sys.executable, __file__, function.__name__]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def start_workers(*commands):
    return [
        subprocess.Popen(
            command,
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": CLUSTER, "task": {"type": "worker", "index": rank}}
                )
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank, command in enumerate(commands)
    ]


def finish(workers, succeed=True):
    outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    assert [worker.returncode == 0 for worker in workers] == [succeed] * len(workers), outputs
    assert not any("Traceback" in output for output in outputs), outputs
    return outputs


def learn_once(trainer, columns):
    """Learns from those columns of one made-up unroll of eight environments."""
    import tensorflow as tf

    from lockstep.data.loops import compiled
    from lockstep.data.transition import Transition

    rng = np.random.default_rng(0)
    before, after = rng.normal(1, 2, (2, 16, 8, 4)).astype(np.float32)
    action, reward = rng.integers(2, size=(16, 8)), rng.normal(size=(16, 8)).astype(np.float32)
    extras = {"sample": (action[..., None].astype(np.int32),), "state": ()}
    unroll = Transition(before, action, reward, *rng.random((2, 16, 8)) < 0.1, after, extras)
    learn = compiled(trainer.agent.learn, xla=False)
    learn(tf.nest.map_structure(lambda leaf: tf.constant(leaf[:, columns]), unroll))
    return probes.weights(trainer.agent)


def work():
    _, rank = tf_config.parse(os.environ["TF_CONFIG"])
    given = SMALL | {"strategy": "multi_worker", "num_envs": 4, "steps": 512}
    with train.Trainer(logdir=f"split{rank}", **given, **AGENTS["ppo"]) as trainer:
        np.savez(f"split{rank}", **learn_once(trainer, slice(4 * rank, 4 * rank + 4)))
    for name, settings in AGENTS.items():
        trainer = train.Trainer(agent=name, logdir=f"{name}{rank}", **given, **settings)
        list(trainer.scores())
        seen = trainer._parts.driver.collector.environment.observation().numpy()
        np.savez(f"{name}{rank}", seen=seen, **probes.weights(trainer.agent))


def two_workers():
    finish(start_workers(*[[sys.executable, __file__, "work"]] * 2))


@needs_namespace
@pytest.mark.slow
def test_replicas_differ_in_experience_yet_learn_as_one(isolated, trainer, tmp_path):
    isolated(two_workers)
    for name in AGENTS:
        chief, other = (dict(np.load(tmp_path / f"{name}{rank}.npz")) for rank in range(2))
        assert not np.isclose(chief.pop("seen"), other.pop("seen")).any()
        probes.assert_same(chief, other)
        assert read_rows(tmp_path / f"{name}0" / "metrics.jsonl")[-1]["step"] == 512
        assert not (tmp_path / f"{name}1").exists()
    whole = trainer(**SMALL, **AGENTS["ppo"], num_envs=8)
    first, split = probes.weights(whole.agent), np.load(tmp_path / "split0.npz")
    for name, joined in learn_once(whole, slice(None)).items():
        if not name.endswith("count"):
            np.testing.assert_allclose(split[name], joined, rtol=1e-4, atol=1e-5, err_msg=name)
    assert np.abs(split["policy/0/kernel"] - first["policy/0/kernel"]).max() > 1e-3


def kill_and_restart():
    command = [*TRAIN, "--strategy=multi_worker", "--checkpoint_every=4096", "--steps=40000"]
    chief, other = start_workers(command, command)
    while chief.poll() is None and not Path("run/checkpoints/8192").exists():
        time.sleep(0.05)
    other.kill()
    assert "lost the others" in finish([chief, other], succeed=False)[0]
    assert "Resuming" in finish(start_workers(command, command))[0]


@needs_namespace
@pytest.mark.slow
def test_a_killed_worker_stops_the_other_and_the_run_resumes_with_two_or_none(isolated, tmp_path):
    isolated(kill_and_restart)
    steps = [row["step"] for row in read_rows(tmp_path / "run" / "metrics.jsonl")]
    assert steps == sorted(set(steps))
    assert train.Run(tmp_path / "run").evaluate(10)["return_mean"] >= 475
    alone = train.Trainer(logdir=tmp_path / "run", steps=steps[-1] + 1024, eval_every=0)
    alone.train()
    assert int(alone.agent.step) == alone.step == steps[-1] + 1024


def disagree():
    commands = [[*TRAIN, "--strategy=multi_worker", f"--discount={own}"] for own in (0.9, 0.8)]
    for output in finish(start_workers(*commands), succeed=False):
        assert "discount is 0.9 on the chief and 0.8 on worker 1" in output


@needs_namespace
def test_workers_whose_settings_differ_are_refused(isolated):
    isolated(disagree)


def start_replicas():
    def listening():
        return [own for own in psutil.net_connections() if own.status == psutil.CONN_LISTEN]

    with subprocess.Popen([*TRAIN, "--replicas=2", "--steps=4096", "--eval_every=0"]) as process:
        while process.poll() is None:
            assert not listening()
            time.sleep(0.2)
    assert process.returncode == 0


@needs_namespace
def test_replicas_open_no_port_on_the_network_that_they_start_from(isolated, tmp_path):
    isolated(start_replicas)
    assert [row["step"] for row in read_rows(tmp_path / "run" / "metrics.jsonl")] == [2048, 4096]


def test_without_a_private_network_replicas_need_consent(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="--open_ports"):
        train.fit(env="CartPole-v1", logdir=tmp_path / "run", replicas=2)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("{", "not JSON"),
        ({"cluster": CLUSTER}, '"task"'),
        ({"cluster": CLUSTER, "task": {"type": "worker", "index": 2}}, "index 2"),
        ({"cluster": {"worker": ["a"]}, "task": {}}, "HOST:PORT"),
        ({"cluster": {"worker": ["a:1", "a:1"]}, "task": {}}, "twice"),
        ({"cluster": {"ps": ["a:1"]}, "task": {}}, "not ps"),
    ],
)
def test_a_malformed_tf_config_is_refused_with_the_cause(config, cause):
    with pytest.raises(UsageError, match=cause):
        tf_config.parse(config if isinstance(config, str) else json.dumps(config))


if __name__ == "__main__":
    launcher.raise_loopback()
    globals()[sys.argv[1]]()
