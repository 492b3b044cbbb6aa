"""A compiled program outlives a run."""

import numpy as np
import probes
import pytest

from lockstep.agents import AGENTS, A2c, A2cSettings, Entry
from lockstep.train import Trainer
from lockstep.train.assembly import parts, shelf
from lockstep.train.launching.events import RunFailure
from lockstep.train.launching.local import LocalRunner
from lockstep.train.logs.reader import read_rows
from lockstep.train.storage.checkpoints import Checkpoints

SMALL = {"env": "CartPole-v1", "preset": "none", "steps": 256, "hidden_sizes": (8,), "quiet": True}
SMALL |= {"num_envs": 4, "unroll_length": 16, "eval_every": 128, "eval_episodes": 2}
REPLAY = {"warmup_steps": 64, "batch_size": 16, "replay_capacity": 1000, "update_interval": 8}
OTHER = {"seed": 7, "discount": 0.7, "learning_rate": 0.02}


def saved(logdir):
    last = Checkpoints(logdir / "checkpoints").candidates("last")[0]
    return {name: tensor.numpy() for name, tensor in last.read(last.shapes()).items()}


def logged(logdir):
    rows = read_rows(logdir / "metrics.jsonl")
    return [{name: row[name] for name in row if "second" not in name} for row in rows]


@pytest.fixture
def drivers(monkeypatch):
    """Those that were made."""
    made, make = [], parts.make_driver
    monkeypatch.setattr(parts, "make_driver", lambda *given: made.append(make(*given)) or made[-1])
    return made


@pytest.mark.parametrize(
    ("fixed", "varied"),
    [
        (
            {"agent": "a2c", "env": "Pendulum-v1"}
            | {"stages": [{"steps": 64}, {"max_episode_steps": 9, "entropy_beta": 0.1}]},
            {"gae_lambda": 0.5, "initial_std": 0.3, "initial_value_gain": 0.1},
        ),
        (
            {"agent": "dqn", "env": probes.ThreeKinds, "frame_stack": 2} | REPLAY,
            {"epsilon_decay_share": 1, "target_update_interval": 100},
        ),
        pytest.param(
            {"agent": "a3c", "recurrent_size": 3}, {"value_weight": 2}, marks=pytest.mark.slow
        ),
        pytest.param(
            {"agent": "sac", "env": "Pendulum-v1"} | REPLAY,
            {"target_update_share": 0.5, "initial_temperature": 0.1},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"agent": "td3", "env": "Pendulum-v1"} | REPLAY,
            {"action_noise": 0.5},
            marks=pytest.mark.slow,
        ),
        pytest.param({"agent": "pqn"}, {"q_lambda": 0.2}, marks=pytest.mark.slow),
        pytest.param(
            {"agent": "c51", "env": probes.BitFlipping, "hindsight": True} | REPLAY,
            {},
            marks=pytest.mark.slow,
        ),
    ],
    ids=lambda settings: settings.get("agent", ""),
)
def test_a_later_run_is_the_run_that_it_would_be_alone(tmp_path, drivers, fixed, varied):
    first, later, alone = (tmp_path / name for name in ("first", "later", "alone"))
    with LocalRunner(SMALL | fixed) as runner:
        runner.train({"logdir": first}, lambda event: False)
        runner.train(OTHER | varied | {"logdir": later}, lambda event: False)
    assert len(drivers) == 1
    Trainer(**SMALL | fixed | OTHER | varied, logdir=alone).train()
    probes.assert_same(saved(later), saved(alone))
    assert logged(later) == logged(alone)
    assert not np.array_equal(*(saved(each)["policy/head/kernel"] for each in (first, later)))


def test_a_run_that_diverged_leaves_nothing_to_the_next(tmp_path):
    settings = SMALL | REPLAY | {"agent": "dqn", "env": probes.ThreeKinds, "frame_stack": 2}
    with LocalRunner(settings) as runner:
        with pytest.raises(RunFailure, match="diverged"):
            runner.train({"logdir": tmp_path / "first", "learning_rate": 1e30}, lambda event: False)
        assert runner.train({"logdir": tmp_path / "next"}, lambda event: False).step == 256


class Subclass(A2c):
    """It might read `settings.discount` while it is traced."""


@pytest.mark.parametrize(
    ("agent", "changes", "count"),
    [
        ("a2c", [{"seed": 1}, {"discount": 0.5}, {"checkpoint_every": 0}], 1),
        ("a2c", [{"optimizer_epsilon": 0.1}, {}], 2),
        ("a2c", [{"unroll_length": 8}, {"unroll_length": 4}, {"unroll_length": 8}, {}], 4),
        ("own", [{"seed": 1}, {"discount": 0.5}], 2),
    ],
    ids=["variables", "compiled in", "beyond the limit", "a user's agent"],
)
def test_which_runs_share_a_driver(tmp_path, drivers, monkeypatch, agent, changes, count):
    monkeypatch.setattr(shelf, "_MAX_DRIVERS", 2)
    monkeypatch.setitem(AGENTS, "own", Entry("own:Subclass", A2cSettings))
    monkeypatch.setattr(Entry, "load", lambda entry: A2c if entry.is_ours else Subclass)
    with LocalRunner(SMALL | {"agent": agent, "logdir": tmp_path}) as runner:
        for change in [{}, *changes]:
            assert runner.train(change, lambda ready: True).scores == {}
    assert len(drivers) == count
