"""What a vector environment allows of step limits and videos."""

import copy
import functools

import gymnasium
import numpy as np
import probes
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from lockstep.data import UsageError
from lockstep.environments.host.source import EnvironmentSource
from lockstep.train.outputs import panels

MEMBERS = [functools.partial(probes.Counter, length) for length in (2, 3, 5)]


def record(env, limit):
    with EnvironmentSource(env, "Probe", max_episode_steps=limit).make(3) as batch:
        batch.reset(0)
        return [copy.deepcopy(batch.step(np.zeros(3, np.int64))) for _ in range(10)]


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_step_limit_cuts_members_as_it_does_single_environments(kind, mode):
    steps = record(lambda: kind(MEMBERS, autoreset_mode=mode), 3)
    singles = record(lambda index: MEMBERS[index](), 3)
    assert [step.done.tolist() for step in steps[1:3]] == [[1, 0, 0], [0, 1, 1]]
    for step, single in zip(steps, singles, strict=True):
        # An episode that terminates on its last step may count as truncated too.
        np.testing.assert_equal(
            *((s.terminated, s.done, s.observation, s.next_observation) for s in (step, single))
        )


@pytest.mark.parametrize(
    ("message", "env"),
    [
        ("cannot reset one member", lambda: probes.LateReset(probes.Counter)),
        ("after 200 steps, before 300", lambda: gymnasium.make_vec("Pendulum-v1", 3)),
    ],
)
def test_a_limit_that_would_not_hold_is_refused(message, env):
    with pytest.raises(UsageError, match=message):
        record(env, 300)


class Shaded(probes.Counter):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def render(self):
        return np.full((4, 4, 3), 10 * self.length + self.shown[1], np.uint8)


def shaded(kind=SyncVectorEnv):
    return kind([functools.partial(Shaded, length) for length in (3, 2)])


@pytest.mark.parametrize(
    "env",
    [
        shaded(),
        lambda: shaded(AsyncVectorEnv),
        lambda: gymnasium.wrappers.vector.RecordEpisodeStatistics(shaded()),
    ],
    ids=["object", "workers", "late resets"],
)
@pytest.mark.slow
def test_a_video_follows_the_first_member(fit, env, tmp_path, monkeypatch):
    film, frames = panels.film, []
    monkeypatch.setattr(panels, "film", lambda *given: frames.extend(film(*given)) or iter(frames))
    fit(env=env, num_envs=2).visualize(tmp_path / "video.gif", episodes=2)
    assert [frame[0, 0, 0] for frame in frames] == [30, 31, 32] * 2
