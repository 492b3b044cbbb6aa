"""Which presets apply unasked."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from lockstep.train import Run, Trainer
from lockstep.train.config.resolve import resolve

BODIES = [
    spec.id
    for spec in gymnasium.registry.values()
    if str(spec.entry_point).startswith("gymnasium.envs.mujoco") and spec.version == 5
]


@pytest.mark.parametrize("agent", ["ppo", "a2c", "a3c", "reinforce", "sac"])
def test_each_agent_has_a_preset_for_every_body(agent):
    assert len(BODIES) == 11
    own = f"{agent.replace('a3c', 'a2c')}-mujoco"
    for body in BODIES:
        assert resolve({"agent": agent, "env": body}).presets[:2] == ("mujoco", own)


@pytest.mark.parametrize("env", ["Ant-v4", "Ant-v5", "Ant"])
def test_a_bodys_own_values_come_last(env):
    config = resolve({"agent": "sac", "env": env})
    assert config.presets == ("mujoco", "sac-mujoco", "sac-ant")
    assert (config.agent.discount, config.agent.update_interval) == (0.98, 4)


@pytest.mark.parametrize("is_object", [False, True])
@pytest.mark.parametrize(("hidden", "inputs"), [(True, 27), (False, 107)])
def test_ant_learns_from_its_joints_only_where_they_are_known(tmp_path, is_object, hidden, inputs):
    options = {"exclude_current_positions_from_observation": hidden}
    given = {"env": "Ant-v5", "env_kwargs": options}
    if is_object:
        given = {"env": gymnasium.make("Ant-v5", **options)}
    with Trainer(agent="sac", logdir=tmp_path, quiet=True, num_envs=1, **given) as trainer:
        assert trainer.agent.encoder.space.shape == (inputs,)


@pytest.mark.parametrize("agent", ["ppo", "a2c", "a3c", "reinforce", "dqn", "c51", "pqn"])
@pytest.mark.parametrize("env", ["ALE/Seaquest-v5", "BreakoutNoFrameskip-v4"])
def test_each_agent_is_fast_on_every_game(agent, env):
    config = resolve({"agent": agent, "env": env})
    assert (config.run.network, config.agent.downsample, config.run.frame_stack) == ("light", 2, 4)


class Screens(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, shapes):
        boxes = (spaces.Box(0, 255, shape, np.uint8) for shape in shapes)
        self.observation_space = spaces.Tuple(boxes)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def screens(folder, *shapes, **given):
    settings = {"env": Screens, "env_kwargs": {"shapes": shapes}, "num_envs": 1, "eval_every": 0}
    return Trainer(logdir=folder, quiet=True, **settings | given)


@pytest.mark.parametrize(
    ("shapes", "given", "presets"),
    [
        ([(8, 8, 3)], {}, ()),
        ([(40, 90)], {}, ("ppo-pixels",)),
        ([(3, 72, 80), (5,)], {}, ("ppo-pixels", "ppo-large-pixels")),
        ([(72, 80, 3), (9, 9)], {}, ("ppo-pixels",)),
        ([(72, 80, 3)], {"network": "dense"}, ()),
        ([(72, 80, 3)], {"preset": "none"}, ()),
    ],
    ids=str,
)
def test_images_bring_presets_by_their_size(tmp_path, shapes, given, presets):
    trainer = screens(tmp_path, *shapes, **given)
    trainer.close()
    assert trainer.config.presets == presets


def test_a_stored_run_on_images_gains_no_preset(tmp_path):
    small = {"unroll_length": 8, "num_epochs": 1}
    screens(tmp_path, (32, 32), steps=8, preset="none", **small).train()
    screens(tmp_path, (32, 32), steps=16).train()
    config = Run(tmp_path).config
    assert (config.presets, config.agent.normalize_pixels) == ((), False)


@pytest.mark.parametrize(
    ("given", "weight"),
    [({}, 0.02), ({"env": "Pendulum-v1"}, 0), ({"env": "Pendulum-v1", "entropy_beta": 0.02}, 0.02)],
)
def test_ppo_has_an_entropy_bonus_by_default_only_for_choices(trainer, given, weight):
    assert trainer(**given).config.agent.entropy_beta == weight
