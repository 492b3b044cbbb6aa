"""Measures Lockstep beside its peers, at equal networks and equal numbers of updates.

python benchmarks/speed.py [--rows=graph,gymnasium,...] [--shapes=16x64/2/8] [--rounds=3]

Each peer is installed from PyPI into its own virtual environment. A figure is the median of
alternating runs, in steady steps a second. Each peer gets one core or all, whichever is faster.
`--against=CHECKOUT` measures another checkout of Lockstep in the peers' place.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
STABLE_BASELINES = [
    "torch",
    "stable-baselines3",
    "sb3-contrib",
    "sbx-rl",
    "gymnasium[atari,mujoco]",
    "minigrid",
    *("flappy-bird-gymnasium", "minatar", "mo-gymnasium", "popgym"),
    "opencv-python-headless",
    "optuna",
]
TF_AGENTS_PYTHON = "python3.11"  # The last on which its pins install.
TF_AGENTS = [
    "tensorflow==2.22.*",
    "numpy<2.3",  # Its own networks fail with later ones.
    "tf-agents==0.18.0",
    "tensorflow-probability==0.22.1",
    "tf-keras",
    "tensorboard",
]
# The virtual environment of each peer, and what it holds.
PEERS = {
    "rejax": ("rejax", ["rejax", "gymnax==0.0.9"]),
    "sb3": ("sb3", STABLE_BASELINES),
    "sbx": ("sb3", STABLE_BASELINES),
    "tf_agents": ("tf_agents", TF_AGENTS),
}
OURS = ("lockstep", "other")
SHAPES = "4x128/4/4,64x128/4/4,1x2048/32/10"


def ppo(shape, env="CartPole-v1", **more):
    """`shape` is environments x unroll / minibatches / epochs."""
    numbers = map(int, shape.replace("x", "/").split("/"))
    names = ("num_envs", "unroll_length", "num_minibatches", "num_epochs")
    return {
        "agent": "ppo",
        "env": env,
        "hidden_sizes": [64, 64],
        **dict(zip(names, numbers, strict=True)),
        **more,
    }


PONG = {"env": "PongNoFrameskip-v4", "hidden_sizes": [512], "preset": "atari_nature"}
# A burst holds several rollouts. One large checkpoint in it would count far beyond its usual 2%.
PONG |= {"stretch": 8, "checkpoint_every": 0}
PONG_PPO = ppo("8x128/4/4", steps=10**7, log_every=4096) | PONG
LEVELS = ("MiniGrid-GoToDoor-5x5-v0", "MiniGrid-Fetch-5x5-N2-v0")
LEVELS += ("BabyAI-GoToLocal-v0", "BabyAI-PickupLoc-v0")
MINIGRID = {"hidden_sizes": [128], "preset": "ppo-language", "stretch": 2, "log_every": 4096}
REPLAY = {
    "num_envs": 1,
    "unroll_length": 64,
    "n_step": 1,
    "optimizer": "adam",
    "warmup_steps": 256,
    "simulator": "gymnasium",
}
SAC = REPLAY | {
    "agent": "sac",
    "env": "Pendulum-v1",
    "hidden_sizes": [256, 256],
    "batch_size": 256,
    "policy_batch_share": 1,
    "update_interval": 1,
    "steps": 20_000,
}


def cases(shapes):
    """The row, the shape, the settings and the peers of each comparison."""
    host, both = {"simulator": "gymnasium"}, ["sb3", "sbx"]
    for shape in shapes:
        yield "graph", shape, ppo(shape, steps=10**8), ["rejax"]
    for shape in shapes:
        settings = ppo(shape, steps=10**7, **host)
        workers = {"simulator": "processes"} if settings["num_envs"] >= 32 else {}
        yield "gymnasium", shape, settings | workers, both
    yield "halfcheetah", shapes[-1], ppo(shapes[-1], "HalfCheetah-v5", steps=10**6), both
    dqn = {
        "agent": "dqn",
        "env": "CartPole-v1",
        "hidden_sizes": [64, 64],
        "batch_size": 64,
        "update_interval": 4,
        "dueling": False,
    }
    yield "dqn", "64-64, batch 64", dqn | REPLAY | {"steps": 10**6}, both
    yield "sac", "256-256, batch 256", SAC, both
    for agent in ("td3", "tqc", "crossq"):
        yield agent, "256-256, batch 256", SAC | {"agent": agent}, both
    qrdqn = {"agent": "qrdqn", "double_q": False, "steps": 10**6}
    yield "qrdqn", "64-64, batch 64", dqn | REPLAY | qrdqn, ["sb3"]
    yield "pqn", "128x32/32/2", ppo("128x32/32/2", steps=10**8, agent="pqn"), ["rejax"]
    yield "pong_ppo", "8x128/4/4", PONG_PPO, ["sb3"]
    plain = {"num_envs": 16, "unroll_length": 16, "batch_size": 32, "double_q": False}
    plain |= {"simulator": "auto", "steps": 10**7, "log_every": 1024}
    yield "pong_dqn", "batch 32", dqn | REPLAY | PONG | plain, ["sb3"]
    for level in LEVELS:
        yield "minigrid", level, ppo("32x32/4/4", level, steps=10**7) | MINIGRID, ["sb3"]
    shape = "64x128/1/4"
    yield "tf_agents", shape, ppo(shape, steps=10**8, driver="tf_agents"), ["tf_agents"]
    yield "predict", "one observation", ppo("16x64/4/10", steps=1024, predict=True), both
    yield "solve", "16x64/4/10", ppo("16x64/4/10", steps=1_024_000, solve=True), list(PEERS)


def python_for(name, folder):
    if name in OURS:
        return sys.executable
    place, packages = PEERS[name]
    if not (folder / place / "ready").exists():
        python = TF_AGENTS_PYTHON if name == "tf_agents" else sys.executable
        subprocess.run([python, "-m", "venv", folder / place], check=True)
        subprocess.run(
            [folder / place / "bin" / "pip", "install", "--quiet", *packages], check=True
        )
        (folder / place / "ready").touch()
    return folder / place / "bin" / "python"


def run_contestant(job, arguments, one_core=False):
    """The last line that it prints."""
    name = job["name"]
    contestant = {"sbx": "sb3", "other": "lockstep"}.get(name, name)
    script = HERE / "contestants" / f"run_{contestant}.py"
    cores = sorted(os.sched_getaffinity(0))[: 1 if one_core else None]
    result = subprocess.run(
        [python_for(name, arguments.peers), script, json.dumps(job)],
        capture_output=True,
        text=True,
        env=os.environ | ({"PYTHONPATH": arguments.other_path} if name == "other" else {}),
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if result.returncode:
        sys.exit(f"{name} failed on {job}:\n{result.stderr}")
    return result.stdout.strip().rpartition("\n")[2]


def measure(name, settings, arguments, one_core=False):
    """Steps a second, or for `solve` one over the seconds from the command to a return of 475."""
    python_for(name, arguments.peers)  # Installing it must not be timed.
    job = settings | {"name": name, "seconds": arguments.seconds * settings.get("stretch", 1)}
    start = time.perf_counter()
    line = run_contestant(job, arguments, one_core)
    return 1 / (time.perf_counter() - start) if settings.get("solve") else float(line)


def compare(settings, peers, arguments):
    """The median figure of each contestant."""
    figures, one_core = {name: [] for name in ("lockstep", *peers)}, dict.fromkeys(OURS, False)
    for _ in range(arguments.rounds):
        for name, found in figures.items():
            choices = [one_core[name]] if name in one_core else [False, True]
            figure, one_core[name] = max(
                (measure(name, settings, arguments, choice), choice) for choice in choices
            )
            found.append(figure)
    return {name: statistics.median(found) for name, found in figures.items()}


def report(arguments):
    print("| Row | Shape | Lockstep | Peers | Over the fastest |\n|---|---|---|---|---|")
    for row, shape, settings, peers in cases(arguments.shapes.split(",")):
        if row in arguments.rows.split(","):
            peers = ["other"] if arguments.against else peers
            figures = compare(settings, peers, arguments)
            shown = {
                name: f"{1 / figure:.1f} s" if row == "solve" else f"{figure:,.0f}"
                for name, figure in figures.items()
            }
            ratio = figures["lockstep"] / max(figures[name] for name in peers)
            others = ", ".join(f"{name} {shown[name]}" for name in peers)
            print(
                f"| {row} | {shape} | {shown['lockstep']} | {others} | {ratio:.2f}x |", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows",
        default=",".join(row for row, *_ in cases(SHAPES.split(","))),
    )
    parser.add_argument("--shapes", default=SHAPES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of steady training in each run")
    parser.add_argument("--peers", type=Path, default=HERE / ".peers", help="where to install them")
    parser.add_argument("--against", type=Path, help="another checkout, to take the peers' place")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as arguments.other_path:
        if arguments.against:
            Path(arguments.other_path, "lockstep").symlink_to(arguments.against.resolve())
        report(arguments)


if __name__ == "__main__":
    main()
