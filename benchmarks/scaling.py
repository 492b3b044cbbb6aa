"""Times each command at a usual size and at ten times it, with its peak memory.

python benchmarks/scaling.py [--cases=steps,replay,...]

"Call" is the time of the command's Python call, which leaves out loading Python and TensorFlow.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TIMED = """
import sys, time
from lockstep import train
from lockstep.train.process import startup
if sys.argv[1] not in ("report", "inspect"):
    startup.take_process()
getattr(train, "plot_curves" if sys.argv[1] in ("report", "inspect") else "Trainer")
from lockstep.train.cli import main
start = time.perf_counter()
try:
    main()
finally:
    open("seconds", "w").write(str(time.perf_counter() - start))
"""
CARTPOLE = "train --env=CartPole-v1 --eval_every=0"
# The usual size, and a command for size N. Later cases use what earlier ones made.
CASES = {
    "steps": (100_000, CARTPOLE + " --steps={N} --logdir=steps{N}"),
    "environments": (64, CARTPOLE + " --num_envs={N} --steps=200000 --logdir=envs{N}"),
    "replay": (100_000, CARTPOLE + " --agent=dqn --replay_capacity={N} --logdir=replay{N}"),
    "evaluate": (20, "evaluate --logdir=steps100000 --episodes={N}"),
    "sweep": (4, "sweep --logdir=steps100000 --episodes={N} --output=sweep.png"),
    "visualize": (1, "visualize --logdir=steps100000 --episodes={N} --output=film.mp4"),
    "report": (100_000, "report --logdir=steps{N} --output=curves.png"),
    "export": (100_000, "export --logdir=replay{N} --output=policy"),
    "inspect": (100_000, "inspect --logdir=replay{N} --checkpoint=last"),
    "record": (50, "record --logdir=steps100000 --episodes={N} --output=recorded{N}"),
    "demonstrations": (
        50,
        CARTPOLE + " --agent=bc --demonstrations=recorded{N} --steps=500000 --logdir=bc{N}",
    ),
    "images": (
        500,
        "train --agent=a3c --env=lockstep/ReferringExpression-v0 --scenes={N} --guide_updates=50 "
        "--steps=100000 --eval_every=0 --logdir=scenes{N}",
    ),
    "instances": (
        2000,
        "train --agent=spg --env=lockstep/Tsp-v0 --steps={N} --eval_every=0 --logdir=tsp{N}",
    ),
    "cities": (200, "predict --logdir=tsp20000 --input={N}.tsp --refine"),
}


def write_cities(path, count):
    points = np.random.default_rng(0).integers(10_000, size=(count, 2))
    header = f"TYPE: TSP\nDIMENSION: {count}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
    path.write_text(header + "".join(f"{i} {x} {y}\n" for i, (x, y) in enumerate(points, 1)))


def measure(command, folder):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", TIMED, *shlex.split(command)], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    seconds, call = time.perf_counter() - start, float((folder / "seconds").read_text())
    return f"{seconds:.1f} s, call {call:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default=",".join(CASES))
    print("| Case | Command | Size | At that size | At ten times it |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count in (200, 2000):
            write_cities(folder / f"{count}.tsp", count)
        for name in parser.parse_args().cases.split(","):
            size, command = CASES[name]
            cells = [measure(command.format(N=own), folder) for own in (size, 10 * size)]
            print(
                f"| {name} | `{command.split()[0]}` | {size:,} | {' | '.join(cells)} |", flush=True
            )


if __name__ == "__main__":
    main()
