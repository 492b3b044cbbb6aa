"""The stock `DqnAgent` learns CartPole with one of Lockstep's networks."""

from lockstep.train.tf_agents import Network, PyEnvironment  # isort: skip  (before tf_agents)

import keras
import tensorflow as tf
import tf_keras
from tf_agents.agents import DqnAgent
from tf_agents.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.metrics import tf_metrics
from tf_agents.replay_buffers import TFUniformReplayBuffer
from tf_agents.utils import common

keras.utils.set_random_seed(0)
env, test_env = (TFPyEnvironment(PyEnvironment("CartPole-v1", seed)) for seed in (0, 1))
agent = DqnAgent(
    env.time_step_spec(),
    env.action_spec(),
    q_network=Network(env.observation_spec(), outputs=2, builder="dense"),
    optimizer=tf_keras.optimizers.Adam(2e-3),
    n_step_update=3,
    target_update_period=50,
    gamma=0.99,
)
agent.initialize()
replay = TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1, max_length=20_000)
collector = DynamicStepDriver(env, agent.collect_policy, [replay.add_batch], num_steps=1)
metric = tf_metrics.AverageReturnMetric()
test = common.function(DynamicEpisodeDriver(test_env, agent.policy, [metric], num_episodes=5).run)
collect = common.function(collector.run)
for _ in range(200):
    collect()
batches = iter(
    replay.as_dataset(sample_batch_size=64, num_steps=4, single_deterministic_pass=False)
)


@tf.function
def train():
    collector.run()
    return agent.train(next(batches)[0]).loss


for step in range(1, 20_001):
    train()
    if step % 500 == 0:
        metric.reset()
        test()
        print(f"step {step}: return {metric.result():.1f}")
        if metric.result() > 150:
            break
