"""Times `lockstep train` with its automatic presets, against the time that a peer's steps take.

python benchmarks/time_to_score.py --output=runs [--rows=pong,...] [--seeds=1,2,3]

The peer has RL Zoo's settings. Its steady rate is measured just before each of our runs, and it
then trains for as long as our longest. Each export plays 30 episodes of gymnasium's own
environment. The table and the chart have every row that is in the folder, so rows can be run apart.
"""

import concurrent.futures
import functools
import json
import multiprocessing
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import speed
from matplotlib.figure import Figure
from seeded_rows import make_parser, play

ZOO_PPO = speed.PONG_PPO | {"name": "sb3", "zoo": True}
ZOO_SAC = speed.SAC | {"name": "sbx", "zoo": True, "env": "HalfCheetah-v5", "stretch": 4}
# The agent, the environment, the score to reach, and the peer whose steps set the time for it.
ROWS = {
    "pong": ("ppo", "PongNoFrameskip-v4", 18, ZOO_PPO, 200_000),
    "pong-sticky": ("ppo", "ALE/Pong-v5", 17, ZOO_PPO, 500_000),
    "breakout": ("ppo", "BreakoutNoFrameskip-v4", None, ZOO_PPO, 200_000),
    "seaquest": ("ppo", "SeaquestNoFrameskip-v4", None, ZOO_PPO, 200_000),
    "halfcheetah": ("sac", "HalfCheetah-v5", 8000, ZOO_SAC, 20_000),
    "hopper": ("sac", "Hopper-v5", 3000, ZOO_SAC, 50_000),
    "walker": ("sac", "Walker2d-v5", 4500, ZOO_SAC, 100_000),
    "ant": ("sac", "Ant-v5", 4500, ZOO_SAC, 100_000),
    "humanoid": ("ppo", "Humanoid-v5", 6000, ZOO_SAC, 100_000),
}
PEER_NAMES = {"sb3": "Stable-Baselines3 PPO", "sbx": "SBX SAC"}
LOCKSTEP = Path(sys.executable).with_name("lockstep")
POINTS = 25


def train(logdir, *flags):
    """The command's seconds, steps and peak GiB, and its training returns as [second, return]."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([LOCKSTEP, "train", f"--logdir={logdir}", *flags], stdout=sys.stderr) as run:
        while run.poll() is None:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.2)
    if run.returncode:
        sys.exit(run.returncode)
    seconds = time.perf_counter() - start
    rows = list(map(json.loads, (logdir / "metrics.jsonl").read_text().splitlines()))
    uncounted = seconds - rows[-1]["seconds"]  # The log's clock starts after the imports.
    curve = [
        [row["seconds"] + uncounted, row["train/return_mean"]]
        for row in rows
        if "train/return_mean" in row
    ]
    return {"seconds": seconds, "steps": rows[-1]["step"], "memory": peak / 2**30, "curve": curve}


def score(name, is_atari, logdir, seed):
    export = [LOCKSTEP, "export", f"--logdir={logdir}", f"--output={logdir / 'export'}"]
    subprocess.run(export, check=True, stdout=sys.stderr)
    if is_atari:
        env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make(f"ale_py:{name}", frameskip=1))
    else:
        env = gymnasium.make(name)
    return np.mean(play(logdir / "export", env, seed=1000 * seed))


def run_row(row, arguments):
    agent, env, _, peer, _ = ROWS[row]
    seeds, runs = list(map(int, arguments.seeds.split(","))), []
    logdirs = [arguments.output / row / str(seed) for seed in seeds]
    more = [f"--{name}={value}" for name, value in arguments.settings.items()]
    for logdir, seed in zip(logdirs, seeds, strict=True):
        rate = speed.measure(peer["name"], peer, arguments)
        flags = [f"--agent={agent}", f"--env={env}", f"--seed={seed}", *more]
        runs.append(train(logdir, *flags) | {"peers_rate": rate})
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(len(seeds), context) as pool:
        means = pool.map(functools.partial(score, env, peer is ZOO_PPO), logdirs, seeds)
        runs = [run | {"score": mean} for run, mean in zip(runs, means, strict=True)]
    job = peer | {"env": env, "curve": True, "seconds": max(run["seconds"] for run in runs)}
    return {"runs": runs, "peer": json.loads(speed.run_contestant(job, arguments))}


def each(runs, key, digits=0):
    return ", ".join(f"{run[key]:,.{digits}f}" for run in runs)


def table_row(row, runs, peer):
    agent, env, target, _, peers_steps = ROWS[row]
    digits = int(abs(runs[0]["score"]) < 100)
    cells = (
        f"{agent.upper()}, {env}",
        f"{target:,}" if target else "",
        f"{np.mean([run['score'] for run in runs]):,.{digits}f}",
        each(runs, "score", digits),
        f"{runs[0]['steps']:,}",
        each(runs, "seconds"),
        ", ".join(f"{peers_steps / run['peers_rate']:,.0f}" for run in runs),
        f"{averaged(peer['curve'])[1][-1]:,.{digits}f} after {peer['steps']:,}",
        f"{max(run['memory'] for run in runs):.1f}",
    )
    return f"| {' | '.join(cells)} |"


def averaged(curve):
    """The minutes and returns of a curve, as the means of at most `POINTS` spans of time."""
    seconds, returns = np.transpose(curve)
    span = np.ceil(seconds / seconds[-1] * POINTS)
    spans = [span == index for index in np.unique(span)]
    return [seconds[part].mean() / 60 for part in spans], [returns[part].mean() for part in spans]


def draw(results, path):
    rows = -(-len(results) // 3)
    figure = Figure((12, 3.2 * rows), dpi=90, layout="constrained")
    for index, (row, result) in enumerate(results.items(), 1):
        agent, env, target, peer, _ = ROWS[row]
        axes = figure.add_subplot(rows, 3, index, title=env, xlabel="minutes")
        axes.set_ylabel("return in training")
        ours = [axes.plot(*averaged(run["curve"]), "C0")[0] for run in result["runs"]]
        ours[0].set_label(f"Lockstep {agent.upper()}")
        axes.plot(*averaged(result["peer"]["curve"]), "C1", label=PEER_NAMES[peer["name"]])
        if target:
            axes.axhline(target, color="grey", linestyle=":", label="target")
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(path)


def main():
    parser = make_parser(__doc__, ROWS)
    parser.add_argument("--seconds", type=float, default=2, help="as for speed.py")
    parser.add_argument("--peers", type=Path, default=speed.HERE / ".peers")
    arguments = parser.parse_args()
    files = {row: arguments.output / f"{row}.json" for row in ROWS}
    for row in filter(None, arguments.rows.split(",")):
        files[row].write_text(json.dumps(run_row(row, arguments)))
    results = {row: json.loads(file.read_text()) for row, file in files.items() if file.exists()}
    print("| Run | Target | Mean | Each seed | Steps | Seconds | Allowed | Peer by then | GiB |")
    print("|---" * 9 + "|")
    for row, result in results.items():
        print(table_row(row, **result))
    draw(results, arguments.output / "time-to-score.png")


if __name__ == "__main__":
    main()
