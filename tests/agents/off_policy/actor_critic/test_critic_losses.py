"""The updates of TD3, TQC, CrossQ and discrete SAC, worked out again in NumPy."""

import numpy as np
import probes
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from lockstep.data import randomness

WHOLE = {"policy_batch_share": 1}
SOFT = WHOLE | {"initial_temperature": 0.5}


@pytest.fixture
def noise(monkeypatch):
    """Makes every later normal draw this number."""

    def fix(value):
        monkeypatch.setattr(randomness, "normal", lambda seed, shape: tf.fill(shape, value))

    return fix


def values(agent, critics, observation, action):
    inputs = {"observation": agent.encoder(observation), "action": tf.cast(action, tf.float32)}
    return np.stack([critic(inputs) for critic in critics])


def draw(agent, observation):
    """The action and its log density, for a normal draw of 0.3."""
    mean, log_std = np.split(agent.policy(agent.encoder(observation)).numpy(), 2, 1)
    drawn = mean + 0.3 * np.exp(log_std)
    density = stats.norm(mean, np.exp(log_std)).pdf(drawn) / (1 - np.tanh(drawn) ** 2)
    return np.tanh(drawn), np.log(density).sum(1)


def bootstrapped(sample, future):
    return sample.rewards.numpy()[:, 0] + 0.9 * ~sample.terminated.numpy() * future


def check(agent, sample, critic_losses, policy_losses=None):
    metrics, weight = agent.update(sample)[1], sample.weight.numpy()
    assert float(metrics["critic_loss"]) == pytest.approx(np.mean(weight * critic_losses), rel=1e-3)
    if policy_losses is not None:
        expected = np.average(policy_losses, weights=weight)
        assert float(metrics["policy_loss"]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "drawn", "added"),
    [({}, 1.0, 0.2), ({}, -4.0, -0.5), ({"num_critics": 1, "target_noise": 0}, 1.0, 0)],
)
def test_td3s_losses_match_their_definitions(filled, noise, settings, drawn, added):
    agent, sample = filled("td3", **WHOLE | settings)
    noise(drawn)
    next_action = np.tanh(agent.target_policy(agent.encoder(sample.next_observation))) + added
    future = values(agent, agent.critics.targets, sample.next_observation, next_action.clip(-1, 1))
    twins = values(agent, agent.critics.members, sample.observation, sample.action / 9)[..., 0]
    errors = twins - bootstrapped(sample, future.min(0)[:, 0])
    action = np.tanh(agent.policy(agent.encoder(sample.observation)))
    first = values(agent, agent.critics.members, sample.observation, action)[0, :, 0]
    check(agent, sample, np.square(errors).sum(0) / 2, -first)


@pytest.mark.parametrize(("name", "delay"), [("td3", 2), ("crossq", 3)])
def test_the_policy_and_the_targets_wait_their_turn(filled, name, delay):
    (agent, sample), moved = filled(name), []
    for _ in range(4):
        before = {key: variable.numpy() for key, variable in agent.variables().items()}
        agent.update(sample)
        after = agent.variables()
        changed = {key.split("/")[0] for key in before if np.any(before[key] != after[key].numpy())}
        moved.append(changed & {"policy", "critic", "target"})
    everything = {"policy", "critic", "target"} if name == "td3" else {"policy", "critic"}
    assert moved == [{"critic"} if turn % delay else everything for turn in range(4)]


def test_the_log_has_the_mean_of_the_policys_own_updates(make_agent, play):
    agent = make_agent("crossq", update_interval=2, initial_temperature=0.5, learning_rate=0)
    assert float(agent.learn(play(agent))["temperature"]) == pytest.approx(0.5)


def test_tqcs_losses_match_their_definitions(filled, noise):
    agent, sample = filled("tqc", num_quantiles=5, dropped_quantiles=2, num_critics=3, **SOFT)
    noise(0.3)
    next_action, next_log_prob = draw(agent, sample.next_observation)
    pooled = np.hstack(values(agent, agent.critics.targets, sample.next_observation, next_action))
    targets = bootstrapped(sample, np.sort(pooled)[:, :9].T - 0.5 * next_log_prob)
    predicted = values(agent, agent.critics.members, sample.observation, sample.action / 9)
    errors = targets[:, None, :, None] - predicted
    weights = abs(np.array([0.1, 0.3, 0.5, 0.7, 0.9]) - (errors < 0))
    action, log_prob = draw(agent, sample.observation)
    mean = values(agent, agent.critics.members, sample.observation, action).mean((0, 2))
    critic_losses = (weights * special.huber(0.1, errors)).mean((0, 1, 3)) / 0.1
    check(agent, sample, critic_losses, 0.5 * log_prob - mean)


def renormalized(rows, mean, deviation):
    """Batch renormalisation in training mode, before its scale and shift."""
    own = np.sqrt(rows.var(0) + 1e-3)
    ratio, shift = (
        np.clip(own / deviation, 1 / 3, 3),
        np.clip((rows.mean(0) - mean) / deviation, -5, 5),
    )
    return (rows - rows.mean(0)) / own * ratio + shift


def test_crossq_normalises_both_pairs_as_one_batch_and_has_no_targets(filled, noise):
    agent, sample = filled("crossq", **SOFT)
    noise(0.3)
    sample = sample._replace(weight=tf.ones(8))
    for key, variable in agent.variables().items():
        if key.endswith("renorm_stddev"):  # Far enough off for the limits to bind.
            variable.assign(tf.fill(variable.shape, 0.2))
    next_action, next_log_prob = draw(agent, sample.next_observation)
    seen = agent.encoder(tf.concat([sample.observation, sample.next_observation], 0))
    rows, twins = np.hstack([seen, np.vstack([sample.action / 9, next_action])]), []
    for critic in agent.critics.members:
        own = {key: variable.numpy() for key, variable in critic.variables().items()}
        hidden = np.maximum(renormalized(rows, 0, 0.2) @ own["1/kernel"] + own["1/bias"], 0)
        twins.append(renormalized(hidden, 0, 0.2) @ own["head/kernel"][:, 0] + own["head/bias"])
    now, following = np.split(np.array(twins), 2, 1)
    errors = now - bootstrapped(sample, following.min(0) - 0.5 * next_log_prob)
    check(agent, sample, np.square(errors).sum(0) / 2)
    found = probes.weights(agent)["critic/0/0/moving_mean"]
    np.testing.assert_allclose(found, 0.01 * rows.mean(0), atol=1e-6)
    assert not [key for key in agent.variables() if key.startswith("target")]


def test_discrete_sacs_losses_match_their_definitions(filled):
    agent, sample = filled("sac", action_space=spaces.Discrete(3), **SOFT)

    def soft_value(critics, observation):
        inputs = agent.encoder(observation)
        odds = special.softmax(agent.policy(inputs).numpy(), 1)
        q = np.min([critic(inputs) for critic in critics], 0)
        return (odds * (q - 0.5 * np.log(odds))).sum(1), stats.entropy(odds, axis=1)

    target = bootstrapped(sample, soft_value(agent.critics.targets, sample.next_observation)[0])
    twins = np.array(agent.critics(agent.encoder(sample.observation)))[:, range(8), sample.action]
    value, entropy = soft_value(agent.critics.members, sample.observation)
    check(agent, sample, np.square(twins - target).sum(0) / 2, -value)
    excess = np.average(entropy, weights=sample.weight) - 0.25 * np.log(3)
    assert float(agent.optimizers[1].gradient[-1]) == pytest.approx(excess, rel=1e-3)


def test_discrete_sacs_target_entropy_follows_the_mask(trainer):
    run = trainer(agent="sac", env=probes.Masked, steps=128, learning_rate=0, debug=True)
    run.train()
    # The first policy is nearly uniform over the two legal actions of four.
    assert float(run.agent.optimizers[1].gradient[-1]) == pytest.approx(0.75 * np.log(2), abs=0.01)
