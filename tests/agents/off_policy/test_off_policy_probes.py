"""The further off-policy agents on problems with known answers."""

import functools
import importlib.util

import imageio.v3 as iio
import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.train.logs.reader import read_rows

COLD = {"initial_temperature": 1e-6}
GREEDY = {
    "c51": {"agent": "c51", "target_update_interval": 64},
    "rainbow": {"agent": "c51", "preset": "rainbow", "target_update_interval": 64},
    "qrdqn": {"agent": "qrdqn", "target_update_interval": 64, "num_quantiles": 20},
    "pqn": {"agent": "pqn"},
    "sac": {"agent": "sac", "target_update_share": 0.2, **COLD},
}
CONTINUOUS = {
    "td3": {"agent": "td3", "target_update_share": 0.4},
    "ddpg": {"agent": "td3", "preset": "ddpg", "target_update_share": 0.2},
    "tqc": {"agent": "tqc", "target_update_share": 0.2, **COLD},
    "crossq": {"agent": "crossq", **COLD},
}
AGENTS = GREEDY | CONTINUOUS


def cases(names, quick=()):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def signature(run, folder, name="serving_default"):
    model = tf.saved_model.load(str(run.export(folder / "policy")))
    return lambda **inputs: model.signatures[name](**tf.nest.map_structure(tf.constant, inputs))


@pytest.mark.parametrize("name", cases(AGENTS, quick=["pqn", "td3"]))
def test_a_time_limit_is_not_an_ending_and_leaks_nothing_between_episodes(fit, name):
    env = functools.partial(probes.ThreeKinds, continuous=name in CONTINUOUS)
    untruncated = {"dropped_quantiles": 0} if name == "tqc" else {}
    settings = {"steps": 16_000, "discount": 0.9, "learning_rate": 0.01} | untruncated
    run = fit(env=env, **AGENTS[name] | settings)
    unpaid, truncated, terminated = run.agent.value(tf.constant([0, 1, 2], tf.int64)).numpy()
    assert (unpaid, truncated) == pytest.approx((0, 10), abs=0.6)
    assert 2 < terminated < 5


@pytest.mark.parametrize("name", cases(["c51", "qrdqn", "tqc"], quick=["c51"]))
def test_a_two_valued_return_is_recovered_exported_and_filmed(fit, tmp_path, name):
    env = functools.partial(probes.TwoValued, continuous=name in CONTINUOUS)
    settings = {"steps": 12_000, "discount": 0.8, "learning_rate": 0.01, "n_step": 1}
    run = fit(env=env, **AGENTS[name] | settings)
    returns, odds = (
        signature(run, tmp_path, key)(observation=np.int64([0, 1]))[key].numpy()
        for key in ("returns", "return_probabilities")
    )
    # TQC drops the highest 8% of what it bootstraps from.
    for step, prize, chance in ((1, 10, 0.3), (0, 8, 0.24 if name == "tqc" else 0.3)):
        for value, expected in ((0, 1 - chance), (prize, chance)):
            mass = (odds[step] * (abs(returns[step] - value) < 1)).sum(-1)
            np.testing.assert_allclose(mass, expected, atol=0.1)
    first, second = iio.imiter(run.visualize(tmp_path / "video.gif"))
    assert first.shape[1] == 800
    assert (first[:, 400:] != second[:, 400:]).any()


@pytest.mark.parametrize(
    ("name", "simulator"),
    [
        pytest.param(name, {"simulator": "processes"} if index % 2 else {}, marks=pytest.mark.slow)
        for index, name in enumerate(GREEDY)
    ],
)
def test_a_delayed_reward_teaches_the_action(fit, tmp_path, name, simulator):
    driver = {"driver": "tf_agents"} if importlib.util.find_spec("tf_agents") else {}
    settings = {"steps": 6000, "learning_rate": 0.01} | (simulator or driver)
    run = fit(env=probes.DelayedChoice, **GREEDY[name] | settings)
    actions = signature(run, tmp_path)(observation=np.int64([10, 11, 12]))["action"]
    assert actions.numpy().tolist() == [-1, 0, 1]
    assert 5 < read_rows(run.folder.metrics)[-1]["train/return_mean"] <= 7


@pytest.mark.parametrize("name", cases(GREEDY, quick=["sac"]))
def test_an_illegal_action_is_never_taken(fit, tmp_path, name):
    run = fit(env=probes.Masked, steps=4000, learning_rate=0.01, **GREEDY[name])
    masks = np.int8([[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]])
    found = signature(run, tmp_path)(observation=np.zeros((4, 1), "float32"), action_mask=masks)
    assert found["action"].numpy().tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("name", cases(["td3", "tqc", "crossq"], quick=["crossq"]))
def test_box_actions_reach_an_off_centre_optimum_whatever_their_bounds(fit, tmp_path, name):
    most, target = np.finfo("float32").max, np.float32([[3.2, 3], [-1, 1]])
    low, high = np.float32([[0, 1], [-np.inf, -most]]), np.float32([[4, np.inf], [np.inf, most]])
    env = functools.partial(probes.Bandit, spaces.Discrete(1), spaces.Box(low, high), target)
    run = fit(agent=name, env=env, steps=12_000, hidden_sizes=64, learning_rate=0.005)
    found = signature(run, tmp_path)(observation=np.int64([0]))["action"][0]
    np.testing.assert_allclose(found, target, atol=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rainbow", "qrdqn", "pqn", "sac"])
def test_a_conv_policy_solves_a_pixel_task(fit, name):
    run = fit(env=probes.BrightCorner, steps=4000, learning_rate=2e-3, **GREEDY[name])
    assert run.evaluate(100)["return_mean"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rainbow", "qrdqn", "pqn", "sac", "td3", "tqc", "crossq"])
def test_text_and_pixels_in_one_dict_train_and_export(fit, tmp_path, name):
    parts = {"order": spaces.Text(8), "camera": spaces.Box(0, 255, (8, 8, 3), np.uint8)}
    action = probes.TORQUE if name in CONTINUOUS else spaces.Discrete(3)
    env = functools.partial(probes.Bandit, spaces.Dict(parts), action, action.sample())
    run, seen = (
        fit(env=env, **AGENTS[name]),
        {"order": "go left", "camera": parts["camera"].sample()},
    )
    served = signature(run, tmp_path)(**{key: [value] for key, value in seen.items()})["action"]
    np.testing.assert_allclose(served[0], run.policy()(seen), atol=1e-5)


@pytest.mark.slow
def test_recurrent_pqn_recalls_its_own_episode_and_no_other(fit):
    run = fit(agent="pqn", env=probes.Recall, recurrent_size=8, steps=8000, learning_rate=0.01)
    assert run.evaluate(200)["return_mean"] == 1
