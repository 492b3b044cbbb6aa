"""Tunes an agent's defaults on a suite of environments, and judges them on others.

python benchmarks/defaults.py tune --output=study [--agent=ppo] [--trials=60]
python benchmarks/defaults.py judge [--agent=ppo] [--seeds=1,2] [--settings='{"discount": 0.9}']

Presets are off, and each run is scored with its last weights. `judge` trains Stable-Baselines3 with
its defaults for as many steps, unless the `--record` has that run already.
"""

import argparse
import collections
import concurrent.futures
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import optuna
import speed

from lockstep.train.config.resolve import resolve
from lockstep.train.launching.events import RunFailure
from lockstep.train.launching.pool import open_pool
from lockstep.train.logs.summary import interquartile_mean
from lockstep.train.storage.folder import RunFolder
from lockstep.train.tuning.settings import TuneSettings
from lockstep.train.tuning.space import make_space, read_amendments
from lockstep.train.tuning.study import open_study

sys.path.append(str(speed.HERE / "contestants"))
from suite import HELD_OUT, TUNING

EPISODES = 100


def score(runner, entry, settings):
    """The mean return of one run. An id by itself may get a compiled twin."""
    is_plain = not (entry.package or entry.flat)
    env = {"env": entry.id, "max_episode_steps": entry.limit} if is_plain else {"env": entry.make}
    with tempfile.TemporaryDirectory() as logdir:
        if "initial_std" in settings and entry.make().action_space.dtype.kind != "f":
            settings = {name: value for name, value in settings.items() if name != "initial_std"}
        try:
            outcome = runner.train(env | settings | {"logdir": logdir}, lambda event: False)
        except RunFailure as error:
            print(f"{entry.id}: {error}", file=sys.stderr)
            return entry.poor
    return outcome.scores["return_mean"]


def tune(pool, arguments):
    """A trial's value is its mean over the suite, and it reports that so far after each run."""
    config = resolve({"agent": arguments.agent, "env": "Any-v0"})
    amendments = read_amendments(arguments.space, config) if arguments.space else {}
    space = make_space(config, config.values(), (), amendments)
    arguments.output.mkdir(exist_ok=True)

    def next_trial(runner):
        if not (trial := study.begin_trial(0, arguments.trials)):
            return False
        settings, scores = space.settings(trial.params), []
        for entry in TUNING:
            found = score(runner, entry, settings | {"seed": 1000 + trial.number})
            scores.append(round(float(np.clip(entry.normalise(found), 0, 1)), 2))
            # The pruner takes a trial's best report, so they must not fall.
            trial.report(sum(scores), len(scores) * config.agent.steps // len(TUNING))
            if trial.should_prune():
                study.optuna.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.optuna.tell(trial, np.mean(scores))
        print(trial.number, f"{np.mean(scores):.3f}", settings, scores, flush=True)
        return True

    with open_study(RunFolder(arguments.output), TuneSettings(), "defaults") as study:
        study.join(config.values(), space)
        pool.repeat(next_trial)
        print("Best:", space.settings(study.optuna.best_params))


def peers_scores(runs, arguments):
    record = json.loads(arguments.record.read_text()) if arguments.record.exists() else {}

    def train(entry, seed):
        job = {"agent": arguments.agent, "env": entry.id, "steps": arguments.steps, "seed": seed}
        if (key := " ".join(map(str, job.values()))) not in record:
            script = speed.HERE / "contestants" / "sb3_defaults.py"
            job = json.dumps(job | {"episodes": EPISODES})
            lines = subprocess.check_output([speed.python_for("sb3", arguments.peers), script, job])
            record[key] = round(float(lines.split()[-1]), 3)
            arguments.record.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")
        return record[key]

    with concurrent.futures.ThreadPoolExecutor(os.process_cpu_count()) as threads:
        return list(threads.map(train, *zip(*runs, strict=True)))


def judge(pool, arguments):
    suite = TUNING if arguments.on_tuning else HELD_OUT
    runs = [(entry, int(seed)) for entry in suite for seed in arguments.seeds.split(",")]
    waiting, ours = collections.deque(enumerate(runs)), np.zeros(len(runs))

    def next_run(runner):
        try:
            index, (entry, seed) = waiting.popleft()
        except IndexError:
            return False
        ours[index] = score(runner, entry, arguments.settings | {"seed": seed})
        return True

    pool.repeat(next_run)
    columns = {"Lockstep": ours}
    if not arguments.on_tuning:
        columns["Stable-Baselines3"] = peers_scores(runs, arguments)
    tables = [np.reshape(scores, (len(suite), -1)) for scores in columns.values()]
    print(f"| Environment | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for entry, *rows in zip(suite, *tables, strict=True):
        cells = (", ".join(f"{value:.4g}" for value in row) for row in rows)
        print(f"| {entry.id} | {' | '.join(cells)} |")
    normalised = [
        [entry.normalise(row) for entry, row in zip(suite, table, strict=True)] for table in tables
    ]
    means = (f"{interquartile_mean(np.ravel(table)):.3f}" for table in normalised)
    print(f"| Interquartile mean, normalised | {' | '.join(means)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["tune", "judge"])
    parser.add_argument("--agent", default="ppo")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--output", type=Path, default=Path("study"))
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--space", type=Path, help="as for lockstep tune")
    parser.add_argument("--seeds", default="1,2")
    parser.add_argument("--settings", type=json.loads, default={}, help="to judge, as JSON")
    parser.add_argument("--on-tuning", action="store_true", help="judge on the tuning suite")
    parser.add_argument("--record", type=Path, default=speed.HERE / "defaults.json")
    parser.add_argument("--peers", type=Path, default=speed.HERE / ".peers")
    arguments = parser.parse_args()
    settings = {"agent": arguments.agent, "steps": arguments.steps, "preset": "none"}
    episodes = 30 if arguments.job == "tune" else EPISODES
    with open_pool(
        settings | {"eval_every": 0, "eval_episodes": episodes, "log_every": 50_000}
    ) as pool:
        {"tune": tune, "judge": judge}[arguments.job](pool, arguments)


if __name__ == "__main__":
    main()
