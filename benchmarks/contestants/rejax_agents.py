"""rejax's PPO or PQN in the job's shape."""

from clock import JOB
from rejax import PPO, PQN


def make_agent(steps, evaluate_every):
    network = {"hidden_layer_sizes": JOB["hidden_sizes"], "activation": "tanh"}
    is_ppo = JOB["agent"] == "ppo"
    return (PPO if is_ppo else PQN).create(
        env=JOB["env"],
        agent_kwargs=network if is_ppo else {},  # Its PQN is always 64-64.
        num_envs=JOB["num_envs"],
        num_steps=JOB["unroll_length"],
        num_minibatches=JOB["num_minibatches"],
        num_epochs=JOB["num_epochs"],
        learning_rate=1e-3,
        total_timesteps=steps,
        eval_freq=evaluate_every,
        skip_initial_evaluation=True,
    )
