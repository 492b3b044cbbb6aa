import numpy as np
import pytest

from lockstep.environments import GraphEnvironment
from lockstep.train.playing import graph_player


@pytest.mark.parametrize("more", [{}, {"env": "Pendulum-v1", "recurrent_size": 3}])
def test_it_scores_as_playing_step_by_step_does(trainer, monkeypatch, more):
    monkeypatch.setattr(graph_player, "_MAX_BATCH", 3)
    driver = trainer(agent="a2c", max_episode_steps=11, **more)._parts.driver
    agent, like = driver.agent, driver.collector.environment
    batch, returns, lengths = GraphEnvironment("", like.dynamics, 3, 11), [], []
    for seed in (5, 8):
        observation, state, steps = batch.reset(seed), agent.initial_state(3), []
        for _ in range(11):
            action, state = agent.best_action(observation, state)
            steps.append(batch.step(action))
            observation = steps[-1].observation
        for row in range(3):
            lengths.append(1 + [bool(step.done[row]) for step in steps].index(True))
            returns.append(sum(float(step.reward[row]) for step in steps[: lengths[-1]]))
    scores = graph_player.GraphPlayer(agent, like, 5).evaluate(5)
    assert (scores["episodes"], scores["length_mean"]) == (5, np.mean(lengths[:5]))
    assert scores["return_mean"] == pytest.approx(np.mean(returns[:5]), rel=1e-4)
