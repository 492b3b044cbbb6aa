import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from lockstep.data import UsageError
from lockstep.data.spaces import leaves, space_from_json, space_to_json

LEAVES = st.sampled_from(
    [
        spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
        spaces.Box(np.float32([0, -np.inf]), np.float32([1, 3.4e38])),
        spaces.Box(0, 255, (4, 4), np.uint8),
        spaces.Box(-1, 2, ()),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 5], start=[1, -2]),
        spaces.MultiBinary([2, 2]),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=3), parts, min_size=1, max_size=3).map(spaces.Dict)
    ),
    max_leaves=6,
)


@given(SPACES)
def test_a_space_survives_strict_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space


def test_spaces_without_a_shape_or_nested_too_deep_are_refused():
    with pytest.raises(UsageError, match="no fixed shape"):
        list(leaves(spaces.Dict({"words": spaces.Sequence(spaces.Box(0, 1))})))
    space = spaces.Discrete(2)
    for _ in range(20):
        space = spaces.Tuple([space])
    with pytest.raises(UsageError, match="limit of 16"):
        list(leaves(space))
