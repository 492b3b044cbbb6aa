import collections

import numpy as np
import pytest
import tensorflow as tf

from lockstep.data import Transition
from lockstep.data.buffers.hindsight import Hindsight
from lockstep.data.buffers.replay import Replay
from lockstep.data.loops import compiled

ENVS, LENGTH, STEPS, REAL_GOAL = 3, 5, 60, -1.0


class Rules:
    def rewards(self, achieved, desired):
        """It names both goals."""
        return np.where(desired == REAL_GOAL, -achieved, achieved + 10_000 * (desired - achieved))

    def endings(self, achieved, desired):
        return achieved == desired - 2


def observation(frames, depth):
    frames = np.stack([frames] * depth, -1) if depth > 1 else frames
    return {"achieved_goal": frames, "desired_goal": np.full_like(frames, REAL_GOAL)}


@pytest.mark.parametrize(("depth", "n_step", "ring"), [(1, 1, 25), (2, 3, 25), (1, 2, 200)])
def test_relabelled_steps_match_a_plain_list_of_episodes(depth, n_step, ring):
    random = np.random.default_rng(n_step)
    done = random.random((STEPS, ENVS)) < [0.5, 0.15, 0]  # The last episode outlasts the ring.
    terminated = done & (random.random(done.shape) < 0.5)
    frame = np.float32(np.cumsum(1 + done, 0) - 1 - done + 1000 * np.arange(ENVS))
    seen, following = observation(frame, depth), observation(frame + 1, depth)
    crashed = random.random(done.shape) < 0.04  # The rules know nothing of that penalty.
    paid = np.float32(-(frame + 1) - 50 * crashed)
    steps = Transition(seen, frame, paid, terminated, done & ~terminated, following)
    specs = {key: tf.TensorSpec(leaf.shape[2:]) for key, leaf in seen.items()}
    shape = {"num_envs": ENVS, "unroll_length": LENGTH, "frame_stack": depth, "n_step": n_step}
    replay = Replay(specs, tf.TensorSpec(()), capacity=ring * ENVS, knows_episodes=True, **shape)
    hindsight, add = Hindsight(replay, Rules(), 0.8), compiled(replay.add, xla=False)
    draw = compiled(lambda seed: hindsight.relabel(replay.sample(seed, 2000), seed + 1), xla=False)
    for end in range(LENGTH, STEPS + 1, LENGTH):
        add(tf.nest.map_structure(lambda leaf, end=end: leaf[end - LENGTH : end], steps))
    sample = tf.nest.map_structure(np.array, draw(tf.constant([0, 0], tf.int64)))

    rows, goals = np.flatnonzero(sample.weight), collections.defaultdict(set)
    for row in rows:
        (time,), (env,) = np.nonzero(frame == (first := sample.action[row]))
        left = 1 + np.argmax([*done[time:-1, env], True])
        goal, count = np.ravel(sample.observation["desired_goal"][row]), min(n_step, left)
        assert {*goal, *np.ravel(sample.next_observation["desired_goal"][row])} == {goal[0]}
        rewards, ends = paid[time : time + count, env], np.zeros(count, bool)
        if goal[0] != REAL_GOAL:
            assert 1 <= goal[0] - first <= left
            goals[first, left].add(goal[0])
            achieved = first + 1 + np.arange(min(count, goal[0] - first))
            assert not crashed[time : time + len(achieved), env].any()
            rewards, ends = Rules().rewards(achieved, goal[0]), Rules().endings(achieved, goal[0])
            count = 1 + np.argmax([*ends[:-1], True])
        assert sample.steps[row] == count
        assert sample.rewards[row].tolist() == [*rewards[:count], *[0] * (n_step - count)]
        assert sample.terminated[row] == (ends.any() or terminated[time + count - 1, env])
        assert np.ravel(sample.next_observation["achieved_goal"][row])[-1] == first + count
    is_far = np.isin(sample.action, np.add.outer(frame[crashed], [0, -1, -2]), invert=True)
    assert not is_far.all()
    is_relabelled = sample.observation["desired_goal"][is_far & (sample.weight > 0)] != REAL_GOAL
    assert is_relabelled.mean() == pytest.approx(0.8, abs=0.03)
    assert np.mean([len(found) == left for (_, left), found in goals.items() if left < 4]) > 0.9


def test_a_goal_never_comes_from_after_a_cut():
    specs = dict.fromkeys(["achieved_goal", "desired_goal"], tf.TensorSpec(()))
    shape = {"capacity": 20, "num_envs": 1, "unroll_length": 3}
    replay, never = Replay(specs, (), knows_episodes=True, **shape), np.zeros((3, 1), bool)
    for first in (0, 10):
        frame = np.float32([[first], [first + 1], [first + 2]])
        seen, following = observation(frame, 1), observation(frame + 1, 1)
        replay.add(Transition(seen, (), frame, never, never, following))
        replay.cut_episodes()
    assert replay.steps_left(tf.constant([0, 1, 2, 4, 5, 6])).numpy().tolist() == [3, 2, 1] * 2
