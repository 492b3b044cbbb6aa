import numpy as np
import pytest
import tensorflow as tf

PLAIN = {"scale_rewards": False, "discount": 0.9, "warmup_steps": 99, "n_step": 1}


@pytest.fixture
def filled(make_agent, play):
    """Makes an agent whose target networks differ from its own, and a sample from its replay."""

    def filled(name, **settings):
        agent, random = make_agent(name, **PLAIN | settings), np.random.default_rng(0)
        for seed in range(3):
            agent.learn(play(agent, seed, terminated=random.random((4, 2)) < 0.3))
        for key, variable in agent.variables().items():
            if key.startswith(("policy/", "critic/", "target/")) and key.endswith(
                ("kernel", "bias")
            ):
                variable.assign(random.normal(0, 0.4, variable.shape))
        sample = agent.replay.sample(tf.constant([1, 2], tf.int64), 8)
        return agent, sample._replace(weight=tf.constant([1, 0.5, 0, 1, 0.2, 1, 0, 1]))

    return filled
