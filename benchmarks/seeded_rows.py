"""What the benchmarks that train named rows on several seeds share."""

import argparse
import json
import runpy
from pathlib import Path

CLIENT = Path(__file__).parents[1] / "examples" / "client.py"


def play(*arguments, **options):
    """The example client's. It loads TensorFlow, so only when it is called."""
    return runpy.run_path(str(CLIENT))["play"](*arguments, **options)


def make_parser(description, rows):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--rows", default=",".join(rows))
    parser.add_argument("--seeds", default="1,2,3")
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON, over the presets")
    return parser
