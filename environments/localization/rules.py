"""The sets of moves, and what each step pays."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

HIT = 0.5
"""The IoU at which a box counts as found."""

_EDGES = {
    "left": (1, 0, 0, 0),
    "top": (0, 1, 0, 0),
    "right": (0, 0, -1, 0),
    "bottom": (0, 0, 0, -1),
}
_SHIFTS = {
    "right": (0.2, 0, 0.2, 0),
    "left": (-0.2, 0, -0.2, 0),
    "up": (0, -0.2, 0, -0.2),
    "down": (0, 0.2, 0, 0.2),
}

MOVES: dict[str, dict[str, tuple[float, ...]]] = {
    "edges": {
        f"{verb} {edge}": tuple(share * sign for sign in inward)
        for verb, share in (("cut", 0.3), ("trim", 0.09), ("extend", -0.15))
        for edge, inward in _EDGES.items()
    },
    "wu": _SHIFTS
    | {
        "taller": (0, -0.1, 0, 0.1),
        "fatter": (-0.1, 0, 0.1, 0),
        "shorter": (0, 0.1, 0, -0.1),
        "thinner": (0.1, 0, -0.1, 0),
    },
    "caicedo": _SHIFTS
    | {
        "bigger": (-0.1, -0.1, 0.1, 0.1),
        "smaller": (0.1, 0.1, -0.1, -0.1),
        "fatter": (0, 0.1, 0, -0.1),
        "taller": (0.1, 0, -0.1, 0),
    },
}
"""What each move adds to left, top, right and bottom, in shares of the window's width or height."""


class Event(NamedTuple):
    """One step of a batch of searches; all are [N].

    Attributes:
        before, after: The window's IoU with the best target not yet found.
        best: The highest IoU of this search before the step.
        is_cleared: Whether no target was left.
        age: Steps of this search, counting this one.
    """

    before: tf.Tensor
    after: tf.Tensor
    best: tf.Tensor
    is_trigger: tf.Tensor
    is_stop: tf.Tensor
    is_cleared: tf.Tensor
    age: tf.Tensor


def _sign(condition: tf.Tensor) -> tf.Tensor:
    return tf.where(condition, 1.0, -1.0)


def _choose(event: Event, move: tf.Tensor, trigger: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
    return tf.where(event.is_trigger, trigger, tf.where(event.is_stop, stop, move))


def _nearness(iou: tf.Tensor) -> tf.Tensor:
    """The logarithm rewards the first moves towards a small target, where IoU hardly changes."""
    return 0.25 * tf.math.log(iou + 0.003)


def gain(event: Event) -> tf.Tensor:
    """A move pays its progress, less a cost that grows until triggering is the better choice."""
    worth = [iou + _nearness(iou) for iou in (event.after, event.before)]
    trigger = 0.2 * (event.after - HIT) + 0.1 * _sign(event.after >= HIT)
    move = worth[0] - worth[1] - 0.001 * event.age
    return _choose(event, move, trigger, 0.3 * _sign(event.is_cleared))


def commit(event: Event) -> tf.Tensor:
    """As `gain`, but a wrong guess costs little.

    An agent in doubt thus frames one thing and not two, and searches on before it stops.
    """
    record = tf.nn.relu(_nearness(event.after) - _nearness(event.best))
    move = event.after - event.before + record - 0.001 * event.age
    trigger = 0.1 * event.after + tf.where(event.after >= HIT, 0.1, 0.0)
    return _choose(event, move, trigger, tf.where(event.is_cleared, 0.03, -0.3))


def wu(event: Event) -> tf.Tensor:
    """Wu, Xu and Yang 2017: a move pays its IoU if that is a record, and all steps are shaped."""
    move = tf.where(event.after > event.best, event.after, -0.05)
    shaping = 0.99 * event.after - event.before
    return _choose(event, move, _sign(event.after >= HIT), _sign(event.is_cleared)) + shaping


def _caicedo(event: Event, trigger: tf.Tensor) -> tf.Tensor:
    move, stop = tf.sign(event.after - event.before), 10 * _sign(event.is_cleared)
    return _choose(event, move, trigger, stop) - 0.03 * event.age


REWARDS: dict[str, Callable[[Event], tf.Tensor]] = {
    "gain": gain,
    "commit": commit,
    "wu": wu,
    "caicedo": lambda event: _caicedo(event, 10 * _sign(event.after >= 0.6)),
    "caicedo_iou": lambda event: _caicedo(event, 10 * event.after),
}
