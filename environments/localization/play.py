"""Playing every search on a board to its end."""

from typing import NamedTuple

import tensorflow as tf

from ...data import tensors
from ...data.transition import Nest
from ..task import Policy
from . import regressor
from .box_search import Board, BoxSearch
from .settings import SearchSettings


class Trace(NamedTuple):
    """What happened in N searches, as tensors or arrays.

    Attributes:
        windows, actions: [N, steps, 4] and [N, steps]: each action, and the window it was taken in.
        length, reward: [N]. Entries past `length` mean nothing.
        count: [N]: of the triggers.
        boxes, kept: [N, M, 4] and [N, M]: the box of each trigger, then any that the regressor
            adds, and which of them are the answer.
        last, guess: [N, 4]: the window at the end, and the box that a trigger would make of it.
    """

    windows: Nest
    actions: Nest
    length: Nest
    reward: Nest
    boxes: Nest
    count: Nest
    kept: Nest
    last: Nest
    guess: Nest


def _answer(state: Nest, board: Board, settings: SearchSettings) -> tuple[tf.Tensor, tf.Tensor]:
    triggers = state["triggers"][:, None]
    if not board.refines:
        return state["marks"], tf.range(state["marks"].shape[1]) < triggers
    boxes, kept = regressor.answer(state["marks"], state["support"], board.candidates)
    if not settings.has_query:  # An expression describes something, but a picture may lack words.
        kept &= ~regressor.is_blank(board.candidates)[:, None]
    return boxes, kept & (triggers > 0)


def play_board(policy: Policy, settings: SearchSettings, board: Board) -> Trace:
    """Takes the policy's best actions. Pure TensorFlow, so that it can be exported."""
    search = BoxSearch(settings, board)
    count, steps = board.targets.shape[0], settings.search_steps

    def step(
        time: tf.Tensor, carry: dict, windows: tf.TensorArray, actions: tf.TensorArray
    ) -> tuple:
        state, is_over = carry["state"], carry["is_over"]
        action, memory = policy.best_action(search.observe(state), carry["memory"])
        following, reward, ends = search.advance(state, action)
        after = {
            "state": tensors.where(is_over, state, following),
            "memory": tf.nest.map_structure(
                lambda new, old: tf.ensure_shape(new, old.shape), memory, carry["memory"]
            ),
            "is_over": is_over | ends,
            "length": carry["length"] + tf.where(is_over, 0, 1),
            "reward": carry["reward"] + tf.where(is_over, 0.0, reward),
        }
        action = tf.cast(action, tf.int32)
        return time + 1, after, windows.write(time, state["window"]), actions.write(time, action)

    first = {
        "state": search.begin(tf.range(count)),
        "memory": policy.initial_state(count),
        "is_over": tf.zeros([count], tf.bool),
        "length": tf.zeros([count], tf.int32),
        "reward": tf.zeros([count]),
    }
    _, last, windows, actions = tf.while_loop(
        lambda time, carry, *_: (time < steps) & ~tf.reduce_all(carry["is_over"]),
        step,
        (
            tf.constant(0),
            first,
            tf.TensorArray(tf.float32, steps, element_shape=(count, 4)),
            tf.TensorArray(tf.int32, steps, element_shape=(count,)),
        ),
    )
    boxes, kept = _answer(last["state"], board, settings)
    return Trace(
        windows=tf.transpose(windows.stack(), [1, 0, 2]),
        actions=tf.transpose(actions.stack()),
        length=last["length"],
        reward=last["reward"],
        boxes=boxes,
        count=last["state"]["triggers"],
        kept=kept,
        last=last["state"]["window"],
        guess=search.box(last["state"])[0],
    )


def split_trace(trace: Trace) -> list[Trace]:
    """One trace of arrays for each search, cut to its length."""
    rows = (Trace(*row) for row in zip(*(part.numpy() for part in trace), strict=True))
    return [
        row._replace(windows=row.windows[: row.length], actions=row.actions[: row.length])
        for row in rows
    ]
