"""Every control agent on problems with known answers, over both drivers and all simulators."""

import functools
import importlib.util

import keras
import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.data import UsageError
from lockstep.train.logs.reader import read_rows

NEEDS_TF_AGENTS = pytest.mark.skipif(
    not importlib.util.find_spec("tf_agents"), reason="TF-Agents is not installed"
)


def serve(run, tmp_path):
    model = tf.saved_model.load(str(run.export(tmp_path / "policy")))
    return lambda **inputs: model.signatures["serving_default"](
        **tf.nest.map_structure(tf.constant, inputs)
    )


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("ppo", {}),
        ("a3c", {"simulator": "processes", "steps": 30_000}),
        ("dqn", {"target_update_interval": 64, "n_step": 3, "dueling": True}),
        (
            "sac",
            {
                "target_update_share": 0.2,
                "initial_temperature": 1e-6,
                "env_kwargs": {"continuous": True},
            },
        ),
    ],
)
def test_a_time_limit_is_not_an_ending_and_leaks_nothing_between_episodes(fit, agent, settings):
    # 1 a step for ever is worth 1 / (1 - 0.9). Ending with odds 1 in 5 leaves about a third.
    run = fit(
        **{"steps": 10_000} | settings,
        agent=agent,
        env=probes.ThreeKinds,
        discount=0.9,
        learning_rate=0.01,
    )
    unpaid, truncated, terminated = run.agent.value(tf.constant([0, 1, 2], tf.int64)).numpy()
    assert (unpaid, truncated) == pytest.approx((0, 10), abs=0.5)
    assert 2 < terminated < 5


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("ppo", {"objective": "kl"}),
        pytest.param("a2c", {"driver": "tf_agents"}, marks=NEEDS_TF_AGENTS),
        pytest.param(
            "reinforce", {"simulator": "processes", "driver": "tf_agents"}, marks=NEEDS_TF_AGENTS
        ),
        ("dqn", {"prioritized": True, "target_update_interval": 64}),
    ],
)
def test_a_delayed_reward_teaches_the_action_and_is_logged_unscaled(fit, tmp_path, agent, settings):
    run = fit(
        agent=agent,
        env=probes.DelayedChoice,
        steps=5000,
        learning_rate=0.01,
        scale_rewards=True,
        reward_clip=1,
        **settings,
    )
    assert serve(run, tmp_path)(observation=np.int64([10, 11, 12]))["action"].numpy().tolist() == [
        -1,
        0,
        1,
    ]
    assert run.evaluate(10)["return_mean"] == 7
    assert 5 < read_rows(run.folder.metrics)[-1]["train/return_mean"] <= 7


@pytest.mark.parametrize(
    ("agent", "through"),
    [("ppo", "info"), ("a2c", "method"), ("reinforce", "info"), ("dqn", "method")],
)
def test_an_illegal_action_is_never_taken(fit, tmp_path, agent, through):
    stack = {"frame_stack": 2} if agent == "dqn" else {}
    run = fit(
        agent=agent,
        env=functools.partial(probes.Masked, through),
        steps=3000,
        learning_rate=0.01,
        **stack,
    )
    assert run.evaluate(20, stochastic=True)["length_mean"] == 3
    if not stack:
        masks = np.int8([[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]])
        actions = serve(run, tmp_path)(observation=np.zeros((4, 1), "float32"), action_mask=masks)[
            "action"
        ]
        assert actions.numpy().tolist() == [1, 2, 3, 0]


def test_a_mask_that_allows_nothing_is_an_error(fit):
    with pytest.raises(UsageError, match="leaves no legal action"):
        fit(env=lambda: probes.Masked(stuck=True))


@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_box_actions_reach_an_off_centre_optimum_whatever_their_bounds(fit, tmp_path, agent):
    most = np.finfo("float32").max
    box = spaces.Box(
        np.float32([[0, 1], [-np.inf, -most]]), np.float32([[4, np.inf], [np.inf, most]])
    )
    target = np.float32([[3.2, 3], [-1, 1]])
    run = fit(
        agent=agent,
        env=lambda: probes.Bandit(spaces.Discrete(1), box, target),
        steps=6000,
        learning_rate=0.01,
    )
    np.testing.assert_allclose(
        serve(run, tmp_path)(observation=np.int64([0]))["action"][0], target, atol=0.25
    )


@pytest.mark.parametrize("agent", ["ppo", "reinforce"])
def test_nested_spaces_train_and_export_with_no_wrapper(fit, tmp_path, agent):
    observation = spaces.Dict(
        {
            "hand": spaces.Tuple([spaces.Discrete(4), spaces.MultiBinary(2)]),
            "far/away": spaces.Dict({"x": spaces.Box(0, 1, ())}),
        }
    )
    action = spaces.Dict(
        {
            "keys": spaces.MultiBinary(2),
            "move": spaces.Tuple(
                [spaces.MultiDiscrete([2, 3], start=[1, -1]), spaces.Box(-1, 1, ())]
            ),
        }
    )
    target = {"keys": np.int8([1, 0]), "move": (np.array([2, -1]), np.float32(0.5))}
    run = fit(
        agent=agent,
        env=lambda: probes.Bandit(observation, action, target),
        steps=4000,
        learning_rate=0.01,
    )
    found = serve(run, tmp_path)(
        hand_0=np.int64([1]), hand_1=np.int8([[0, 1]]), far_away_x=np.float32([0.5])
    )
    assert found["action_keys"].numpy().tolist() == [[1, 0]]
    assert found["action_move_0"].numpy().tolist() == [[2, -1]]
    assert float(found["action_move_1"][0]) == pytest.approx(0.5, abs=0.3)


@pytest.mark.parametrize(
    ("agent", "env", "able"), [("dqn", "Pendulum-v1", "sac"), ("td3", "CartPole-v1", "dqn")]
)
def test_an_agent_that_cannot_act_in_a_space_names_those_that_can(fit, agent, env, able):
    with pytest.raises(UsageError, match=f"These agents can: ppo, .*{able}"):
        fit(agent=agent, env=env)


@pytest.mark.parametrize("agent", ["ppo", "reinforce", "dqn"])
def test_zero_rewards_and_single_samples_leave_finite_weights_even_eagerly(fit, agent):
    single = {"ppo": {"num_minibatches": 1}, "dqn": {"warmup_steps": 0, "batch_size": 1}}.get(
        agent, {}
    )
    run = fit(
        agent=agent,
        env=lambda: probes.Counter(reward=0.0),
        num_envs=1,
        unroll_length=1,
        steps=8,
        scale_rewards=True,
        debug=True,
        **single,
    )
    assert all(np.isfinite(value).all() for value in probes.weights(run.agent).values())
    assert not tf.config.functions_run_eagerly()


def test_defaults_learn_far_from_unit_scale_and_the_export_takes_raw_observations(tmp_path):
    from lockstep.train import fit

    run = fit(env=probes.FarFromUnitScale, logdir=tmp_path / "run", steps=10_000)
    actions = serve(run, tmp_path)(observation=np.float32([[997, 0], [1003, 0]]))["action"]
    assert actions.numpy().tolist() == [0, 1]


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_conv_policy_solves_a_pixel_task(fit, capsys, agent):
    run = fit(agent=agent, env=probes.BrightCorner, steps=3000, learning_rate=2e-3)
    assert "observation: image" in capsys.readouterr().out
    assert run.evaluate(100)["return_mean"] == 1


@pytest.mark.parametrize(
    "memory", [{"recurrent_size": 8}, {"frame_stack": 3, "agent": "dqn"}], ids=str
)
def test_a_policy_with_memory_recalls_its_own_episode_and_no_other(fit, memory):
    # Every second episode follows one with the other bit, so leaking state would cost reward.
    assert (
        fit(env=probes.Recall, steps=6000, learning_rate=0.01, **memory).evaluate(200)[
            "return_mean"
        ]
        == 1
    )


def noisy_network():
    layers = keras.layers
    return keras.Sequential(
        [layers.Dense(8), layers.BatchNormalization(momentum=0.5), layers.Dropout(0.5)]
    )


def test_dropout_and_batch_norm_leave_ppos_first_ratio_at_one(fit):
    run = fit(network=noisy_network, num_epochs=1, num_minibatches=1)
    assert max(abs(row["agent/kl"]) for row in read_rows(run.folder.metrics)) < 1e-6
    batch = np.random.default_rng(0).normal(size=(5, 4)).astype("float32")
    together, alone = (
        run.agent.describe(rows, ())["probabilities"][0] for rows in (batch, batch[:1])
    )
    np.testing.assert_allclose(together, alone, atol=1e-6)


def test_a_target_network_copies_running_statistics_when_it_is_due(make_agent, play):
    dqn, online, target = make_agent("dqn", noisy_network, target_update_interval=16), [], []
    for seed in range(3):
        dqn.learn(play(dqn, seed))
        dqn.step.assign_add(8)
        online.append(dqn.variables()["policy/1/moving_mean"].numpy().tolist())
        target.append(dqn.variables()["target/1/moving_mean"].numpy().tolist())
    assert target == [[0] * 8, online[0], online[0]]
    assert [0] * 8 != online[0] != online[1]


def test_sacs_critics_keep_running_statistics_and_take_any_builder(trainer):
    def network(space, hidden_sizes):
        layers = keras.layers
        return keras.Sequential([layers.Dense(hidden_sizes[0]), layers.BatchNormalization()])

    sac = trainer(
        agent="sac", env="Pendulum-v1", network=network, steps=64, warmup_steps=99, debug=True
    )
    sac.train()
    means = [own for name, own in probes.weights(sac.agent).items() if "moving_mean" in name]
    assert len(means) == 3
    assert all(own.any() for own in means)


def test_a_builder_that_gives_one_model_again_still_has_a_target_network(trainer):
    layers = [keras.layers.Dense(4), keras.layers.Lambda(lambda features: 2 * features)]
    model = keras.Sequential([keras.Input((4,)), *layers])
    assert (
        "target/0/kernel"
        in trainer(agent="dqn", network=lambda: model, debug=True).agent.variables()
    )


def test_mixed_precision_learns_under_xla(fit):
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        run = fit(
            agent="a2c", env=probes.DelayedChoice, recurrent_size=8, steps=4000, learning_rate=0.01
        )
        assert run.agent.policy.trunk.outputs[0].dtype == "bfloat16"
        assert run.evaluate(10)["return_mean"] == 7
    finally:
        keras.mixed_precision.set_global_policy("float32")


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda rows: rows if rows[0, 0] > 0 else -rows, "Python control flow"),
        (lambda rows: rows + tf.strings.to_number(tf.as_string(rows)), "XLA cannot compile"),
    ],
)
def test_a_layer_that_cannot_be_compiled_is_explained(fit, layer, message):
    with pytest.raises(UsageError, match=message) as caught:
        fit(agent="a2c", network=lambda: keras.layers.Lambda(layer, output_shape=(4,)))
    assert "site-packages" not in str(caught.value)
