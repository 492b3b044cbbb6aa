"""rejax's PPO on several seeds at once, through `vmap`. It evaluates 20 episodes ten times."""

import jax
from clock import EPISODES, JOB
from rejax.evaluate import evaluate
from rejax_agents import make_agent

algorithm = make_agent(JOB["steps"], JOB["steps"] // 10)


def play(algorithm, state, key):
    env, parameters = algorithm.env, algorithm.env_params
    act = algorithm.make_act(state)
    return evaluate(act, key, env, parameters, EPISODES, parameters.max_steps_in_episode)


train = jax.jit(jax.vmap(algorithm.replace(eval_callback=play).train))
_, (_, returns) = train(jax.random.split(jax.random.PRNGKey(0), JOB["seeds"]))
print(returns[:, -1].mean())
