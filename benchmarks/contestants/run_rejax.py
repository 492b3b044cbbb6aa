"""rejax, with the environment compiled into its loop."""

import itertools
import sys

import jax
from clock import EVALUATE_EVERY, JOB, SOLVED, Clock
from rejax_agents import make_agent

period = JOB["num_envs"] * JOB["unroll_length"]
steps = EVALUATE_EVERY if JOB.get("solve") else period * max(1, 65_536 // period)
algorithm = make_agent(steps, steps)
if JOB.get("solve"):
    state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(0))
    # Weakly typed numbers would change type in the first call, and so compile it twice.
    state = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)
    train = jax.jit(lambda state: algorithm.train(train_state=state))
    for _ in range(JOB["steps"] // EVALUATE_EVERY):
        state, (_, returns) = train(state)
        if returns.mean() >= SOLVED:
            sys.exit()
    sys.exit("not solved")
train, clock = jax.jit(algorithm.replace(eval_callback=lambda *_: ()).train), Clock()
for call in itertools.count(1):
    jax.block_until_ready(train(jax.random.PRNGKey(call)))
    if clock.tick(call * steps):
        break
