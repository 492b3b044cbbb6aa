"""Probe environments whose reward depends on a sentence, or on a grid of codes."""

import gymnasium
import numpy as np
from gymnasium import spaces

COLOURS = ("red", "синий", "绿")


class Orders(gymnasium.Env):
    """One step. The sentence names two colours, and the first is the action that pays."""

    observation_space = spaces.Text(40)
    action_space = spaces.Discrete(3)

    def show(self, first, second):
        return f"{COLOURS[first]} ball, then {COLOURS[second]} ball"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first, second = self.np_random.permutation(3)[:2].tolist()
        self.shown = self.show(self.first, second)
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.first), True, False, {}


class TokenOrders(Orders):
    """The same, from a tokeniser whose padding is its largest id."""

    observation_space = spaces.Box(0, 50_256, (8,), np.int64)

    def show(self, first, second):
        return np.array([7000 + first, 12, 7000 + second, 12, *[50_256] * 4])


class Shelves(gymnasium.Env):
    """The action that pays is the row of the colour that the sentence names.

    The grid's codes are 1 to 3, and `stray` from the episode after `calm` ones.
    """

    observation_space = spaces.Dict(
        grid=spaces.Box(0, 255, (3, 2, 1), np.uint8), mission=spaces.Text(20)
    )
    action_space = spaces.Discrete(3)

    def __init__(self, stray=1, calm=0):
        self.stray, self.calm = stray, calm

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        order, self.row = self.np_random.permutation(3), self.np_random.integers(3)
        grid = np.ones((3, 2, 1), np.uint8)
        grid[:, 0, 0], grid[0, 1] = 1 + order, self.stray if self.calm <= 0 else 1
        self.calm -= 1
        self.shown = {"grid": grid, "mission": f"take {COLOURS[order[self.row]]}"}
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.row), True, False, {}


class Recital(gymnasium.Env):
    """Says its lines, one at each step, whatever the action."""

    def __init__(self, lines=("", "Où?", "go 左", "last"), space=None, action_space=None):
        self.lines, self.observation_space = lines, space or spaces.Text(9)
        self.action_space = action_space or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.lines[0], {}

    def step(self, action):
        self.age += 1
        return self.lines[self.age], 1.0, self.age == len(self.lines) - 1, False, {}
