"""Trains cloning and GAIL on published experts, and scores them from random (0) to expert (1).

LOCKSTEP_DATA=FOLDER python benchmarks/imitation.py --output=imitation [--rows=...] [--seeds=1,2,3]
"""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from seeded_rows import make_parser, play

from lockstep.train import fit

EPISODES = 100
EXPERTS = {
    "cartpole": ("CartPole-v1", "stable_baselines/expert_cartpole.npz"),
    "cartpole2": ("CartPole-v1", "imitation/cartpole_final.npz"),
    "pendulum": ("Pendulum-v1", "stable_baselines/expert_pendulum.npz"),
}
# The expert, and the settings. The presets that apply unasked give the rest.
ROWS = {
    f"{agent}-{expert}": (expert, {"agent": agent})
    for agent in ("bc", "gail")
    for expert in EXPERTS
}
ROWS |= {
    "gail-pendulum-uncloned": ("pendulum", {"agent": "gail", "cloning_updates": 0}),
    "wasserstein-cartpole": ("cartpole", {"agent": "gail", "critic_loss": "wasserstein"}),
}


def expert_return(path):
    with np.load(path) as arrays:
        if "rews" in arrays:
            return arrays["rews"].sum() / len(arrays["terminal"])
        return arrays["episode_returns"].mean()


def random_return(name):
    env, total = gymnasium.make(name), 0.0
    env.action_space.seed(0)
    for episode in range(EPISODES):
        env.reset(seed=episode)
        over = False
        while not over:
            _, reward, *ends, _ = env.step(env.action_space.sample())
            total, over = total + float(reward), any(ends)
    return total / EPISODES


def main():
    arguments = make_parser(__doc__, ROWS).parse_args()
    if not os.environ.get("LOCKSTEP_DATA"):
        sys.exit("Set LOCKSTEP_DATA to the folder that holds demonstrations/.")
    print("| Row | Random | Expert | Returns | Scores | CPU seconds |\n|---|---|---|---|---|---|")
    for name in arguments.rows.split(","):
        env, file = EXPERTS[ROWS[name][0]]
        path = Path(os.environ["LOCKSTEP_DATA"], "demonstrations", file)
        settings = {"env": env, "demonstrations": path} | ROWS[name][1] | arguments.settings
        low, high, means, seconds = random_return(env), expert_return(path), [], []
        for seed in map(int, arguments.seeds.split(",")):
            logdir, start = arguments.output / name / str(seed), time.process_time()
            run = fit(logdir=logdir, seed=seed, quiet=True, **settings)
            seconds.append(time.process_time() - start)
            export = run.export(logdir / "export")
            means.append(np.mean(play(export, gymnasium.make(env), EPISODES, seed=1000 * seed)))
        returns = ", ".join(f"{mean:.0f}" for mean in means)
        scores = ", ".join(f"{(mean - low) / (high - low):.2f}" for mean in means)
        print(
            f"| {name} | {low:.0f} | {high:.0f} | {returns} | {scores} | {max(seconds):.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
