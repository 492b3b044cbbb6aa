import tracemalloc
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from lockstep.data.errors import UsageError
from lockstep.environments.environment import Step
from lockstep.train import fit
from lockstep.train.outputs.recording import play_episodes


def test_one_long_episode_does_not_keep_the_other_environments_steps():
    rows, width, length = 64, 1000, 100

    def moves(episodes, seed):
        for step in range(length):
            seen, is_last = np.ones((rows, width), "f4"), np.full(rows, step == length - 1)
            outcome = Step(np.ones(rows), is_last, np.zeros(rows, bool), seen, seen)
            counted = np.arange(rows) == 0
            yield SimpleNamespace(
                observation=seen, action=np.ones(rows), step=outcome, counted=counted
            )

    environment = SimpleNamespace(num_envs=rows, as_given=lambda latest: latest)
    player = SimpleNamespace(environment=environment, moves=moves)
    tracemalloc.start()
    (episode,) = play_episodes(player, 1, 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert episode.observation.shape == (length, width)
    assert peak < 15 * episode.observation.nbytes


def test_training_names_every_short_episode(tmp_path):
    with h5py.File(tmp_path / "poles.h5", "w") as file:
        for index in range(6):
            group = file.create_group(f"episode_{index}")
            group["observations"] = np.zeros((3 + index % 2, 4))
            group["actions"], group["terminations"] = np.zeros((2, 3), int)
    with pytest.raises(UsageError, match=r"episode 0: .*\n.*episode 2: .*\n.*episode 4: "):
        fit(
            agent="bc",
            env="CartPole-v1",
            demonstrations=tmp_path / "poles.h5",
            logdir=tmp_path / "run",
        )
