"""The updates of C51, QR-DQN and PQN, worked out again in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from lockstep.data import UsageError, tensors

FIVE, ROWS = spaces.Discrete(5), range(8)


def outputs(agent, sample):
    """The online network's for the actions taken, and both networks' for all next actions."""
    now, following = (agent.encoder(seen) for seen in (sample.observation, sample.next_observation))
    taken = agent.q(now)[0].numpy()[ROWS, sample.action]
    return taken, agent.q(following)[0].numpy(), agent.q.target_values(following)[0].numpy()


def shifted(sample, values):
    """[N, K]: the discounted rewards, and then the values."""
    rewards = sample.rewards.numpy() @ 0.9 ** np.arange(sample.rewards.shape[1])
    factor = 0.9 ** sample.steps.numpy() * ~sample.terminated.numpy()
    return rewards[:, None] + factor[:, None] * values


@pytest.mark.parametrize(("double_q", "n_step"), [(True, 1), (False, 3)])
def test_c51s_loss_and_support_match_their_definitions(filled, double_q, n_step):
    settings = {"double_q": double_q, "n_step": n_step, "num_atoms": 7, "support": (-1, 2)}
    agent, sample = filled("c51", action_space=FIVE, **settings)
    atoms, (taken, online, delayed) = np.linspace(-1, 2, 7), outputs(agent, sample)
    best = (special.softmax(online if double_q else delayed, 2) @ atoms).argmax(1)
    masses, returns = special.softmax(delayed[ROWS, best], 1), shifted(sample, atoms)
    # Interpolating one-hot codes shares a value between its neighbours.
    target = [(masses * np.interp(returns, atoms, code)).sum(1) for code in np.eye(7)]
    expected = stats.entropy(np.transpose(target), special.softmax(taken, 1), axis=1)
    error, metrics = agent.update(sample)
    np.testing.assert_allclose(error, expected, atol=1e-5)
    assert float(metrics["loss"]) == pytest.approx(np.mean(sample.weight * expected), rel=1e-4)
    lost = [(masses * np.clip(far, 0, 3)).sum(1) for far in (-1 - returns, returns - 2)]
    below, above = np.mean(sample.weight.numpy() * lost, 1)
    assert below + above > 0
    np.testing.assert_allclose(agent.support, [-1 - below, 2 + above], atol=1e-5)


def test_a_support_that_is_no_range_is_refused(make_agent):
    with pytest.raises(UsageError, match="two rising numbers"):
        make_agent("c51", support=(3, 1))


def test_qrdqns_loss_matches_its_definition(filled):
    agent, sample = filled("qrdqn", action_space=FIVE, num_quantiles=4, n_step=2)
    taken, online, delayed = outputs(agent, sample)
    targets = shifted(sample, delayed[ROWS, online.mean(2).argmax(1)])
    errors = targets[:, :, None] - taken[:, None]
    weights = abs(np.array([1, 3, 5, 7]) / 8 - (errors < 0))
    expected = (weights * special.huber(0.1, errors)).mean((1, 2)) / 0.1
    np.testing.assert_allclose(agent.update(sample)[0], expected, rtol=1e-4)


def test_noisy_layers_have_factorised_noise_which_only_exploration_gets(make_agent):
    agent = make_agent("dqn", noisy=True, dueling=False, action_space=FIVE, activation="tanh")
    seen, head = tf.ones([300, 2]), agent.q.members[0].heads["head"]
    noise = agent.draw_noise(tf.constant([0, 1], tf.int64), 300, agent.step)
    assert not np.any(noise["scores"])
    assert len(set(agent.act(seen, (), noise)[0].numpy())) == 5
    rows, columns = np.split(np.sign(noise["layers"][0]) * np.abs(noise["layers"][0]) ** 0.5, [4])
    kernel = head.kernel + head.kernel_noise * np.outer(rows, columns)
    hidden = agent.q.members[0].features(agent.encoder(seen))
    expected = hidden @ kernel + head.bias + head.bias_noise * columns
    np.testing.assert_allclose(agent.q_values(seen, noise["layers"])[0], expected[0], atol=1e-5)
    np.testing.assert_allclose(agent.q_values(seen), hidden @ head.kernel + head.bias, atol=1e-6)


def test_pqns_targets_and_loss_match_their_definitions(make_agent, play):
    settings = {"scale_rewards": False, "observation_scaling": "none", "unroll_length": 6}
    agent = make_agent("pqn", action_space=FIVE, discount=0.9, q_lambda=0.6, **settings)
    terminated, truncated = np.zeros((2, 6, 2), bool)
    terminated[1, 0] = truncated[3, 0] = truncated[2, 1] = True
    unroll = play(agent, terminated=terminated, truncated=truncated)
    goes_on = np.append(~unroll.done[:-1], [[False] * 2], 0)
    following = tensors.where(goes_on, tf.roll(unroll.observation, -1, 0), unroll.next_observation)
    unroll = unroll._replace(next_observation=following)
    flat = tensors.merge_axes(unroll)
    best = agent.step_q(flat.next_observation, ())[0].numpy().max(1).reshape(6, 2)
    expected = np.zeros((7, 2))
    for time in reversed(range(6)):
        future = np.where(goes_on[time], 0.4 * best[time] + 0.6 * expected[time + 1], best[time])
        expected[time] = unroll.reward[time] + 0.9 * future * ~terminated[time]
    np.testing.assert_allclose(agent.targets(unroll), expected[:6], atol=1e-5)
    q = agent.step_q(flat.observation, ())[0].numpy()[range(12), flat.action]
    loss = np.mean((q - expected[:6].ravel()) ** 2) / 2
    assert float(agent.learn(unroll)["loss"]) == pytest.approx(loss, rel=1e-4)


def test_pqn_has_layer_norm_before_each_relu_and_no_target_network(make_agent):
    agent = make_agent("pqn", hidden_sizes=(4, 3))
    kinds = [keras.layers.Dense, keras.layers.LayerNormalization, keras.layers.Activation]
    assert list(map(type, agent.network.trunk.layers[1:])) == 2 * kinds
    assert not [name for name in agent.variables() if name.startswith(("target", "replay"))]
