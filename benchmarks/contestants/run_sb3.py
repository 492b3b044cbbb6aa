"""Stable-Baselines3 with its add-ons, or SBX, which has the same interface."""

import importlib
import json
import os
import sys
import time

import gymnasium
import torch
from clock import EPISODES, EVALUATE_EVERY, JOB, SOLVED, START, Clock, time_calls
from sb3_language import Film, flattened
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

torch.set_num_threads(len(os.sched_getaffinity(0)))
library = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[JOB["name"]])
options = {"policy_kwargs": {"net_arch": JOB["hidden_sizes"]}, "learning_rate": 1e-3}
options["seed"] = JOB.get("seed", 0)
period = JOB["num_envs"] * JOB["unroll_length"]
if JOB["agent"] == "ppo":
    options |= {
        "n_steps": JOB["unroll_length"],
        "batch_size": period // JOB["num_minibatches"],
        "n_epochs": JOB["num_epochs"],
    }
else:
    options |= {
        "batch_size": JOB["batch_size"],
        "train_freq": max(1, JOB["update_interval"] // JOB["num_envs"]),
        "gradient_steps": max(1, JOB["num_envs"] // JOB["update_interval"]),
        "learning_starts": JOB["warmup_steps"],
    }
    options |= {"buffer_size": 100_000}
if JOB.get("zoo"):
    # RL Zoo's schedules span 10 million steps, so they hardly move in the time measured here.
    atari = {"learning_rate": 2.5e-4, "clip_range": 0.1, "ent_coef": 0.01}
    mujoco = {"learning_rate": 3e-4, "buffer_size": 1_000_000}
    options |= atari if JOB["agent"] == "ppo" else mujoco
    if JOB["agent"] == "sac" and JOB.get("curve"):
        options["learning_starts"] = 10_000
if JOB.get("preset") == "atari_nature":
    gymnasium.register_envs(importlib.import_module("ale_py"))
    games = make_atari_env(JOB["env"], JOB["num_envs"], env_kwargs={"frameskip": 1})
    policy, envs = "CnnPolicy", VecFrameStack(games, 4)
    del options["policy_kwargs"]
elif JOB.get("preset") == "ppo-language":
    film = {"features_extractor_class": Film, "features_extractor_kwargs": {"width": 128}}
    options["policy_kwargs"] = film | {"net_arch": []}
    gymnasium.register_envs(importlib.import_module("minigrid"))
    policy, envs = "MlpPolicy", make_vec_env(JOB["env"], JOB["num_envs"], wrapper_class=flattened)
else:
    policy, envs = "MlpPolicy", make_vec_env(JOB["env"], JOB["num_envs"])
name = {"crossq": "CrossQ"}.get(JOB["agent"], JOB["agent"].upper())
if not hasattr(library, name):
    library = importlib.import_module("sb3_contrib")
if name == "CrossQ" and JOB["name"] == "sbx":  # Ours renormalises the critics alone.
    options["policy_kwargs"]["batch_norm_actor"] = False
model = getattr(library, name)(policy, envs, **options)


class Timer(BaseCallback):
    clock = Clock(skip=2 + JOB.get("warmup_steps", 0) // period)

    def _on_step(self):
        # The first step of a period follows the last one's updates.
        return (self.num_timesteps - JOB["num_envs"]) % period or not self.clock.tick(
            self.num_timesteps
        )


class Curve(BaseCallback):
    """Notes the [second, return] of each episode, until the job's seconds are up."""

    def __init__(self):
        super().__init__()
        self.points = []

    def _on_step(self):
        seconds = time.perf_counter() - START
        ended = [info["episode"] for info in self.locals["infos"] if "episode" in info]
        self.points += [[seconds, float(episode["r"])] for episode in ended]
        return seconds < JOB["seconds"]


if JOB.get("curve"):
    model.learn(10**7, curve := Curve())
    print(json.dumps({"steps": model.num_timesteps, "curve": curve.points}))
    sys.exit()
if JOB.get("predict"):
    time_calls(lambda observation: model.predict(observation, deterministic=True))
if JOB.get("solve"):
    for _ in range(JOB["steps"] // EVALUATE_EVERY):
        model.learn(EVALUATE_EVERY, reset_num_timesteps=False)
        if evaluate_policy(model, make_vec_env(JOB["env"], EPISODES), EPISODES)[0] >= SOLVED:
            sys.exit()
    sys.exit("not solved")
model.learn(JOB["steps"], Timer())
