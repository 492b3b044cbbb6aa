"""rejax's PPO in the job's shape."""

from clock import JOB
from rejax import PPO


def make_ppo(steps, evaluate_every):
    return PPO.create(
        env=JOB["env"],
        agent_kwargs={"hidden_layer_sizes": JOB["hidden_sizes"], "activation": "tanh"},
        num_envs=JOB["num_envs"],
        num_steps=JOB["unroll_length"],
        num_minibatches=JOB["num_minibatches"],
        num_epochs=JOB["num_epochs"],
        learning_rate=1e-3,
        total_timesteps=steps,
        eval_freq=evaluate_every,
        skip_initial_evaluation=True,
    )
