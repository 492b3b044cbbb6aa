"""Atari on ale-py's threads is the game that gymnasium's wrapper shows."""

import functools

import gymnasium
import numpy as np
import pytest

from lockstep.data import UsageError
from lockstep.environments.host.source import EnvironmentSource
from lockstep.environments.host.vectors import atari as native
from lockstep.environments.wrappers import atari
from lockstep.train.config.resolve import resolve
from lockstep.train.config.settings import LaunchSettings


def source(name="BreakoutNoFrameskip-v4", **options):
    kwargs = {"frameskip": 1} | options.pop("kwargs", {})
    return EnvironmentSource(name, **{"kwargs": kwargs, "wrappers": [atari]} | options)


def play(batch, steps, seed=0):
    rows = [[batch.reset(seed).copy()]]
    for action in np.random.default_rng(0).integers(batch.action_space.n, size=(steps, 2)):
        step = batch.step(action)
        arrays = step.observation, step.next_observation, step.reward, step.terminated
        infos = {row: info["episode_frame_number"] for row, info in step.info.items()}
        rows.append([*map(np.copy, arrays), step.truncated.copy(), infos])
    batch.close()
    return rows


@pytest.mark.parametrize(
    ("name", "frames", "ending"),
    [("BreakoutNoFrameskip-v4", 108_000, 3), ("SeaquestNoFrameskip-v4", 600, 4)],
)
def test_frames_rewards_and_endings_are_the_same(name, frames, ending, monkeypatch):
    # The two draw their numbers of no-ops differently.
    for kind in (native.AtariVectorEnv, gymnasium.wrappers.AtariPreprocessing):
        monkeypatch.setattr(kind, "__init__", functools.partialmethod(kind.__init__, noop_max=0))
    made = source(name, kwargs={"max_num_frames_per_episode": frames})
    ours, theirs = (play(made.make(2, simulator), 320) for simulator in ("native", "gymnasium"))
    assert any(row[ending].any() for row in ours[1:]) and any(row[2].any() for row in ours[1:])
    np.testing.assert_equal(ours, theirs)


def test_the_seed_decides_sticky_actions_whatever_the_threads():
    made = source("ALE/Pong-v5")
    runs = [
        play(made.make(2, "auto", workers=threads), 40, seed)
        for threads, seed in ((1, 5), (2, 5), (2, 6))
    ]
    np.testing.assert_equal(runs[0], runs[1])
    assert (runs[0][-1][0] != runs[2][-1][0]).any()


@pytest.mark.parametrize(
    "options",
    [{"kwargs": {"mode": 4}}, {"max_episode_steps": 9}, {"wrappers": [atari, gymnasium.Wrapper]}],
    ids=["mode", "limit", "wrapper"],
)
def test_what_the_native_environment_lacks_is_never_dropped(options):
    with pytest.raises(UsageError, match="has no native twin"):
        source(**options).make(1, "native")


def test_a_network_that_is_chosen_sees_whole_frames():
    pong = {"env": "ALE/Pong-v5"}
    assert resolve(pong).agent.downsample == 2
    for config in (
        resolve(pong | {"network": "conv"}),
        resolve(pong, LaunchSettings(preset=("atari_nature",))),
    ):
        assert (config.agent.downsample, config.agent.hidden_sizes) == (1, (512,))
        assert not config.agent.normalize_pixels
