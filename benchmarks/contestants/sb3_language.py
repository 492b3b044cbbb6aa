"""Lockstep's network for MiniGrid, written in PyTorch for Stable-Baselines3."""

import functools
import zlib

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

CELLS, CODES, WORDS, SENTENCE, GATED, KEPT = 49, 16, 64, 80, 32, 8


@functools.cache
def bag_of_words(mission):
    ids = [zlib.crc32(word.encode()) % WORDS for word in mission.split()]
    return np.bincount(ids, minlength=WORDS)


def flattened(env):
    """The grid and the mission as one vector, which is the cheapest form for its buffers."""

    def flatten(seen):
        return np.concatenate([seen["image"].ravel(), bag_of_words(seen["mission"])], dtype="f4")

    space = gymnasium.spaces.Box(0, 255, (3 * CELLS + WORDS,))
    return gymnasium.wrappers.TransformObservation(env, flatten, space)


class Film(BaseFeaturesExtractor):
    """`film`, except that it has no word order to compute. The policy and the value share it."""

    def __init__(self, space, width):
        super().__init__(space, width)
        self.read, self.gates = nn.Linear(WORDS, SENTENCE), nn.Linear(SENTENCE, 2 * GATED)
        self.cells, self.keep = nn.Linear(3 * CODES, GATED), nn.Linear(GATED, KEPT)
        self.dense = nn.Linear(CELLS * KEPT + SENTENCE, width)

    def forward(self, seen):
        codes = nn.functional.one_hot(seen[:, :-WORDS].long(), CODES).float()
        sentence = self.read(seen[:, -WORDS:])
        scale, shift = self.gates(sentence)[:, None].chunk(2, -1)
        cells = (self.cells(codes.view(-1, CELLS, 3 * CODES)) * (1 + scale) + shift).relu()
        return self.dense(torch.cat([self.keep(cells).relu().flatten(1), sentence], 1)).relu()
