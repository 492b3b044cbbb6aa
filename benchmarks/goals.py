"""Trains on sparse goal tasks with and without hindsight replay, and gives the success rates.

python benchmarks/goals.py --output=goals [--rows=bits,reach] [--seeds=1,2,3]

The robot needs: pip install gymnasium-robotics
"""

import enum
import functools
import sys
from pathlib import Path

import gymnasium
import numpy as np
from seeded_rows import make_parser

from lockstep.train import evaluate_runs, fit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from probes import BitFlipping

EPISODES = 100


def robot(name):
    import gymnasium_robotics
    import mujoco

    # gymnasium-robotics 1.4.2 compares these with NumPy's integers, which MuJoCo 4.2 finds unequal.
    kinds = {key: int(kind) for key, kind in mujoco.mjtJoint.__members__.items()}
    mujoco.mjtJoint = enum.IntEnum("mjtJoint", kinds)
    gymnasium.register_envs(gymnasium_robotics)
    return gymnasium.make(name)


ROWS = {
    "bits": {"agent": "dqn", "env": functools.partial(BitFlipping, 20)},
    "reach": {"agent": "tqc", "env": functools.partial(robot, "FetchReach-v4"), "steps": 8000},
}


def main():
    arguments = make_parser(__doc__, ROWS).parse_args()
    seeds = list(map(int, arguments.seeds.split(",")))
    print("| Row | Steps | With hindsight | Without |\n|---|---|---|---|")
    for name in arguments.rows.split(","):
        cells = []
        for hindsight in (True, False):
            logdir = arguments.output / name / ("with" if hindsight else "without")
            settings = ROWS[name] | {"hindsight": hindsight} | arguments.settings
            runs = fit(logdir=logdir, seeds=seeds, quiet=True, **settings)
            rates = [run["success_rate"] for run in evaluate_runs(runs, EPISODES)["runs"]]
            cells.append(f"{np.mean(rates):.2f} ({', '.join(f'{rate:.2f}' for rate in rates)})")
        print(f"| {name} | {runs[0].config.agent.steps:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
