"""Trains each preset on several seeds, plays its export on real gymnasium, and draws the curves.

python benchmarks/scores.py --output=scores [--rows=ppo-cartpole,...] [--seeds=1,2,3]
"""

import gymnasium
import numpy as np
from seeded_rows import make_parser, play

from lockstep.train import fit, plot_curves
from lockstep.train.logs.reader import read_rows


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
    "pqn-recurrent": (
        475,
        {"agent": "pqn", "env": "CartPole-v1", "preset": "recurrent", "wrapper": hide_velocities},
    ),
}
for target, env, agents in [
    (475, "CartPole", ("c51", "qrdqn", "pqn", "sac")),
    (-90, "Acrobot", ("c51", "qrdqn", "pqn")),
    (-190, "Pendulum", ("td3", "tqc", "crossq")),
]:
    for agent in agents:
        ROWS[f"{agent}-{env.lower()}"] = (target, {"agent": agent, "env": f"{env}-v1"})


def first_to_reach(run, target):
    """The steps and the seconds of training at its first evaluation that did."""
    rows = read_rows(run.folder.metrics)
    reached = (row for row in rows if row.get("eval/return_mean", -np.inf) >= target)
    return next(([row["step"], row["seconds"]] for row in reached), [np.inf, np.inf])


def main():
    arguments = make_parser(__doc__, ROWS).parse_args()
    seeds = list(map(int, arguments.seeds.split(",")))
    print("| Row | Steps | Target | Mean | Each seed | Steps to it | Seconds to it |")
    print("|---" * 7 + "|")
    for name in arguments.rows.split(","):
        (target, settings), logdir = ROWS[name], arguments.output / name
        runs = fit(logdir=logdir, seeds=seeds, quiet=True, **settings | arguments.settings)
        env = settings.get("wrapper", lambda env: env)(gymnasium.make(settings["env"]))
        means = [
            np.mean(play(run.export(run.folder.path / "export"), env, seed=1000 * seed))
            for seed, run in zip(seeds, runs, strict=True)
        ]
        plot_curves(logdir, arguments.output / f"{name}.png")
        steps, seconds = np.median([first_to_reach(run, target) for run in runs], 0)
        each = ", ".join(f"{mean:.0f}" for mean in means)
        row = (name, f"{runs[0].config.agent.steps:,}", target, f"{np.mean(means):.0f}", each)
        print("|", *(f"{cell} |" for cell in row), f"{steps:,.0f} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
