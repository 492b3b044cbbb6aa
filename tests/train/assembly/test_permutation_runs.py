"""Short runs of the permutation presets, and what can be done with them."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from lockstep.data.errors import UsageError
from lockstep.train import fit

BRIEFLY = {"agent": "spg", "eval_every": 0, "quiet": True, "search_episodes": 0}


@pytest.fixture(scope="module")
def tours(tmp_path_factory):
    small = {"env_kwargs": {"size": 10}, "rounds": 1, "steps": 10_000}
    return fit(env="lockstep/Tsp-v0", logdir=tmp_path_factory.mktemp("tours"), **small, **BRIEFLY)


def test_tours_are_learned(tours):
    # Random tours reach 0.55.
    assert tours.evaluate(episodes=50)["optimality_ratio"] > 0.96


@pytest.mark.slow
def test_matching_is_learned_and_carries_over_to_more_items(tmp_path):
    np.save(tmp_path / "larger.npy", np.random.default_rng(0).random((50, 2, 15, 2)))
    run = fit(
        env="lockstep/Matching-v0",
        env_kwargs={"size": 6},
        steps=10_000,
        logdir=tmp_path / "run",
        eval_data=tmp_path / "larger.npy",
        **BRIEFLY,
    )
    # Random matchings reach 0.7.
    assert run.evaluate()["optimality_ratio"] > 0.97


def test_the_export_agrees_with_predict_at_any_size(tours, tmp_path):
    model = tf.saved_model.load(str(tours.export(tmp_path / "model")))
    for signature, output, size in [
        ("serving_default", "action", 10),
        ("predict", "permutation", 23),
    ]:
        points = np.random.default_rng(0).random((20, size, 2), np.float32)
        np.save(tmp_path / "points.npy", points)
        expected = [result["permutation"] for result in tours.predict(tmp_path / "points.npy")]
        assert model.signatures[signature](tf.constant(points))[output].numpy().tolist() == expected


def test_the_video_has_a_picture_for_each_instance(tours, tmp_path):
    with Image.open(tours.visualize(tmp_path / "tours.gif", 2)) as video:
        assert (video.n_frames, video.size) == (2, (960, 480))


def test_a_reward_of_nan_stops_training_with_the_cause(tmp_path):
    def lateness(instance, permutation):
        return np.nan

    functions = {"reward": lateness, "generator": lambda rng: rng.random((4, 1))}
    with pytest.raises(UsageError, match="reward function lateness returned nan"):
        fit(env="lockstep/Permutation-v0", logdir=tmp_path, **functions, **BRIEFLY)


@pytest.mark.slow
def test_the_scheduling_example_beats_its_rules(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "--steps=5000", "--instances=10"])
    runpy.run_path(str(Path(__file__).parents[3] / "examples/scheduling.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()[-5:]
    *rules, network, refined, _ = (float(line.split()[0]) for line in lines)
    assert refined <= network < min(rules)
