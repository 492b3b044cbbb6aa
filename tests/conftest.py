import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from lockstep import train as lockstep_train

TESTS = Path(__file__).parent
# Tests run side by side, so each keeps to one thread. Subprocesses inherit these.
os.environ.update(TF_NUM_INTRAOP_THREADS="1", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
# Most runs here are so short that compiling takes longer than they do.
os.environ["XLA_FLAGS"] = "--xla_cpu_opt_preset=FAST_COMPILE"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each command would compile Lockstep anew.
if "PYTEST_XDIST_WORKER" not in os.environ:  # All tests share a compile cache that starts empty.
    _cache = tempfile.TemporaryDirectory()
    os.environ["LOCKSTEP_CACHE"] = _cache.name
os.environ["PYTHONPATH"] = str(TESTS)
# For gymnasium's workers, which would otherwise each load TensorFlow and miss the test modules.
multiprocessing.set_start_method("fork")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def settled_heap():
    """Spares the garbage collector from scanning TensorFlow's modules during every trace."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def lockstep(tmp_path):
    """Runs the command in `tmp_path`. Unless `check=False`, it must succeed."""

    def run(*arguments, check=True, **options):
        command = [str(Path(sys.executable).with_name("lockstep")), *map(str, arguments)]
        result = subprocess.run(
            command, **{"cwd": tmp_path, "timeout": 300} | options, capture_output=True, text=True
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def real_data():
    """The folder of public data sets that `LOCKSTEP_DATA` names."""
    if not os.environ.get("LOCKSTEP_DATA"):
        pytest.skip("LOCKSTEP_DATA is not set")
    return Path(os.environ["LOCKSTEP_DATA"])


@pytest.fixture
def trainer(tmp_path):
    """Makes a small `Trainer`, each in a new folder unless it is given a `logdir`."""
    numbers, made = itertools.count(), []

    def make(**given):
        small = {
            "env": "CartPole-v1",
            "preset": "none",
            "steps": 256,
            "eval_every": 0,
            "hidden_sizes": (16,),
        }
        small |= {"num_envs": 4, "unroll_length": 16, "logdir": tmp_path / f"run{next(numbers)}"}
        if given.get("agent", "ppo") in ("ppo", "pqn"):
            small |= {"num_minibatches": 2, "num_epochs": 4}
        if given.get("agent") in ("dqn", "c51", "qrdqn", "sac", "td3", "tqc", "crossq"):
            small |= {
                "warmup_steps": 64,
                "batch_size": 32,
                "replay_capacity": 4000,
                "update_interval": 4,
            }
        if not isinstance(given.get("network", ""), str):
            del small["hidden_sizes"]
        made.append(lockstep_train.Trainer(**small | given))
        return made[-1]

    yield make
    for own in made:
        own.close()


@pytest.fixture
def fit(trainer):
    """Trains a small run, and returns it."""
    return lambda **given: trainer(**given).train()
