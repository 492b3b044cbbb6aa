"""Trains each preset on several seeds, plays its export on real gymnasium, and draws the curves.

python benchmarks/scores.py --output=scores [--rows=ppo-cartpole,...] [--seeds=1,2,3]
"""

import time

import gymnasium
import numpy as np
from seeded_rows import make_parser, play

from lockstep.train import fit, plot_curves


def hide_velocities(env):
    """CartPole with only its position and angle."""
    space = gymnasium.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gymnasium.wrappers.TransformObservation(env, lambda observation: observation[::2], space)


# The return to reach, and the settings. The presets that apply unasked give the rest.
ROWS = {
    "ppo-cartpole": (475, {"agent": "ppo", "env": "CartPole-v1"}),
    "ppo-kl-cartpole": (475, {"agent": "ppo", "env": "CartPole-v1", "objective": "kl"}),
    "ppo-recurrent": (
        475,
        {"agent": "ppo", "env": "CartPole-v1", "preset": "recurrent", "wrapper": hide_velocities},
    ),
    "reinforce-cartpole": (475, {"agent": "reinforce", "env": "CartPole-v1"}),
    "a2c-cartpole": (475, {"agent": "a2c", "env": "CartPole-v1"}),
    "a3c-cartpole": (475, {"agent": "a3c", "env": "CartPole-v1"}),
    "dqn-cartpole": (475, {"agent": "dqn", "env": "CartPole-v1"}),
    "ppo-acrobot": (-90, {"agent": "ppo", "env": "Acrobot-v1"}),
    "dqn-acrobot": (-90, {"agent": "dqn", "env": "Acrobot-v1"}),
    "dqn-mountaincar": (-115, {"agent": "dqn", "env": "MountainCar-v0"}),
    "ppo-pendulum": (-190, {"agent": "ppo", "env": "Pendulum-v1"}),
    "sac-pendulum": (-190, {"agent": "sac", "env": "Pendulum-v1"}),
    "ppo-lunarlander": (240, {"agent": "ppo", "env": "LunarLander-v3"}),
    "ppo-hopper": (2400, {"agent": "ppo", "env": "Hopper-v5"}),
}


def main():
    arguments = make_parser(__doc__, ROWS).parse_args()
    print("| Row | Steps | Target | Mean | Each seed | Seconds a run |\n|---|---|---|---|---|---|")
    for name in arguments.rows.split(","):
        target, settings = ROWS[name]
        means, seconds, logdirs = [], [], []
        for seed in map(int, arguments.seeds.split(",")):
            logdirs.append(arguments.output / name / str(seed))
            start = time.perf_counter()
            run = fit(logdir=logdirs[-1], seed=seed, quiet=True, **settings | arguments.settings)
            seconds.append(time.perf_counter() - start)
            env = settings.get("wrapper", lambda env: env)(gymnasium.make(settings["env"]))
            means.append(np.mean(play(run.export(logdirs[-1] / "export"), env, seed=1000 * seed)))
        plot_curves(logdirs, arguments.output / f"{name}.png")
        each = ", ".join(f"{mean:.0f}" for mean in means)
        row = (
            name,
            f"{run.config.agent.steps:,}",
            target,
            f"{np.mean(means):.0f}",
            each,
            f"{np.median(seconds):.0f}",
        )
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
