"""An environment and a network of your own, for the other examples.

lockstep train --env=corridor:Corridor --network=corridor:network --logdir=run --steps=30000
"""

import gymnasium
import keras
import numpy as np


class Corridor(gymnasium.Env):
    """Walk to a door, in millimetres, in a corridor 10 m long. Each step costs 1."""

    observation_space = gymnasium.spaces.Box(0, 10_000, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.door = 1000 * self.np_random.choice(11, 2, replace=False)
        self.steps = 0
        return np.float32([self.position, self.door]), {}

    def step(self, action):
        self.position = np.clip(self.position + (1000 if action else -1000), 0, 10_000)
        self.steps += 1
        observation = np.float32([self.position, self.door])
        return observation, -1.0, self.position == self.door, self.steps == 50, {}


def network():
    """From the normalised observation to features. Lockstep adds the outputs."""
    return keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(32, "relu")])
