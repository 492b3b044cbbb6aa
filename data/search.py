"""How a settings class says which values of a setting are worth trying."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class Range(NamedTuple):
    """Any number from `low` to `high`.

    Attributes:
        scale: With "log", each factor of ten is as likely. With "near_one", that holds for the
            distance from 1, as suits a discount.
    """

    low: float
    high: float
    scale: Literal["linear", "log", "near_one"] = "linear"


class Multiples(NamedTuple):
    """The run's own value, times one of these factors. That suits sizes, whatever the preset."""

    factors: tuple[float, ...]


type Search = Mapping[str, Range | Multiples | list[Any]]
"""By the name of a setting. A list holds the values to choose from."""
