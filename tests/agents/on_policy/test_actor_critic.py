import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special

from lockstep.data import tensors
from lockstep.train.logs.reader import read_rows


def moves(agent, unroll):
    """How far `learn` moves each weight at most. Adam's first step is as long as its rate."""
    before = probes.weights(agent)
    agent.learn(unroll)
    return {key: abs(value - before[key]).max() for key, value in probes.weights(agent).items()}


@pytest.mark.parametrize("objective", ["clip", "kl"])
def test_with_overlap_ppo_compares_with_the_policy_that_acted(make_agent, play, objective):
    agent = make_agent("ppo", overlap=True, objective=objective, observation_scaling="none")
    unroll = play(agent)
    steps = tensors.merge_axes(unroll)
    acted = agent.describe(steps.observation, ())["probabilities"].numpy()
    agent.policy.heads["head"].bias.assign([1, -1])
    newer = agent.describe(steps.observation, ())["probabilities"].numpy()
    ratio = (newer / acted)[range(8), steps.action]
    kl = special.rel_entr(acted, newer).sum(1) if objective == "kl" else ratio - 1 - np.log(ratio)
    assert float(agent.learn(unroll)["kl"]) == pytest.approx(kl.mean(), rel=1e-4)


@pytest.mark.parametrize(
    "settings", [{"recurrent_size": 4}, {"simulator": "gymnasium", "objective": "kl"}], ids=str
)
def test_with_overlap_ppos_first_ratio_shows_the_lag(fit, settings):
    # With one update for each unroll, the ratio is 1 unless other weights acted.
    once = {"num_epochs": 1, "num_minibatches": 1, "observation_scaling": "none", "log_every": 64}
    run = fit(overlap=True, learning_rate=0.05, anneal_learning_rate=False, **once, **settings)
    first, *later = (row["agent/kl"] for row in read_rows(run.folder.metrics))
    assert abs(first) < 1e-6 < min(later)


@pytest.mark.parametrize("share_trunk", [False, True])
@pytest.mark.parametrize("name", ["ppo", "a2c"])
def test_the_value_learns_at_its_own_rate(make_agent, play, name, share_trunk):
    rates = {"learning_rate": 0.01, "value_learning_rate": 0.2, "optimizer_epsilon": 1e-12}
    agent = make_agent(name, share_trunk=share_trunk, initial_value_gain=1, **rates)
    moved = moves(agent, play(agent))
    value = "policy/value_head/kernel" if share_trunk else "value/0/kernel"
    found = [moved[key] for key in ("policy/0/kernel", "policy/head/kernel", value)]
    assert found == pytest.approx([0.01, 0.01, 0.2], rel=1e-3)


@pytest.mark.parametrize(
    "settings", [{"share_trunk": True}, {"value_learning_rate": None}], ids=str
)
def test_pretraining_holds_gails_policy_still_and_nothing_else(make_agent, play, settings):
    agent = make_agent("gail", critic_pretraining=8, objective="kl", **settings)
    moved = moves(agent, play(agent))
    assert moved["policy/0/kernel"] == moved["policy/head/kernel"] == 0
    assert moved.get("policy/value_head/kernel", moved.get("value/head/kernel")) > 0
    assert moved["critic/0/kernel"] > 0
    assert float(agent.kl_weight) == 1
    agent.step.assign(8)
    assert moves(agent, play(agent))["policy/head/kernel"] > 0


def test_explore_factor_multiplies_the_logits(make_agent):
    agent = make_agent("a2c", explore_factor=0.5)
    agent.policy.heads["head"].bias.assign([2, 0])
    seen = tf.zeros([4000, 2])
    odds = special.softmax([1, 0])
    np.testing.assert_allclose(agent.describe(seen, ())["probabilities"][0], odds, rtol=1e-5)
    action = agent.act(seen, (), agent.draw_noise(agent.random.next(), 4000, agent.step))[0]
    assert np.mean(action) == pytest.approx(odds[1], abs=0.02)


@pytest.mark.parametrize(("tanh_mean", "bounded"), [(False, 7.0), (True, 5 + 4 * np.tanh(0.5))])
def test_tanh_mean_squashes_the_axes_that_have_bounds(make_agent, tanh_mean, bounded):
    box = spaces.Box(np.float32([1, -np.inf]), np.float32([9, np.inf]))
    agent = make_agent("ppo", action_space=box, tanh_mean=tanh_mean)
    agent.policy.heads["head"].bias.assign([0.5, 3])
    np.testing.assert_allclose(agent.best_action(tf.zeros([1, 2]), ())[0], [[bounded, 3]], 1e-5)


@pytest.mark.parametrize(("final", "expected"), [(None, 0.4), (0.0, 0.3), (0.8, 0.5)])
def test_the_entropy_weight_is_a_quarter_of_the_way_to_its_final_value(make_agent, final, expected):
    agent = make_agent("ppo", steps=400, entropy_beta=0.4, final_entropy_beta=final)
    agent.step.assign(100)
    assert float(agent.entropy_weight()) == pytest.approx(expected)
