"""Orders jobs on one machine to cut their weighted tardiness, which is NP-hard to do exactly.

    python examples/scheduling.py runs/scheduling

The same training, from this folder:

    lockstep train --agent=spg --env=lockstep/Permutation-v0 --logdir=runs/scheduling \
        --reward=scheduling:reward --generator=scheduling:jobs
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np


def jobs(rng, size=20):
    """A row for each job: its duration, its weight and when it is due."""
    duration, weight = rng.uniform(0.1, 1, (2, size))
    due = rng.uniform(0.1, 0.7, size) * duration.sum()
    return np.stack([duration, weight, due], axis=1)


def reward(instance, permutation):
    """Minus the weighted sum of how late each job ends."""
    duration, weight, due = instance[permutation].T
    return -weight @ np.maximum(duration.cumsum() - due, 0)


RULES = {
    "earliest due date first": lambda instance: np.argsort(instance[:, 2]),
    "least duration per weight first": lambda instance: np.argsort(instance[:, 0] / instance[:, 1]),
}


def main():
    from lockstep.train import fit

    parser = argparse.ArgumentParser(description="Learns to schedule, and compares with rules.")
    parser.add_argument("logdir")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--instances", type=int, default=200)
    arguments = parser.parse_args()
    run = fit(
        agent="spg",
        env="lockstep/Permutation-v0",
        logdir=arguments.logdir,
        steps=arguments.steps,
        reward=reward,
        generator=jobs,
    )

    rng = np.random.default_rng(2024)
    instances = np.array([jobs(rng) for _ in range(arguments.instances)])
    rewards = {name: [reward(one, rule(one)) for one in instances] for name, rule in RULES.items()}
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "jobs.npy"), instances)
        results = list(run.predict(Path(folder, "jobs.npy"), refine=True))
    for name, key in [
        ("the network alone", "network"),
        ("the network, then local search", "refined"),
        ("local search from a random order", "random_start"),
    ]:
        rewards[name] = [result["reward"][key] for result in results]
    print(f"Mean weighted tardiness of {len(instances)} new instances:")
    for name, values in rewards.items():
        print(f"{-np.mean(values):8.2f}  {name}")


if __name__ == "__main__":
    main()
