import importlib.util
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.data.spaces import array_dtype, map_space
from lockstep.environments.host.masks import ActionMask
from lockstep.train.outputs.export import export

EXAMPLES = Path(__file__).parents[1] / "examples"
play = runpy.run_path(str(EXAMPLES / "client.py"))["play"]
needs_tf_agents = pytest.mark.skipif(
    not importlib.util.find_spec("tf_agents"), reason="TF-Agents is not installed"
)


@pytest.fixture
def python(tmp_path):
    """Runs Python beside a copy of the examples, and returns what it printed."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)

    def run(*arguments):
        result = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def last_number(text):
    return float(text.split()[-1])


def test_the_first_command_trains_a_policy_that_runs_without_lockstep(lockstep, python):
    result = lockstep("train", "--agent=ppo", "--env=CartPole-v1", "--logdir=run")
    assert ("preset ppo-cartpole" in result.stdout, result.stderr) == (True, "")
    assert lockstep("export", "--logdir=run", "--output=policy").stderr == ""
    client = (
        "import runpy, sys; sys.modules['lockstep'] = None; "
        "runpy.run_path('client.py', run_name='__main__')"
    )
    assert last_number(python("-c", client, "policy", "CartPole-v1", "10")) >= 475


class Recorder(gymnasium.Wrapper):
    """Keeps each episode's observations and the actions that answered them."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, **arguments):
        self.shown, info = self.env.reset(**arguments)
        self.episodes.append([])
        return self.shown, info

    def step(self, action):
        self.episodes[-1].append((self.shown, action))
        self.shown, reward, _, _, info = self.env.step(action)
        return self.shown, reward, False, len(self.episodes[-1]) == 3, info


def test_the_client_acts_as_a_recurrent_policy_does_in_nested_spaces(trainer, tmp_path):
    seen = spaces.Dict({"left arm": spaces.Tuple([probes.TORQUE, spaces.Discrete(3)])})
    done = spaces.Tuple([spaces.Dict(turn=probes.TORQUE, gear=spaces.Discrete(3)), probes.TORQUE])
    agent = trainer(env=lambda: probes.Bandit(seen, done), recurrent_size=4, frame_stack=2).agent
    env = Recorder(probes.Bandit(seen, done))
    assert play(export(agent, tmp_path / "policy"), env, 2, 5) == [0, 0]
    for episode in env.episodes:
        state = agent.initial_state(1)
        for observation, action in episode:
            batch = map_space(
                lambda leaf, part: tf.constant([part], array_dtype(leaf)), seen, observation
            )
            expected, state = agent.best_action(batch, state)
            for found, right in zip(*map(tf.nest.flatten, (action, expected)), strict=True):
                np.testing.assert_allclose(found, right[0], rtol=1e-3, atol=1e-8)


def test_the_client_finds_the_mask_wherever_the_environment_keeps_it(trainer, tmp_path):
    path = export(trainer(env=probes.Masked).agent, tmp_path / "policy")
    envs = [probes.Masked("info"), probes.Masked("method"), ActionMask(probes.Masked(), "info")]
    # An illegal action raises, and the return adds up the actions.
    from_info, from_method, from_observation = (play(path, env, 10) for env in envs)
    assert from_info == from_method == from_observation
    assert len(set(from_info)) > 1


@pytest.mark.slow
def test_five_lines_learn_an_environment_of_ones_own(python, tmp_path):
    # The door is 4 steps away on average.
    assert last_number(python("five_lines.py")) > -4.6
    assert (tmp_path / "corridor_policy" / "saved_model.pb").exists()


@pytest.mark.slow
def test_fresh_processes_resume_evaluate_and_export_a_run_of_ones_own_code(lockstep, python):
    env = "--env=corridor:Corridor"
    lockstep("train", env, "--network=corridor:network", "--logdir=run", "--steps=10000")
    assert "Resuming" in lockstep("train", env, "--logdir=run", "--steps=30000").stdout
    assert env in lockstep("evaluate", "--logdir=run", check=False).stderr
    assert (
        json.loads(lockstep("evaluate", env, "--logdir=run", "--json").stdout)["return_mean"] > -6
    )
    assert "Wrote" in lockstep("export", "--logdir=run", "--output=policy.tflite").stdout


@pytest.mark.slow
def test_a_trunk_moves_to_another_action_space(python):
    output = python("move_a_trunk.py", "64")
    assert "normalizer, policy/0, policy/1." in output
    assert "value/0, value/1." in output


@needs_tf_agents
def test_stock_drivers_run_our_policy_and_load_its_export(python, tmp_path):
    shutil.copytree(Path(__file__).parent / "train" / "storage" / "format_1", tmp_path / "run")
    live, exported = map(last_number, python("tf_agents_drivers.py", "run").splitlines())
    assert live == exported > 100


@needs_tf_agents
@pytest.mark.slow
def test_the_stock_dqn_learns_with_our_network(python):
    assert last_number(python("tf_agents_dqn.py")) > 150
