"""Stock TF-Agents, on Keras 2. Its PPO agent has no minibatches."""

import os
import sys

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import tensorflow as tf
import tf_keras
from clock import EPISODES, EVALUATE_EVERY, JOB, SOLVED, Clock
from tf_agents.agents import PPOClipAgent
from tf_agents.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import BatchedPyEnvironment, TFPyEnvironment, suite_gym
from tf_agents.metrics.tf_metrics import AverageReturnMetric
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.replay_buffers import TFUniformReplayBuffer
from tf_agents.utils import common


def batch(count):
    return TFPyEnvironment(
        BatchedPyEnvironment(
            [suite_gym.load(JOB["env"]) for _ in range(count)], multithreading=False
        )
    )


env, period = batch(JOB["num_envs"]), JOB["num_envs"] * JOB["unroll_length"]
layers = {"fc_layer_params": JOB["hidden_sizes"], "activation_fn": tf.nn.tanh}
agent = PPOClipAgent(
    env.time_step_spec(),
    env.action_spec(),
    tf_keras.optimizers.Adam(1e-3),
    ActorDistributionNetwork(env.observation_spec(), env.action_spec(), **layers),
    ValueNetwork(env.observation_spec(), **layers),
    importance_ratio_clipping=0.2,
    num_epochs=JOB["num_epochs"] * JOB["num_minibatches"],
    use_gae=True,
    use_td_lambda_return=True,
)
agent.initialize()
buffer = TFUniformReplayBuffer(agent.collect_data_spec, JOB["num_envs"], 2 * JOB["unroll_length"])
driver = DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch], num_steps=period)
metric = AverageReturnMetric(batch_size=EPISODES, buffer_size=EPISODES)
evaluate = common.function(
    DynamicEpisodeDriver(batch(EPISODES), agent.policy, [metric], num_episodes=EPISODES).run
)
collect, train, clock = common.function(driver.run), common.function(agent.train), Clock(skip=3)
for step in range(period, JOB["steps"] + 1, period):
    collect()
    train(buffer.gather_all())
    buffer.clear()
    if not JOB.get("solve"):
        if clock.tick(step):
            sys.exit()
    elif step % EVALUATE_EVERY == 0:
        evaluate()
        if metric.result() >= SOLVED:
            sys.exit()
sys.exit("not solved")
