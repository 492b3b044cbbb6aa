import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from lockstep.agents.agent import Context
from lockstep.agents.registry import AGENTS
from lockstep.data import Transition, tensors
from lockstep.data.buffers.pool import Pool, Pools
from lockstep.networks import standard
from lockstep.train.config.trunks import make_builder

PLANE = spaces.Box(-9, 9, (2,))


def demonstrations(action_space):
    seen = np.random.default_rng(1).normal(3, 1, (9, 2)).astype("float32")
    actions, last = np.zeros((8, *action_space.shape), action_space.dtype), np.arange(8) == 7
    episode = Transition(seen[:-1], actions, np.zeros(8), last, last & False, seen[1:])
    return Pools(*(Pool([episode], PLANE, action_space) for _ in range(2)))


@pytest.fixture
def make_agent():
    """Makes a small agent on its own, to be called eagerly. Equal arguments give equal weights."""

    def make(name, network=None, critic=None, action_space=None, **settings):
        is_continuous = name in ("sac", "td3", "tqc", "crossq")
        action_space = action_space or (PLANE if is_continuous else spaces.Discrete(2))
        entry = AGENTS[name].acting_in(action_space)
        small = {"num_envs": 2, "unroll_length": 4, "hidden_sizes": (4,), "steps": 1000}
        small |= {"num_minibatches": 1, "num_epochs": 1, "anneal_learning_rate": False}
        small |= {"replay_capacity": 200, "warmup_steps": 0, "update_interval": 8, "batch_size": 8}
        small |= {"critic_updates": 1, "critic_batch_size": 8, "critic_sizes": (4,)}
        assert settings.keys() <= entry.settings.declarations().keys()
        context = Context(
            PLANE,
            action_space,
            builder=make_builder(network) if network else standard,
            builders={"critic_network": make_builder(critic or "frames")},
            demonstrations=demonstrations(action_space) if name in ("bc", "gail") else None,
        )
        keras.utils.set_random_seed(0)
        return entry.load()(entry.settings.pick(small | settings), context)

    return make


@pytest.fixture
def play():
    """The agent's unroll on random observations. Keyword arguments replace its fields."""

    def play(agent, seed=0, **fields):
        length, count = agent.settings.unroll_length, agent.settings.unroll_steps
        random = np.random.default_rng(seed)
        seen, following = tf.constant(random.normal(size=(2, count, 2)), tf.float32)
        noise = agent.draw_noise(tf.constant([0, seed], tf.int64), count, agent.step)
        action, extras, _ = agent.act(seen, agent.initial_state(count), noise)
        reward, never = tf.constant(random.normal(size=count), tf.float32), tf.zeros(count, tf.bool)
        steps = Transition(seen, action, reward, never, never, following, extras)
        given = {name: tf.constant(value) for name, value in fields.items()}
        return tensors.split_axis(steps, length)._replace(**given)

    return play
