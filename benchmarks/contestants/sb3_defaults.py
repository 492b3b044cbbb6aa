"""Stable-Baselines3 with its defaults, on an environment of the suite. Prints its mean return."""

import stable_baselines3
import torch
from clock import JOB
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from suite import BY_ID

torch.set_num_threads(1)
make = BY_ID[JOB["env"]].make
model = getattr(stable_baselines3, JOB["agent"].upper())("MlpPolicy", make(), seed=JOB["seed"])
model.learn(JOB["steps"])
print(evaluate_policy(model, make_vec_env(make, 10, seed=1000), JOB["episodes"])[0])
