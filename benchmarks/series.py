"""Times several seeds, a quick start and a study, from the command to its end, beside the peers.

python benchmarks/series.py [--rows=ten,sixteen,solve,trials,memory]

The compile cache is a new one. Unless a row says that it is cold, a short run has filled it.
"""

import argparse
import concurrent.futures
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import optuna
import psutil
import speed

LOCKSTEP = Path(sys.executable).with_name("lockstep")
CARTPOLE = speed.ppo("16x64/4/10", steps=102_400)


def seconds_of(command, **variables):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | variables)
    return time.perf_counter() - start


def ours(command, folder, **settings):
    flags = (f"--{name}={value}" for name, value in settings.items())
    return [LOCKSTEP, command, f"--logdir={folder or tempfile.mkdtemp()}", *flags]


def peer(name, script, job, arguments):
    python = speed.python_for(name, arguments.peers)
    return [python, speed.HERE / "contestants" / script, json.dumps(job)]


def seeds(count):
    return ",".join(map(str, range(count)))


def ten(arguments):
    settings = {"env": "Acrobot-v1", "steps": 100_000}
    _, one, all_ten = (
        seconds_of(ours("train", None, **settings | more))
        for more in ({}, {}, {"seeds": seeds(10)})
    )
    print(f"Acrobot: one seed {one:.1f} s, ten {all_ten:.1f} s, {all_ten / one:.2f} times as long")


def sixteen(arguments):
    settings = CARTPOLE | {"hidden_sizes": "64,64"}
    seconds_of(ours("train", None, **settings | {"steps": 1024}))
    mine = seconds_of(ours("train", None, **settings, seeds=seeds(16)))
    theirs = seconds_of(peer("rejax", "rejax_seeds.py", CARTPOLE | {"seeds": 16}, arguments))
    print(f"Sixteen seeds: {mine:.1f} s, rejax {theirs:.1f} s, {theirs / mine:.2f}x")


def solve(arguments):
    settings = {"env": "CartPole-v1", "eval_every": 10_240, "target_score": 475}
    job = CARTPOLE | {"name": "sb3", "solve": True, "steps": 1_024_000}
    times = {"cold": [], "warm": [], "Stable-Baselines3": []}
    for seed in range(1, 6):
        cache = tempfile.mkdtemp()
        for name in ("cold", "warm"):
            command = ours("train", None, **settings, seed=seed)
            times[name].append(seconds_of(command, LOCKSTEP_CACHE=cache))
        command = peer("sb3", "run_sb3.py", job | {"seed": seed}, arguments)
        times["Stable-Baselines3"].append(seconds_of(command))
    for name, found in times.items():
        each = ", ".join(f"{seconds:.1f}" for seconds in found)
        print(f"A solved CartPole, {name}: median {statistics.median(found):.1f} s ({each})")


def finished(storage):
    trials = optuna.load_study(study_name=None, storage=storage).trials
    return sum(trial.state.name in ("COMPLETE", "PRUNED") for trial in trials)


def trials(arguments):
    """Lockstep's time includes its finals."""
    job = {"env": "FrozenLake8x8-v1", "steps": arguments.steps, "seconds": arguments.seconds}
    folder = tempfile.mkdtemp()
    seconds = seconds_of(ours("tune", folder, **job, eval_episodes=10))
    storage = f"sqlite:///{folder}/peer.db"
    optuna.create_study(study_name="peer", storage=storage, direction="maximize")
    command = peer("sb3", "sb3_tuning.py", job | {"storage": storage, "episodes": 10}, arguments)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        longest = max(threads.map(seconds_of, [command] * os.process_cpu_count()))
    print(
        f"Trials: {finished(f'sqlite:///{folder}/study.db')} in {seconds:.0f} s, "
        f"Stable-Baselines3 {finished(storage)} in {longest:.0f} s"
    )


def memory(arguments):
    command = ours("tune", None, env="FrozenLake-v1", steps=4096, eval_every=2048, trials=200)
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as study:
        lines = (line for line in study.stdout if line.startswith("Trial"))
        for count, _ in enumerate(lines, 1):
            if count % 40 == 0:
                each = (f"{one.memory_info().rss / 1e6:,.0f}" for one in (study, *study.children()))
                print(f"After {count} trials, MB in each process: {', '.join(each)}", flush=True)


def main():
    rows = {row.__name__: row for row in (ten, sixteen, solve, trials, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default=",".join(rows))
    parser.add_argument("--steps", type=int, default=40_960, help="of each of the trials")
    parser.add_argument("--seconds", type=int, default=150, help="for the trials")
    parser.add_argument("--peers", type=Path, default=speed.HERE / ".peers")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        os.environ["LOCKSTEP_CACHE"] = tempfile.mkdtemp()
        for name in arguments.rows.split(","):
            rows[name](arguments)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
