"""rejax's PPO on several seeds at once, through `vmap`. It evaluates 20 episodes ten times."""

import jax
from clock import EPISODES, JOB
from rejax import PPO
from rejax.evaluate import evaluate

algorithm = PPO.create(
    env=JOB["env"],
    agent_kwargs={"hidden_layer_sizes": JOB["hidden_sizes"], "activation": "tanh"},
    num_envs=JOB["num_envs"],
    num_steps=JOB["unroll_length"],
    num_minibatches=JOB["num_minibatches"],
    num_epochs=JOB["num_epochs"],
    learning_rate=1e-3,
    total_timesteps=JOB["steps"],
    eval_freq=JOB["steps"] // 10,
    skip_initial_evaluation=True,
)


def play(algorithm, state, key):
    env, parameters = algorithm.env, algorithm.env_params
    act = algorithm.make_act(state)
    return evaluate(act, key, env, parameters, EPISODES, parameters.max_steps_in_episode)


train = jax.jit(jax.vmap(algorithm.replace(eval_callback=play).train))
_, (_, returns) = train(jax.random.split(jax.random.PRNGKey(0), JOB["seeds"]))
print(returns[:, -1].mean())
