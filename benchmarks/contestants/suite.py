"""Third-party environments, some to tune the defaults on and others to judge them on.

Both Lockstep and its peers import this. It needs: pip install minatar mo-gymnasium popgym
flappy-bird-gymnasium. A score is normalised so that a poor policy has 0, and a good one 1.
"""

import importlib
from typing import NamedTuple

import gymnasium
import numpy as np


class Entry(NamedTuple):
    id: str
    poor: float
    good: float
    limit: int | None = None
    package: str | None = None
    kwargs: dict = {}  # noqa: RUF012
    flat: bool = False
    weights: tuple | None = None  # Of a reward that is a vector.

    def normalise(self, score):
        return (score - self.poor) / (self.good - self.poor)

    def make(self):
        if self.package:
            module = importlib.import_module(self.package)
            if self.id not in gymnasium.registry:
                module.register_envs()
        env = gymnasium.make(self.id, self.limit, disable_env_checker=True, **self.kwargs)
        if self.weights:
            env = gymnasium.wrappers.TransformReward(
                env, lambda rewards: float(np.dot(rewards, self.weights))
            )
        return gymnasium.wrappers.FlattenObservation(env) if self.flat else env


MINATAR = {"limit": 2500, "package": "minatar.gym", "flat": True}
MO = {"package": "mo_gymnasium"}
# The quick and telling ones come first, so that a poor trial is pruned early.
TUNING = [
    Entry("FrozenLake8x8-v1", 0, 0.9),
    Entry("MountainCarContinuous-v0", 0, 95),
    Entry("Pendulum-v1", -1200, -150),
    Entry("Taxi-v4", -200, 8),
    Entry("FrozenLake-v1", 0, 0.74),
    Entry("MountainCar-v0", -200, -100),
    Entry("CliffWalking-v1", -200, -13, limit=200),
    Entry("four-room-v0", 0, 12, **MO, weights=(1, 1, 1)),
    Entry("FlappyBird-v0", 0, 100, 1000, "flappy_bird_gymnasium", {"use_lidar": False}),
    Entry("MinAtar/Breakout-v1", 0.5, 10, **MINATAR),
    Entry("Reacher-v5", -45, -4),
    Entry("InvertedDoublePendulum-v5", 50, 9300),
]
HELD_OUT = [
    Entry("Blackjack-v1", -0.4, -0.04, flat=True),
    Entry("CliffWalkingSlippery-v1", -200, -65, limit=200),
    Entry("resource-gathering-v0", 0, 2, **MO, weights=(1, 1, 1)),
    Entry("popgym-HigherLowerEasy-v0", 0, 0.5, package="popgym"),
    Entry("Acrobot-v1", -500, -80),
    Entry("MinAtar/SpaceInvaders-v1", 3, 40, **MINATAR),
    Entry("Pusher-v5", -150, -25),
    Entry("Hopper-v5", 15, 2500),
    Entry("deep-sea-treasure-v0", -0.3, 7.1, **MO, weights=(1, 1)),
    Entry("MinAtar/Asterix-v1", 0.5, 5, **MINATAR),
    Entry("InvertedPendulum-v5", 10, 1000),
    Entry("Ant-v5", 0, 1500),
]
BY_ID = {entry.id: entry for entry in (*TUNING, *HELD_OUT)}
