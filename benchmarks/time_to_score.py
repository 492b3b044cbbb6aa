"""Times `lockstep train` with its automatic presets, against the time that a peer's steps take.

python benchmarks/time_to_score.py --output=runs [--rows=pong,...] [--seeds=1,2,3]

The peer has RL Zoo's settings. Its steady rate is measured just before each of our runs, and it
then trains for as long as the first of them. Each export plays 30 episodes of gymnasium's own
environment. Results are added to the `--record` as they come, and what is there is not run again.
"""

import json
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

from lockstep.train.logs.reader import read_rows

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


def averaged(curve):
    """A curve of [second, return], as the means over at most `POINTS` spans of time."""
    points = np.array(curve)
    span = np.ceil(points[:, 0] / points[-1, 0] * POINTS)
    return [points[span == index].mean(0).round(1).tolist() for index in np.unique(span)]


def train(logdir, *flags):
    """The command's seconds, steps and peak GiB, and its returns in training."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([LOCKSTEP, "train", f"--logdir={logdir}", *flags], stdout=sys.stderr) as run:
        while run.poll() is None:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.2)
    if run.returncode:
        sys.exit(run.returncode)
    seconds = time.perf_counter() - start
    rows = read_rows(logdir / "metrics.jsonl")
    uncounted = seconds - rows[-1]["seconds"]  # The log's clock starts after the imports.
    curve = [
        [row["seconds"] + uncounted, row["train/return_mean"]]
        for row in rows
        if "train/return_mean" in row
    ]
    return {
        "seconds": round(seconds),
        "steps": rows[-1]["step"],
        "memory": round(peak / 2**30, 1),
        "curve": averaged(curve),
    }


def score(name, is_atari, logdir, seed):
    export = [LOCKSTEP, "export", f"--logdir={logdir}", f"--output={logdir / 'export'}"]
    subprocess.run(export, check=True, stdout=sys.stderr)
    if is_atari:
        env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make(f"ale_py:{name}", frameskip=1))
    else:
        env = gymnasium.make(name)
    return round(np.mean(play(logdir / "export", env, seed=1000 * seed)), 1)


def run_ours(row, seed, arguments):
    agent, env, _, peer, _ = ROWS[row]
    rate, logdir = speed.measure(peer["name"], peer, arguments), arguments.output / row / seed
    settings = {"agent": agent, "env": env, "seed": seed} | arguments.settings
    run = train(logdir, *(f"--{name}={value}" for name, value in settings.items()))
    return run | {
        "peers_rate": round(rate, 1),
        "score": score(env, peer is ZOO_PPO, logdir, int(seed)),
    }


def run_peer(row, seconds, arguments):
    _, env, _, peer, _ = ROWS[row]
    job = peer | {"env": env, "curve": True, "seconds": seconds}
    run = json.loads(speed.run_contestant(job, arguments))
    return run | {"curve": averaged(run["curve"])}


def each(runs, key, digits=0):
    return ", ".join(f"{run[key]:,.{digits}f}" for run in runs)


def table_row(row, runs, peer=None):
    agent, env, target, _, peers_steps = ROWS[row]
    runs = list(runs.values())
    digits = int(abs(runs[0]["score"]) < 100)
    cells = (
        f"{agent.upper()}, {env}",
        f"{target:,}" if target else "",
        f"{np.mean([run['score'] for run in runs]):,.{digits}f}",
        each(runs, "score", digits),
        f"{runs[0]['steps']:,}",
        each(runs, "seconds"),
        ", ".join(f"{peers_steps / run['peers_rate']:,.0f}" for run in runs),
        f"{peer['curve'][-1][1]:,.{digits}f} after {peer['steps']:,}" if peer else "",
        f"{max(run['memory'] for run in runs):.1f}",
    )
    return f"| {' | '.join(cells)} |"


def plot(axes, curve, colour):
    seconds, returns = np.transpose(curve)
    return axes.plot(seconds / 60, returns, colour)[0]


def draw(results, path):
    rows = -(-len(results) // 3)
    figure = Figure((12, 3.2 * rows), dpi=90, layout="constrained")
    for index, (row, result) in enumerate(results.items(), 1):
        agent, env, target, peer, _ = ROWS[row]
        axes = figure.add_subplot(rows, 3, index, title=env, xlabel="minutes")
        axes.set_ylabel("return in training")
        ours = [plot(axes, run["curve"], "C0") for run in result["runs"].values()]
        ours[0].set_label(f"Lockstep {agent.upper()}")
        if "peer" in result:
            plot(axes, result["peer"]["curve"], "C1").set_label(PEER_NAMES[peer["name"]])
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
    parser.add_argument("--record", type=Path, help="by default results.json in the output")
    parser.add_argument("--no-curve", action="store_true", help="leave the peer's training out")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    record = arguments.record or arguments.output / "results.json"
    results = json.loads(record.read_text()) if record.exists() else {}
    for row in filter(None, arguments.rows.split(",")):
        result = results.setdefault(row, {"runs": {}})
        for seed in arguments.seeds.split(","):
            if seed not in result["runs"]:
                result["runs"][seed] = run_ours(row, seed, arguments)
                record.write_text(json.dumps(results))
        if not ("peer" in result or arguments.no_curve):
            result["peer"] = run_peer(
                row, next(iter(result["runs"].values()))["seconds"], arguments
            )
            record.write_text(json.dumps(results))
    results = {row: results[row] for row in ROWS if row in results}
    print("| Run | Target | Mean | Each seed | Steps | Seconds | Allowed | Peer by then | GiB |")
    print("|---" * 9 + "|")
    for row, result in results.items():
        print(table_row(row, **result))
    draw(results, arguments.output / "time-to-score.png")


if __name__ == "__main__":
    main()
