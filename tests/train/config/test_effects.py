"""Every setting is read by something, or a value for it is refused."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import play_samples
import probes
import pytest

from lockstep.agents.agent import Agent
from lockstep.agents.registry import AGENTS
from lockstep.data import UsageError
from lockstep.data.settings import Settings
from lockstep.environments.permutations.splits import DRAWN
from lockstep.environments.registry import TASKS
from lockstep.train import Trainer
from lockstep.train.assembly import agents
from lockstep.train.config.config import Config
from lockstep.train.config.effects import check_effects, unmet_needs
from lockstep.train.config.resolve import resolve
from lockstep.train.config.settings import LaunchSettings, RunSettings

# These go through all the settings, to check, store or copy them.
BOOKKEEPING = ("settings.py", "resolve.py", "config.py", "dataclasses.py", "effects.py")
SMALL = {"num_envs": 2, "unroll_length": 4, "steps": 16, "hidden_sizes": 4, "eval_every": 16}
SMALL |= {"eval_episodes": 1, "debug": True, "preset": "none", "quiet": True}
REPLAY = {"warmup_steps": 4, "batch_size": 2, "update_interval": 8, "replay_capacity": 64}
EPOCHS = {"num_epochs": 1, "num_minibatches": 1}
IMITATE = {"demonstrations": "demo.npz"}
GAIL = {"agent": "gail", "critic_updates": 1, **IMITATE, **EPOCHS}
SPG = {"agent": "spg", "update_interval": 8, "batch_size": 2, "env_kwargs": {"size": 3}}
SEARCH = {"agent": "a2c", "scenes": 4, "image_size": 32, "channels": 4, "guide_updates": 1}
SEARCH |= {"search_steps": 3, "grid": 2}
PLAYS = {"agent": "a2c", "data": "plays", "env": None}


def bandit():
    return probes.Bandit(probes.TORQUE, probes.TORQUE)


RUNS = [
    {"agent": "ppo", **EPOCHS},
    {"agent": "ppo", "objective": "kl", **EPOCHS},
    {"agent": "a2c"},
    {"agent": "a3c"},
    {"agent": "a2c", "env": probes.BrightCorner},
    {"agent": "reinforce", "scale_rewards": True},
    {"agent": "reinforce", "winning_return": 1, "max_gradient_norm": 0},
    {"agent": "dqn", "env": probes.Counter, "prioritized": True, **REPLAY},
    {"agent": "c51", "env": probes.Counter, "noisy": True, **REPLAY},
    {"agent": "qrdqn", "env": probes.BitFlipping, "hindsight": True, **REPLAY},
    {"agent": "pqn", "env": probes.Counter, **EPOCHS},
    {"agent": "sac", "env": probes.Counter, **REPLAY},
    *({"agent": name, **REPLAY} for name in ("sac", "td3", "tqc", "crossq")),
    {"agent": "bc", **IMITATE},
    GAIL,
    GAIL | {"cloning_updates": 1, "objective": "kl"},
    SPG | {"env": "lockstep/Sort-v0", "epsilon_decay": 0.1},
    SPG | {"env": "lockstep/Matching-v0", "architecture": "original"},
    SEARCH | {"env": "lockstep/ReferringExpression-v0"},
    SEARCH | {"env": "lockstep/TextLocalization-v0"},
    PLAYS | {"env": "lockstep/Basketball-v0"},
]


@pytest.fixture
def reads(monkeypatch):
    """The names of the settings that anything reads. A live one counts once its variable is."""
    names = set()

    def noting(settings, name):
        caller = sys._getframe(1)
        is_property = caller.f_code.co_argcount == 1 and caller.f_code.co_name[0] != "_"
        is_bookkeeping = caller.f_code.co_filename.endswith(BOOKKEEPING) and not is_property
        if not is_bookkeeping and caller.f_code.co_name != "values":
            names.add(name)
        return object.__getattribute__(settings, name)

    class Live(dict):
        def __getitem__(self, name):
            if not sys._getframe(1).f_code.co_filename.endswith("live_settings.py"):
                names.add(name)
            return super().__getitem__(name)

    def with_live(agent, *arguments, start=Agent.__init__):
        start(agent, *arguments)
        agent.live, agent.tunable = Live(agent.live), Live(agent.tunable)

    def loading(config, name, load=Config.load):
        names.add(name)
        return load(config, name)

    monkeypatch.setattr(Config, "load", loading)
    monkeypatch.setattr(Settings, "__getattribute__", noting)
    monkeypatch.setattr(Agent, "__init__", with_live)
    return names


@pytest.mark.parametrize(
    "given", RUNS, ids=lambda run: f"{run['agent']} {run.get('env', '')!s:.40}"
)
def test_each_setting_of_a_run_is_read_or_would_be_refused(given, reads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(DRAWN, "test", 2)
    steps = np.zeros((9, 1))
    np.savez("demo.npz", obs=steps, actions=steps, episode_starts=np.ones(9, bool))
    if given.get("data"):
        play_samples.write_plays(tmp_path / "plays", games=3, each=1)
    with Trainer(**SMALL | {"env": bandit, "logdir": "run"} | given) as trainer:
        config, facts = trainer.config, agents.facts(trainer.config, trainer.agent)
        run = trainer.train()
    if config.task:
        run.evaluate(1)
    parts = (
        [config.task] if config.task and given["agent"] == "a2c" else [config.agent, config.task]
    )
    declared = {name for part in parts if part for name in part.declarations()}
    assert declared - reads - unmet_needs(config, **facts).keys() == set()


def test_the_runs_above_cover_every_agent_and_every_setting_of_a_task():
    assert {run["agent"] for run in RUNS} == AGENTS.keys()
    covered = [TASKS[run["env"]].settings for run in RUNS if run.get("env") in TASKS]
    left = {name for task in TASKS.values() for name in task.settings.declarations()}
    # The tests of tasks with a reward of the user's pass these two.
    assert left.difference(*(kind.declarations() for kind in covered)) == {"reward", "generator"}


def test_no_declaration_goes_unnamed_in_the_code_that_could_read_it():
    """This reaches the settings of the run and the launch, whose features are slow to start."""
    import lockstep.train

    folder = Path(lockstep.train.__file__).parent
    code = "".join(path.read_text() for path in folder.rglob("*.py") if path.name != "settings.py")
    for kind in (RunSettings, LaunchSettings):
        through_timing = {"latency", "interval", "time_in_state"}
        assert [
            name for name in kind.declarations().keys() - through_timing if f".{name}" not in code
        ] == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kl_target": 0.1}, "kl_target=0.1 has no effect here: it needs objective=kl"),
        ({"agent": "dqn", "priority_exponent": 1}, "needs prioritized"),
        ({"agent": "bc", "discount": 0.5}, "discount=0.5 has no effect on bc"),
        ({"simulator": "gymnasium", "num_workers": 2}, "needs simulator=auto, processes or native"),
        ({"precision": "float32"}, "needs a network with convolutions"),
        ({"initial_std": 0.1}, "needs a Box in the action"),
        ({"network": keras.Sequential([keras.layers.Dense(2)])}, "hidden_sizes=.* needs a network"),
    ],
)
def test_a_value_that_could_have_no_effect_is_refused(trainer, given, message):
    with pytest.raises(UsageError, match=message):
        trainer(**{"hidden_sizes": 8} | given)


def test_a_stored_runs_values_are_not_held_against_it(tmp_path):
    given = {"env": "CartPole-v1", "kl_target": 0.5}
    values = resolve(given).values()
    check_effects(resolve(given), values)
    (tmp_path / "config.json").write_text(json.dumps({"format": 1, "settings": values}))
    check_effects(resolve({}, LaunchSettings(config=tmp_path / "config.json")), {})
    with pytest.raises(UsageError, match="kl_target"):
        check_effects(resolve(given), values | {"kl_target": 0.01})
