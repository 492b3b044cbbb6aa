"""rejax, with the environment compiled into its loop."""

import itertools
import sys

import jax
from clock import EVALUATE_EVERY, JOB, SOLVED, Clock
from rejax import PPO

period = JOB["num_envs"] * JOB["unroll_length"]
steps = JOB["steps"] if JOB.get("solve") else period * max(1, 65_536 // period)
algorithm = PPO.create(
    env=JOB["env"],
    agent_kwargs={"hidden_layer_sizes": JOB["hidden_sizes"], "activation": "tanh"},
    num_envs=JOB["num_envs"],
    num_steps=JOB["unroll_length"],
    num_minibatches=JOB["num_minibatches"],
    num_epochs=JOB["num_epochs"],
    learning_rate=1e-3,
    total_timesteps=steps,
    eval_freq=EVALUATE_EVERY if JOB.get("solve") else steps,
    skip_initial_evaluation=True,
)
if JOB.get("solve"):
    _, (_, returns) = jax.jit(algorithm.train)(jax.random.PRNGKey(0))
    sys.exit(bool(returns.mean(1).max() < SOLVED))
train, clock = jax.jit(algorithm.replace(eval_callback=lambda *_: ()).train), Clock()
for call in itertools.count(1):
    jax.block_until_ready(train(jax.random.PRNGKey(call)))
    if clock.tick(call * steps):
        break
