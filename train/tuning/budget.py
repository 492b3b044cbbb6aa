"""Sharing a study's time between the search and the finals."""

import math
import time
from typing import NamedTuple

_FINALS_SHARE = 0.35


class Plan(NamedTuple):
    """The size of the finals: each finalist, and the defaults, train on so many seeds."""

    finalists: int
    seeds: int

    def seconds(self, run_seconds: float, at_once: int) -> float:
        return math.ceil((self.finalists + 1) * self.seeds / at_once) * run_seconds


_PLANS = (Plan(3, 5), Plan(3, 4), Plan(3, 3), Plan(2, 3), Plan(1, 3), Plan(1, 2))


def largest_plan(seconds: float, run_seconds: float, at_once: int) -> Plan:
    """The largest that takes at most so long, or else the smallest."""
    return next(
        (plan for plan in _PLANS if plan.seconds(run_seconds, at_once) <= seconds), _PLANS[-1]
    )


class Budget:
    """The `limit` on a study's seconds, of which earlier launches have taken some."""

    def __init__(self, limit: float | None) -> None:
        self.limit, self.earlier, self._started = limit or math.inf, 0.0, time.monotonic()

    @property
    def spent(self) -> float:
        return self.earlier + time.monotonic() - self._started

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def has_room_for_trial(self, run_seconds: float, at_once: int) -> bool:
        """Whether the finals would still fit after one more. A whole one takes `run_seconds`."""
        plan = largest_plan(_FINALS_SHARE * self.limit, run_seconds, at_once)
        return self.left > run_seconds + plan.seconds(run_seconds, at_once)
