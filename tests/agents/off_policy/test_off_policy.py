import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import stats

from lockstep.data import randomness, tensors
from lockstep.train.logs.reader import read_rows

SEED = tf.constant([1, 2], tf.int64)


@pytest.mark.parametrize("double_q", [True, False])
def test_dqns_error_and_loss_match_their_definitions(filled, double_q):
    five = spaces.Discrete(5)
    agent, sample = filled("dqn", double_q=double_q, action_space=five)
    online = agent.q_values(sample.next_observation).numpy()
    delayed = agent.q.target_values(agent.encoder(sample.next_observation))[0].numpy()
    assert (online.argmax(1) != delayed.argmax(1))[~sample.terminated].any()
    future = delayed[range(8), (online if double_q else delayed).argmax(1)]
    q = agent.q_values(sample.observation).numpy()[range(8), sample.action]
    expected = q - sample.rewards[:, 0] - 0.9 * future * ~sample.terminated.numpy()
    huber = np.where(abs(expected) < 1, expected**2 / 2, abs(expected) - 0.5)
    error, metrics = agent.update(sample)
    np.testing.assert_allclose(error, expected, atol=1e-5)
    assert float(metrics["loss"]) == pytest.approx(np.mean(sample.weight * huber), rel=1e-4)


@pytest.mark.parametrize(("n_step", "target_entropy", "rows"), [(1, None, 8), (3, 4.0, 5)])
def test_sacs_losses_and_temperature_match_their_definitions(
    filled, monkeypatch, n_step, target_entropy, rows
):
    settings = {"n_step": n_step, "target_entropy": target_entropy, "initial_temperature": 0.5}
    agent, sample = filled("sac", policy_batch_share=rows / 8, **settings)
    monkeypatch.setattr(randomness, "normal", lambda seed, shape: tf.fill(shape, 0.3))

    def act(observation):
        mean, log_std = np.split(agent.policy(agent.encoder(observation)).numpy(), 2, 1)
        drawn = mean + 0.3 * np.exp(log_std)
        density = stats.norm(mean, np.exp(log_std)).pdf(drawn) / (1 - np.tanh(drawn) ** 2)
        return np.tanh(drawn), np.log(density).sum(1)

    def values(critics, observation, action):
        inputs = {"observation": agent.encoder(observation), "action": tf.constant(action)}
        return np.stack([critic(inputs)[:, 0] for critic in critics])

    next_action, next_log_prob = act(sample.next_observation)
    soft = (
        values(agent.critics.targets, sample.next_observation, next_action).min(0)
        - 0.5 * next_log_prob
    )
    steps, frames = sample.steps.numpy(), agent.variables()["replay/observation"].numpy()
    target = 0.9**steps * soft * ~sample.terminated.numpy() + sample.rewards[:, 0]
    for gap in range(1, n_step):
        bonus = -0.5 * act(frames[sample.slot + gap])[1]
        target += 0.9**gap * (sample.rewards[:, gap] + bonus) * (gap < steps)
    twins = values(agent.critics.members, sample.observation, sample.action / 9)
    action, log_prob = act(sample.observation)
    actor_terms = 0.5 * log_prob - values(agent.critics.members, sample.observation, action).min(0)
    policys_weight = sample.weight.numpy() * (np.arange(8) < rows)
    entropy = -np.average(log_prob, weights=policys_weight)
    expected = {
        "critic_loss": np.mean(sample.weight * np.square(twins - target).sum(0)) / 2,
        "policy_loss": np.average(actor_terms, weights=policys_weight),
        "entropy": entropy,
        "temperature": 0.5,
    }
    metrics = agent.update(sample)[1]
    assert {name: float(metrics[name]) for name in expected} == pytest.approx(expected, rel=1e-3)
    excess = entropy - (target_entropy or -2)
    assert float(agent.optimizers[1].gradient[-1]) == pytest.approx(excess, rel=1e-3)
    assert np.sign(np.log(0.5) - float(agent.temperature.log)) == np.sign(excess)


@pytest.mark.parametrize("name", ["dqn", "c51", "qrdqn", "sac", "td3", "tqc", "crossq"])
def test_a_draw_without_weight_teaches_nothing(filled, name):
    gradients = []
    for junk in (0.0, 3.0):
        agent, sample = filled(name)
        real = sample.weight > 0
        seen = tensors.where(real, sample.observation, tf.fill([8, 2], junk))
        agent.update(sample._replace(observation=seen))
        gradients.append(np.concatenate([one.gradient for one in agent.optimizers]))
    np.testing.assert_array_equal(*gradients)


def test_priorities_follow_the_errors_and_the_correction_rises_over_the_run(make_agent, play):
    settings = {"prioritized": True, "priority_exponent": 0.5, "importance_exponent": 0.4}
    agent, samples = make_agent("dqn", **settings), []
    errors = np.float32(np.arange(200) % 7 + 1)

    def update(sample):
        samples.append(sample)
        return -tf.gather(errors, sample.slot), {}

    agent.update = update
    agent.learn(play(agent))
    priorities = agent.variables()["replay/priorities/0"].numpy()
    drawn = samples[0].slot.numpy()
    np.testing.assert_allclose(priorities[drawn], np.sqrt(errors[drawn]), rtol=1e-5)
    agent.step.assign(500)
    agent._replay_once(0)
    weights = priorities[samples[1].slot] ** -0.7
    assert np.ptp(weights) > 0
    np.testing.assert_allclose(samples[1].weight, weights / weights.max(), rtol=1e-5)


@pytest.mark.parametrize(("name", "start"), [("dqn", 0), ("dqn", 800), ("sac", 800)])
def test_warming_up_lasts_until_replay_has_its_steps(make_agent, play, name, start):
    agent, updates, warming = make_agent(name, warmup_steps=24), [], []
    agent.update = lambda sample: (sample.weight, {})
    agent.step.assign(start)
    for _ in range(6):
        warming.append(bool(agent.is_warming_up(agent.step)))
        # One-step episodes take two slots for each step.
        updates.append(int(agent.learn(play(agent, terminated=np.ones((4, 2), bool)))["updates"]))
        agent.step.assign_add(8)
    assert warming == [True] * 3 + [False] * 3
    assert updates == [0] * 3 + [1] * 3


def test_a_replica_waits_while_another_warms_up(make_agent, play):
    agent = make_agent("dqn")
    # The mean of this replica's 0 and another's 1.
    agent.context = dataclasses.replace(agent.context, all_mean=lambda flag: (flag + 1) / 2)
    assert int(agent.learn(play(agent))["updates"]) == 0


def test_dqn_resumed_without_replay_explores_before_it_learns_again(fit, tmp_path):
    run = {"agent": "dqn", "logdir": tmp_path, "checkpoint_exclude": ["^replay/"], "log_every": 64}
    fit(steps=192, warmup_steps=128, update_interval=64, debug=True, **run)
    rows = read_rows(fit(steps=384, warmup_steps=128, update_interval=64, **run).folder.metrics)
    assert ["agent/loss" in row for row in rows] == [False, False, True] * 2


def test_sac_warms_up_with_uniform_actions_whatever_its_policy(make_agent):
    agent = make_agent("sac", warmup_steps=10)
    agent.policy.heads["head"].bias.assign([9, 9, -9, -9])

    def actions(step):
        noise = agent.draw_noise(SEED, 2000, tf.constant(step, tf.int64))
        return agent.act(tf.zeros([2000, 2]), (), noise)[0].numpy().ravel()

    assert stats.kstest(actions(0), stats.uniform(-9, 18).cdf).statistic < 0.03
    assert actions(10).min() > 8.9


def test_spg_updates_as_seldom_as_it_is_told(trainer):
    settings = {"agent": "spg", "env": "lockstep/Sort-v0", "rounds": 0, "unroll_length": 1}
    run = trainer(update_interval=6, steps=12, debug=True, **settings)
    run.train()
    assert int(run.agent.variables()["optimizer/policy/updates"]) == 2
