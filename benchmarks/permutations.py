"""Trains each permutation preset, and scores it on instances that no split holds.

    python benchmarks/permutations.py --output=runs/permutations

Prints a JSON line for each run. If LOCKSTEP_DATA names a folder with tsplib/*.tsp and
tsplib/optima.csv (columns name and optimum), the tour networks are also tried on those.
"""

import argparse
import csv
import json
import os
import time
from pathlib import Path

import numpy as np

from lockstep.environments.permutations.standard import STANDARD
from lockstep.train import Run, fit

CASES = ["Sort:20", "Sort:50", "Matching:10", "Matching:25", "Tsp:20"]
SCORES = ("kendall_tau", "tour_length", "optimality_ratio")


def stop_after(seconds):
    """A hook that ends training once the process has used that much more processor time."""
    end = time.process_time() + seconds
    return lambda trainer, row: trainer.stop() if time.process_time() > end else None


def tsplib_gaps(run):
    """The mean percentage above the optimum, over the files that have coordinates."""
    folder = Path(os.environ["LOCKSTEP_DATA"], "tsplib")
    with (folder / "optima.csv").open() as file:
        optima = {row["name"]: float(row["optimum"]) for row in csv.DictReader(file)}
    gaps = {}
    for name, optimum in optima.items():
        (result,) = run.predict(folder / f"{name}.tsp", refine=True)
        if "no coordinates" not in result.get("note", ""):
            for key, length in result["tour_length"].items():
                gaps.setdefault(key, []).append(100 * (length / optimum - 1))
    means = {key: round(float(np.mean(values)), 1) for key, values in gaps.items()}
    return means | {"files": len(gaps["network"])}


def measure(case, seed, arguments):
    name, size = case.split(":")
    env, logdir = f"lockstep/{name}-v0", arguments.output / f"{name}-{size}-{seed}"
    # A folder that exists would resume, and its time would mean nothing.
    logdir.mkdir(parents=True)
    settings = json.loads(arguments.settings)
    if arguments.seconds:
        settings |= {"hooks": stop_after(arguments.seconds), "log_every": 1024}
    wall, processor = time.perf_counter(), time.process_time()
    problem = {"env": env, "env_kwargs": {"size": int(size)}}
    fit(agent="spg", logdir=logdir, seed=seed, quiet=True, **problem, **settings)
    row = {"case": case, "seed": seed, "seconds": round(time.perf_counter() - wall)}
    row["processor_seconds"] = round(time.process_time() - processor)
    fresh = STANDARD[env](int(size)).draw(np.random.default_rng([seed, 2018]), 1000)
    np.save(logdir / "fresh.npy", fresh)
    # The last checkpoint, since the best one would hide a collapse.
    run = Run(logdir, "last", eval_data=logdir / "fresh.npy")
    scores = run.evaluate()
    row |= {key: round(scores[key], 4) for key in SCORES if key in scores}
    if name == "Tsp" and "LOCKSTEP_DATA" in os.environ and "preset" not in settings:
        row["tsplib"] = tsplib_gaps(run)
    return row


def main():
    parser = argparse.ArgumentParser(description="Measures the permutation presets.")
    parser.add_argument("--output", type=Path, required=True, help="A new folder for the runs.")
    parser.add_argument("--cases", nargs="+", default=CASES, help="TASK:SIZE")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--settings", default="{}", help="Settings of train, as JSON.")
    parser.add_argument("--seconds", type=float, help="Stop at this much processor time.")
    arguments = parser.parse_args()
    for case in arguments.cases:
        for seed in arguments.seeds:
            print(json.dumps(measure(case, seed, arguments)), flush=True)


if __name__ == "__main__":
    main()
