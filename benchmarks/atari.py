"""Trains on an Atari game for ten minutes, and prints speed and memory each minute.

python benchmarks/atari.py [ppo|dqn]
"""

import sys
import tempfile
import time

import psutil

from lockstep.train import fit

marks = []


def watch(trainer, row):
    if marks and time.monotonic() < marks[-1][0] + 60:
        return
    family = [psutil.Process(), *psutil.Process().children()]
    marks.append((time.monotonic(), sum(sum(own.cpu_times()[:2]) for own in family), trainer.step))
    seconds, processor, steps = (
        now - first for first, now in zip(marks[0], marks[-1], strict=True)
    )
    if steps:
        print(
            f"{seconds:.0f} s: {steps / seconds:.0f} steps/s, {steps / processor:.0f} for each "
            f"processor second, {sum(own.memory_info().rss for own in family) / 2**30:.2f} GiB",
            flush=True,
        )
    if seconds >= 600:
        trainer.stop()


with tempfile.TemporaryDirectory() as logdir:
    agent = sys.argv[1] if sys.argv[1:] else "ppo"
    fit(agent=agent, env="ALE/Pong-v5", logdir=logdir, log_every=1024, hooks=[watch])
