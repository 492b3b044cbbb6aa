import math

import numpy as np
import pytest

from lockstep.data.plays.play import Play
from lockstep.environments.basketball import game, possession
from lockstep.environments.basketball.game import NOTHING, PASS, SHOOT, Game
from lockstep.environments.basketball.reel import Reel

ATTACKERS = [(60, 10), (60, 30), (90, 48), (85, 48), (80, 48)]
FAR = [(93, 2), (90, 2), (87, 2), (84, 2)]
STILL = np.zeros((1, 5, 2), np.float32)


def frames(defender, count=3):
    return np.tile(np.float32([(61, 10), *ATTACKERS, defender, *FAR]), (count, 1, 1))


def run(defender, decisions, direction=(0, 0.3), push=STILL):
    """Everyone starts at rest, and the first attacker has the ball. Gives each state and reward."""
    rules = Game(Reel([Play("", "", frames(defender))]))
    state, results = rules.start_at(np.int32([1])), []
    for decision in decisions:
        action = (np.int64([decision]), np.float32([direction]), STILL, push)
        state, reward, terminated = rules.advance(state, action, None)
        assert terminated[0] == (state.outcome[0] != game.PLAYING)
        results.append((state, float(reward[0])))
    return zip(*results, strict=True)


def test_a_pass_flies_eight_feet_a_frame_and_pays_when_caught():
    states, rewards = run((80, 20), [PASS, SHOOT, NOTHING, NOTHING])
    balls = [state.history[0, -1, 0] for state in states]
    np.testing.assert_allclose(balls, [(60, 18), (60, 26), (60, 30), (60, 30)], atol=1e-3)
    assert rewards == pytest.approx([0, 0, game.CATCH_REWARD, 0])
    assert (states[-1].holder[0], states[-1].outcome[0]) == (1, game.PLAYING)


@pytest.mark.parametrize(
    ("defender", "stolen"),
    [((63, 16), True), ((64, 17), False), ((61, 12), False), ((60, 8), False), ((60, 33), False)],
    ids=["in the lane", "out of reach", "too near", "behind the passer", "behind the catcher"],
)
def test_who_can_steal(defender, stolen):
    states, _ = run(defender, [PASS, NOTHING, NOTHING])
    assert any(state.outcome[0] == game.STOLEN for state in states) == stolen


@pytest.mark.parametrize(("direction", "steps"), [((0, -1), 2), ((-1, 0), 3)])
def test_a_ball_three_feet_out_ends_the_episode_in_view(direction, steps):
    states, rewards = run((80, 20), [PASS] * steps, direction)
    assert [int(state.outcome[0]) for state in states] == [game.PLAYING] * (steps - 1) + [game.OUT]
    assert sum(rewards) == 0
    assert np.abs(game.court.observe(states[-1].history)).max() <= 1


def test_a_pass_with_no_direction_keeps_the_ball():
    (state,), _ = run((80, 20), [PASS], (0, 0))
    np.testing.assert_array_equal(state.history[0, -1, 0], (60, 10))


@pytest.mark.parametrize("room", [1, 9])
def test_a_shot_pays_for_nearness_and_room(room):
    (state,), (reward,) = run((60 + room, 10), [SHOOT])
    expected = 2 * math.exp(-math.hypot(28.75, 15) / 20) * (1 - math.exp(-room / 4))
    assert (state.outcome[0], reward) == (game.SHOT, pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize(("x", "expected"), [(63, (63, 30.4)), (65, (64.6, 30.4))])
def test_a_screen_stops_only_the_run_into_the_attacker(x, expected):
    push = STILL.copy()
    push[0, 0] = (-10, 10)
    (state,), _ = run((x, 30), [NOTHING], push=push)
    np.testing.assert_allclose(state.history[0, -1, 6], expected, atol=1e-4)


def test_a_dribble_a_pass_and_a_shot_are_read_off_the_ball():
    positions = frames((80, 20), 13)
    dribble, flight = [(61, 10)] * 2 + [(65, 10)] + [(61, 10)] * 2, [(60, 17), (60, 24)]
    positions[:, 0] = dribble + flight + [(60, 29)] * 3 + [(75, 27), (88, 25), (89, 25)]
    rules = Game(Reel([Play("", "", positions)]))
    episode = possession.demonstration(rules, 0)
    decision, direction, *_ = episode.action
    assert decision.tolist() == [NOTHING] * 3 + [PASS] + [NOTHING] * 4 + [SHOOT]
    assert episode.terminated.tolist() == [False] * 8 + [True]
    np.testing.assert_allclose(direction[3], (0, 1), atol=1e-5)
    np.testing.assert_array_equal(episode.observation[1, -1, 0], episode.observation[1, -1, 1])
    assert tuple(leaf[0] for leaf in episode.action) in rules.action_space
