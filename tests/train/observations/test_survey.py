import functools

import numpy as np
import pytest
from gymnasium import spaces
from talkers import Orders, Recital, TokenOrders

from lockstep.data import UsageError
from lockstep.data.boxes import Words
from lockstep.data.spaces import leaves, space_from_json, space_to_json
from lockstep.environments.host.source import EnvironmentSource
from lockstep.networks.encoders import choose_kind
from lockstep.train.observations.sentences import SentenceReader
from lockstep.train.observations.survey import as_trained, survey

RANDOM = np.random.default_rng(0)
BYTES = functools.partial(spaces.Box, 0, 255, dtype=np.uint8)


def surveyed(env, wanted=None):
    source = EnvironmentSource(env)
    return survey(source.observation_space, lambda: source.make(1), wanted or {})


def showing(leaf, values, key="part"):
    return lambda: Recital([{key: value} for value in values], spaces.Dict({key: leaf}))


class Knapsack(Orders):
    observation_space = spaces.Box(0, 1000, (8,), np.int64)

    def show(self, first, second):
        return self.np_random.integers(1, 1000, 8)


CASES = {
    "small codes": (showing(BYTES((7, 7, 3)), RANDOM.integers(11, size=(9, 7, 7, 3))), "codes"),
    "a picture": (showing(BYTES((9, 9, 3)), RANDOM.integers(256, size=(9, 9, 9, 3))), "image"),
    "a blank picture": (showing(BYTES((9, 9, 3)), np.zeros((9, 9, 9, 3), int)), "image"),
    "a large dark picture": (
        showing(BYTES((84, 84)), np.ones((9, 1, 1), int) * np.eye(84)),
        "image",
    ),
    "rising counts": (
        showing(BYTES((9, 9)), [np.eye(9, dtype=int) * n for n in range(9)]),
        "image",
    ),
    "named ids": (
        showing(spaces.MultiDiscrete([99] * 4), np.eye(4, dtype=int), "input_ids"),
        "tokens",
    ),
    "padded ids": (TokenOrders, "tokens"),
    "a stock that changes": (showing(BYTES((4,)), np.triu(np.arange(4))[:, ::-1]), "vector"),
    "weights that hold": (Knapsack, "vector"),
    "bytes": (showing(BYTES((6,)), [np.frombuffer(b"go\0\0\0\0", "u1")] * 2, "mission"), "text"),
}


@pytest.mark.parametrize("name", CASES)
def test_whole_numbers_are_told_apart_by_what_play_shows(name):
    env, kind = CASES[name]
    assert [choose_kind(leaf) for _, leaf in leaves(surveyed(env))] == [kind]


def test_the_user_has_the_last_word():
    assert choose_kind(surveyed(CASES["small codes"][0], {"part": "one_hot"})["part"]) == "vector"
    assert choose_kind(surveyed(CASES["rising counts"][0], {"": "codes"})["part"]) == "codes"
    with pytest.raises(UsageError, match="from 0 to 31, which observation/part does not hold"):
        surveyed(CASES["a picture"][0], {"part": "codes"})


def test_a_stored_run_keeps_its_choice_and_its_room_for_codes():
    declared = spaces.Dict(part=BYTES((7, 7, 3)))
    stored = space_from_json(space_to_json(surveyed(CASES["small codes"][0])))
    assert repr(as_trained(declared, stored)["part"]) == "Codes(0, 15, (7, 7, 3), uint8)"
    assert as_trained(declared, declared) is declared


def test_each_distinct_sentence_is_converted_once():
    converted = []

    def convert(texts):
        converted.extend(texts)
        return np.array([[len(text), 0] for text in texts], np.int32)

    read = SentenceReader(Words.up_to(2), convert)
    assert read([b"a", b"", b"a"])[:, 0].tolist() == [1, 0, 1]
    assert read([b"abc", b"a"])[:, 0].tolist() == [3, 1]
    assert converted == [b"a", b"", b"abc"]
