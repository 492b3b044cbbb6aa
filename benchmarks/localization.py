"""Trains each localization preset from nothing, and scores it beside its baselines.

    python benchmarks/localization.py --output=runs/localization cells words scenes memory

Prints a JSON line for each result. `cells` and `words` need LOCKSTEP_DATA to name a folder that
holds blood_cells and scene_words. `memory` is for a process of its own, since it reports the peak.
"""

import argparse
import json
import os
import resource
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from lockstep.data.loops import compiled
from lockstep.networks import image_encoder
from lockstep.train import Run, fit

EXPRESSIONS = {"agent": "a3c", "env": "lockstep/ReferringExpression-v0"}
TEXT = {"agent": "dqn", "env": "lockstep/TextLocalization-v0"}


def show(case, **values):
    print(json.dumps({"case": case, **values}), flush=True)


def real(name):
    return Path(os.environ["LOCKSTEP_DATA"], name)


def train(case, arguments, **settings):
    logdir = arguments.output / f"{case}-{arguments.seed}"
    # A folder that exists would resume, and its time would mean nothing.
    logdir.mkdir(parents=True)
    wall, processor, rows = time.perf_counter(), time.process_time(), []
    fit(
        logdir=logdir,
        seed=arguments.seed,
        hooks=[lambda _, row: rows.append((row["step"], time.process_time()))],
        **settings | arguments.settings,
    )
    steps, seconds = np.diff(rows, axis=0).T
    show(
        case,
        seconds=time.perf_counter() - wall,
        processor_seconds=time.process_time() - processor,
        training_steps_per_processor_second=float(np.median(steps / seconds)),
        peak_gigabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    )
    return logdir


def score(case, logdir, arguments, **settings):
    """On the test photos, and then on the training photos, which shows how much is overfitted."""
    scores = Run(logdir, baselines=arguments.baselines, **settings).evaluate()
    show(case, **settings, **scores)
    show(case, split="train", **settings, **Run(logdir, **settings).evaluate(500, split="train"))


def cells(arguments):
    logdir = train("cells", arguments, **EXPRESSIONS, data=real("blood_cells"))
    for queries in (["WBC"], ["*most *"]):
        score("cells", logdir, arguments, queries=queries)


def words(arguments):
    data = {"data": real("scene_words/train"), "eval_data": real("scene_words/val")}
    score("words", train("words", arguments, **TEXT, **data), arguments)


def scenes(arguments):
    score("scenes", train("scenes", arguments, **EXPRESSIONS), arguments)


def memory(arguments):
    """A cache of 20,000 pictures, each taking as much room as a photo does."""
    settings = {"scenes": 20_000, "channels": 96, "guide_updates": 300, "steps": 1_000_000}
    logdir = train("memory", arguments, **EXPRESSIONS, **settings)
    show("memory", cache_gigabytes=sum(f.stat().st_size for f in logdir.glob("task/*.h5")) / 1e9)


def backbone(_):
    """The rate that a ResNet-50 pass in every step would allow."""
    model, pixels = (
        compiled(image_encoder("hf://timm/resnet50.a1_in1k")),
        tf.zeros([8, 224, 224, 3]),
    )
    model(pixels)
    start = time.process_time()
    for _ in range(3):
        model(pixels)
    show("backbone", passes_per_processor_second=24 / (time.process_time() - start))


if __name__ == "__main__":
    cases = {case.__name__: case for case in (cells, words, scenes, memory, backbone)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON, over the presets")
    parser.add_argument("--baselines", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    for name in given.cases:
        cases[name](given)
