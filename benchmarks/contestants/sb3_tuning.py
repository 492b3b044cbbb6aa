"""Optuna around Stable-Baselines3's PPO, with Lockstep's space and pruner, as one of several."""

import time

import optuna
import torch
from clock import JOB, START
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

torch.set_num_threads(1)
STEPS, ENVS, EVALUATIONS = JOB["steps"], 16, 10


def objective(trial):
    length = trial.suggest_categorical("n_steps", [32, 128, 512])
    model = PPO(
        "MlpPolicy",
        make_vec_env(JOB["env"], ENVS),
        learning_rate=trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
        gamma=1 - trial.suggest_float("1 - gamma", 1e-4, 0.1, log=True),
        gae_lambda=1 - trial.suggest_float("1 - gae_lambda", 1e-3, 0.2, log=True),
        ent_coef=trial.suggest_float("ent_coef", 1e-4, 0.05, log=True),
        clip_range=trial.suggest_float("clip_range", 0.1, 0.4),
        n_steps=length,
        batch_size=length * ENVS // 8,
    )
    tests = make_vec_env(JOB["env"], JOB["episodes"])
    for due in range(STEPS // EVALUATIONS, STEPS + 1, STEPS // EVALUATIONS):
        if model.num_timesteps < due:
            model.learn(due - model.num_timesteps, reset_num_timesteps=False)
            score = evaluate_policy(model, tests, JOB["episodes"])[0]
        if time.perf_counter() - START > JOB["seconds"]:
            raise TimeoutError
        trial.report(score, due)
        if due < STEPS and trial.should_prune():
            raise optuna.TrialPruned
    return score


pruner = optuna.pruners.MedianPruner(3, STEPS // 5)
study = optuna.load_study(study_name="peer", storage=JOB["storage"], pruner=pruner)
study.optimize(objective, timeout=JOB["seconds"], catch=TimeoutError)
