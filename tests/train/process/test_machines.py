"""Other machines and longer lives: devices, Windows, limits, slow environments and many runs."""

import concurrent.futures
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import probes
import pytest
import tensorflow as tf

from lockstep.data import UsageError, machine
from lockstep.train.assembly.tasks import size_of
from lockstep.train.config.resolve import resolve
from lockstep.train.playing import policy_calls
from lockstep.train.process import devices
from lockstep.train.process.silence import silence
from lockstep.train.storage import saver

TINY = {"agent": "a2c", "num_envs": 2, "unroll_length": 2, "steps": 4, "debug": True}


def python(code, folder, **variables):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=280
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.slow
def test_a_run_keeps_to_the_second_of_two_devices(tmp_path):
    """TensorFlow's first choice, CPU:0, stands for a GPU that the run was told not to use."""
    code = """
        from lockstep.train import Run, Trainer
        from lockstep.train.playing import policy_calls
        import tensorflow as tf
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
        policy_calls._LITE_LIMIT, used, prepared = 0, set(), policy_calls.prepared

        def watched(*arguments, **options):
            function = prepared(*arguments, **options)
            return lambda *inputs: used.add((out := function(*inputs))[0].device[-5:]) or out

        policy_calls.prepared = watched
        how = dict(env="CartPole-v1", steps=64, num_envs=2, eval_every=64, eval_episodes=1)
        how |= dict(agent="a3c", device="cpu:1", hidden_sizes=4, quiet=True)
        for name, more in {"graph": {}, "host": {"simulator": "gymnasium"}}.items():
            trainer = Trainer(**how, **more, logdir=name)
            run = trainer.train()
            run.evaluate(1)
            held = [*trainer._agenda.saving._variables.values(), run.agent.step]
            used |= {getattr(one, "_value", one).device[-5:] for one in held}
        assert used == {"CPU:1"}, used
        Trainer(**how, acting_device="cpu:0", logdir="apart").train().export("policy")
        assert b"CPU:1" not in open("policy/saved_model.pb", "rb").read()
    """
    python(code, tmp_path)


def test_auto_keeps_small_networks_on_the_cpu_and_unused_gpus_are_hidden(monkeypatch):
    shown = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["first", "second"])
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda gpus, kind: shown.append(gpus))
    assert devices.choose("auto") == ["/device:GPU:0"]
    assert devices.choose("auto", is_small=True, hide_others=True) == ["/device:CPU:0"]
    assert devices.choose("gpu:1", "cpu", hide_others=True) == ["/device:GPU:0", "/device:CPU:0"]
    assert shown == [[], ["second"]]
    config = resolve({"env": "CartPole-v1"})
    assert size_of(config, probes.TORQUE) is devices.Size.SMALL
    assert size_of(config, probes.gymnasium.spaces.Box(0, 1, (84, 84))) is devices.Size.LARGE
    assert size_of(config, probes.gymnasium.spaces.Box(0, 1, (84, 84, 3))) is devices.Size.IMAGES


def test_a_card_that_goes_unused_gets_the_install_command(trainer, monkeypatch, capsys):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(devices.shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(devices.tf.config, "list_physical_devices", lambda kind: [], raising=True)
    monkeypatch.setattr(devices, "_cpu_count", lambda: 1)
    trainer(**TINY)
    assert 'pip install ".[gpu]"' in capsys.readouterr().out


@pytest.mark.slow
def test_one_process_trains_without_posix_under_any_keras_backend(tmp_path):
    code = """
        import fcntl, os, select, signal, stat, sys
        from lockstep.train import fit
        from lockstep.data import UsageError
        import pytest

        del signal.SIGURG, signal.pthread_kill, signal.SIGKILL, os.killpg, select.poll
        signal.SIGBREAK, fsync = signal.SIGUSR1, os.fsync

        def as_on_windows(handle):
            if fcntl.fcntl(handle, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise OSError(9, "Bad file descriptor")
            fsync(handle)

        os.fsync = as_on_windows
        how = dict(agent="a2c", env="probes:Counter", steps=128, eval_every=128, quiet=True)
        assert fit(**how, logdir="run").export("policy").exists()
        for more in ({"simulator": "processes"}, {"replicas": 2}):
            with pytest.raises(UsageError, match="Linux or macOS"):
                fit(**how, **more, logdir="other")
    """
    python(code, tmp_path, KERAS_BACKEND="jax")


def test_the_memory_check_knows_the_limits_of_a_container_and_of_ulimit(tmp_path):
    texts = {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/step/memory.max": "max",
        "sys/fs/cgroup/job/memory.max": "1000",
    }
    for group in ("job", "job/step"):
        texts[f"sys/fs/cgroup/{group}/memory.current"] = "700"
        texts[f"sys/fs/cgroup/{group}/memory.stat"] = "anon 500\ninactive_file 200\n"
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(machine.container_room(tmp_path)) == [500]
    code = """
        import resource
        from lockstep.data.machine import free_memory
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        assert 0 < free_memory() < 2**30
    """
    python(code, tmp_path)


@pytest.mark.parametrize("when", ["training", "evaluation"])
def test_a_slow_environment_delays_no_checkpoint_or_signal(fit, tmp_path, monkeypatch, when):
    monkeypatch.setattr(saver, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(saver, "_TRAINING_PER_SAVE", 0)
    steps, saved = [], []

    class Stuck(probes.Counter):
        def step(self, action):
            steps.append(1)
            if len(steps) == 10:
                saved.extend(path.name for path in (tmp_path / "checkpoints").iterdir())
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(600)
            return super().step(action)

    every = {"log_every": 10**6, "eval_every": 8 * (when == "evaluation")}
    with pytest.raises(SystemExit, match="143"):
        fit(**TINY | {"steps": 10**6}, **every, env=lambda: Stuck(), logdir=tmp_path)
    assert "4" in saved
    assert (tmp_path / "checkpoints" / "8").exists()


@pytest.mark.slow
def test_a_finished_run_leaves_no_compiled_program_behind(tmp_path):
    code = """
        from lockstep.train import fit
        maps = []
        for seed in range(3):
            fit(agent="a2c", env="CartPole-v1", steps=128, eval_every=0, logdir=str(seed))
            maps.append(len(open("/proc/self/maps").readlines()))
        assert maps[2] - maps[1] < 50, maps
        import tensorflow as tf
        assert tf.config.threading.get_intra_op_parallelism_threads() == 0
    """
    if not Path("/proc/self/maps").exists():
        pytest.skip("It counts Linux's memory maps")
    python(code, tmp_path)


@pytest.mark.slow
def test_runs_in_threads_learn_what_they_learn_alone_and_leave_stderr(fit):
    def train(seed):
        return probes.weights(fit(agent="a2c", env=probes.DelayedChoice, seed=seed, steps=64).agent)

    before = os.fstat(2)
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        together = list(threads.map(train, (0, 1)))
    assert os.path.samestat(before, os.fstat(2))
    probes.assert_same(together[1], train(1))


def test_silence_drops_only_its_own_threads_lines(capfd, monkeypatch):
    with open(2, "w", closefd=False) as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        monkeypatch.setattr(sys, "__stderr__", stderr)
        with silence(), concurrent.futures.ThreadPoolExecutor(1) as thread:
            os.write(2, b"from C++\n")
            print("ours", file=sys.stderr)
            thread.submit(lambda: print("another run's", file=sys.stderr)).result()
    assert capfd.readouterr().err == "another run's\n"


def test_threads_are_refused_once_they_cannot_apply(trainer):
    tf.zeros(1)
    with pytest.raises(UsageError, match="threads=7 cannot apply"):
        trainer(threads=7)


def test_a_small_policy_acts_through_tflite(trainer):
    assert isinstance(
        trainer(simulator="gymnasium")._parts.driver.collector._host_policy._actor,
        policy_calls._LiteActor,
    )


def test_a_plain_variable_that_the_policy_reads_stays_live_and_is_saved(fit, monkeypatch):
    from lockstep.agents.on_policy.a2c import A2c
    from lockstep.agents.registry import AGENTS, Entry

    class Stubborn(A2c):
        """Takes action 0 until it has learned once, and then action 1."""

        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.choice = tf.Variable(0, dtype=tf.int64)

        def act(self, *inputs):
            action, *rest = super().act(*inputs)
            return 0 * action + self.choice, *rest

        def best_action(self, observation, state):
            return 0 * super().best_action(observation, state)[0] + self.choice, state

        def learn(self, unroll):
            self.choice.assign(1)
            return {"action": tf.reduce_mean(tf.cast(unroll.action, tf.float32))}

        def training_state(self):
            return super().training_state() | {"choice": self.choice}

    monkeypatch.setattr(probes, "Stubborn", Stubborn, raising=False)
    monkeypatch.setitem(AGENTS, "stubborn", Entry("probes:Stubborn", AGENTS["a2c"].settings))
    rows = []
    how = {"simulator": "gymnasium", "steps": 128, "eval_every": 128, "eval_episodes": 1}
    run = fit(agent="stubborn", **how, hooks=[lambda _, row: rows.append(row["agent/action"])])
    assert rows == [0, 1]
    assert run.agent.best_action(tf.zeros((1, 4)), ())[0] == 1


@pytest.mark.slow
def test_a_large_run_after_a_small_one_may_share_its_products_among_threads(tmp_path):
    code = """
        import glob
        from lockstep.train.process import startup
        import tensorflow as tf

        for is_small in (True, False):
            startup.tune_xla(is_small=is_small)
            tf.function(lambda x: x @ x, jit_compile=True)(tf.ones((2, 2)))
            options = open(max(glob.glob("dump/*debug_options"))).read()
            assert ("xla_cpu_multi_thread_eigen: false" in options) == is_small, options
    """
    python(code, tmp_path, XLA_FLAGS="--xla_dump_to=dump")
