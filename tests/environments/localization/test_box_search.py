import numpy as np
import pytest
import tensorflow as tf
from gymnasium.vector.utils import batch_space

from lockstep.environments.graph import GraphEnvironment
from lockstep.environments.localization import scores
from lockstep.environments.localization.box_search import MIN_SIDE, Board, BoxSearch, action_names
from lockstep.environments.localization.dataset.views import Search
from lockstep.environments.localization.play import play_board, split_trace
from lockstep.environments.localization.settings import ExpressionSettings, TextSettings

LEFT, RIGHT = (0, 0, 0.49, 1), (0.51, 0, 1, 1)


def board(*targets, maps=None):
    maps = tf.zeros([1, 5, 5, 2]) if maps is None else maps
    return Board(maps, tf.zeros([1, 3]), tf.constant([targets], tf.float32))


def walk(settings, searches, *names, **options):
    """The last observation and state, the rewards, and whether the last step ended the episode."""
    search = BoxSearch(settings, searches, **options)
    state, rewards, is_over = search.begin(tf.constant([0])), [], [False]
    for name in names:
        action = tf.constant([action_names(settings).index(name)])
        state, reward, is_over = search.advance(state, action)
        rewards.append(float(reward[0]))
    return search.observe(state), state, rewards, bool(is_over[0])


@pytest.mark.parametrize(
    ("action_set", "moves", "window"),
    [
        ("wu", ["right"], (0.2, 0, 1, 1)),
        ("wu", ["shorter", "thinner", "up"], (0.1, 0, 0.9, 0.74)),
        ("wu", ["shorter", "thinner", "fatter"], (0.02, 0.1, 0.98, 0.9)),
        ("caicedo", ["smaller", "left"], (0, 0.1, 0.74, 0.9)),
        ("caicedo", ["fatter"], (0, 0.1, 1, 0.9)),
        ("caicedo", ["taller", "bigger"], (0.02, 0, 0.98, 1)),
        ("edges", ["cut right", "trim top", "extend right"], (0, 0.09, 0.805, 1)),
    ],
)
def test_moves_worked_out_on_paper(action_set, moves, window):
    _, state, _, _ = walk(ExpressionSettings(action_set=action_set), board(LEFT), *moves)
    np.testing.assert_allclose(state["window"][0], window, atol=1e-6)


def test_wus_reward_pays_only_records_and_shapes_every_step():
    settings = ExpressionSettings(action_set="wu", reward_scheme="wu")
    _, _, rewards, is_over = walk(settings, board((0, 0, 0.5, 1)), "left", "right", "trigger")
    # The window is x in 0 to 0.8, then 0.16 to 0.96.
    first, second = 0.5 / 0.8, 0.34 / 0.96
    expected = [first + 0.99 * first - 0.5, -0.05 + 0.99 * second - first, -1 - 0.01 * second]
    assert rewards == pytest.approx(expected, abs=1e-5)
    assert is_over


@pytest.mark.parametrize(
    ("scheme", "trigger"), [("caicedo", -10), ("caicedo_iou", 10 * 0.34 / 0.96)]
)
def test_caicedos_reward_is_a_sign_less_the_time(scheme, trigger):
    settings = TextSettings(action_set="caicedo", reward_scheme=scheme, max_words=1)
    rewards = walk(settings, board((0, 0, 0.5, 1)), "left", "right", "trigger")[2]
    assert rewards == pytest.approx([1 - 0.03, -1 - 0.06, trigger - 0.09], abs=1e-5)
    assert len(action_names(settings)) == 9


def test_a_found_word_is_marked_and_pays_only_once():
    settings, find = TextSettings(grid=2, margin=0), ["cut right", "cut right", "trigger"]
    seen, state, rewards, is_over = walk(settings, board(LEFT, RIGHT), *find)
    assert (rewards[-1], is_over) == (pytest.approx(0.2), False)
    assert state["window"].numpy().tolist() == [[0, 0, 1, 1]]
    np.testing.assert_allclose(
        seen["visual"].numpy().reshape(2, 2, 3)[0, :, 2], [0.98, 0], atol=1e-5
    )
    _, _, rewards, is_over = walk(settings, board(LEFT, RIGHT), *find, *find, "stop")
    assert (rewards[-2:], is_over) == (pytest.approx([-0.2, -0.3]), True)
    assert walk(settings, board(LEFT), *find, "stop")[2][-1] == pytest.approx(0.3)
    assert walk(settings, board(LEFT, RIGHT), *find, is_training=True)[3]


def test_the_pixel_view_blacks_out_what_was_found():
    settings = TextSettings(view="pixels", grid=4, margin=0)
    white = board(LEFT, maps=tf.fill([1, 8, 8, 3], np.uint8(255)))
    seen = walk(settings, white, "cut right", "cut right", "trigger")[0]["visual"]
    assert seen[0, 0, :, 0].numpy().tolist() == [0, 10, 255, 255]


@pytest.mark.parametrize("action_set", ["edges", "wu", "caicedo"])
def test_random_moves_keep_the_window_and_the_observation_valid(action_set):
    settings = TextSettings(action_set=action_set)
    search = BoxSearch(settings, board(LEFT, RIGHT), is_training=True)
    state, advance = (
        search.start(tf.constant([1, 2], tf.int64), 64),
        tf.function(search.advance, autograph=False),
    )
    for actions in np.random.default_rng(0).integers(search.trigger, size=(200, 64)):
        state, reward, _ = advance(state, tf.constant(actions))
        window = state["window"].numpy()
        assert (window[:, 2:] - window[:, :2]).min() >= MIN_SIDE
        assert np.isfinite(reward).all()
    seen = {key: value.numpy() for key, value in search.observe(state).items()}
    assert batch_space(search.observation_space, 64).contains(seen)


def test_near_starts_are_for_training_alone_and_skip_found_words():
    settings, seed = TextSettings(near_starts=0.5), tf.constant([1, 2], tf.int64)
    state = BoxSearch(settings, board(LEFT, RIGHT), is_training=True).start(seed, 2000)
    window, found = state["window"].numpy(), state["found"].numpy()
    is_near = (window != (0, 0, 1, 1)).any(1)
    assert is_near[~found.all(1)].mean() == pytest.approx(0.5, abs=0.05)
    assert not is_near[found.all(1)].any()
    assert np.median(window[is_near & found[:, 0], 0]) == pytest.approx(RIGHT[0], abs=0.05)
    plain = BoxSearch(settings, board(LEFT, RIGHT)).start(seed, 50)
    assert (plain["window"].numpy() == (0, 0, 1, 1)).all()


def test_a_new_page_truncates_the_running_episodes():
    page = tf.Variable(0)
    batch = GraphEnvironment("", BoxSearch(ExpressionSettings(), board(LEFT), page=page), 2)
    cuts = []
    for number in (0, 1, 1):
        page.assign(number)
        cuts.append(batch.step(tf.constant([0, 1])).truncated.numpy().tolist())
    assert cuts == [[False, False], [True, True], [False, False]]


class Script:
    def __init__(self, settings, *names):
        self.actions = tf.constant([action_names(settings).index(name) for name in names])

    def initial_state(self, count):
        return tf.zeros([count], tf.int32)

    def best_action(self, observation, state):
        return tf.gather(self.actions, state), state + 1


def test_only_the_first_trigger_counts_and_never_triggering_is_a_miss():
    settings = TextSettings(search_steps=5)
    search = Search("", np.array([LEFT], "f"))

    def score(*names):
        traces = split_trace(play_board(Script(settings, *names), settings, board(LEFT)))
        result = scores.search_scores(traces, [search], action_names(settings).index("trigger"))
        return [result[key] for key in ("accuracy", "reached", "iou_mean", "length_mean")]

    assert score("cut right", "trigger", "trigger", "stop") == pytest.approx([1, 1, 0.7, 4])
    assert score("trigger", "cut right", "trigger", "stop") == pytest.approx([0, 0, 0.49, 4])
    assert score(*["cut right"] * 5) == [0, 1, 0, 5]


def test_a_word_is_matched_once_and_ignored_regions_cost_nothing():
    search = Search("", np.array([LEFT, (0.6, 0, 1, 0.2)], "f"), np.array([(0.6, 0.5, 1, 1)], "f"))
    answers = [np.array([LEFT, LEFT, (0.7, 0.6, 0.9, 0.9), (0.6, 0.3, 1, 0.4)], "f")]
    assert scores.word_scores(answers, [search]) == {"precision": 1 / 3, "recall": 1 / 2}


def test_the_intervals_ends_are_196_of_their_own_deviations_from_the_share():
    low, high = scores.share_interval(7, 20)
    distances = [(0.35 - end) / np.sqrt(end * (1 - end) / 20) for end in (low, high)]
    assert distances == pytest.approx([1.96, -1.96], abs=1e-3)


def test_committing_pays_records_and_makes_a_lost_target_cheap():
    settings = ExpressionSettings(reward_scheme="commit")
    rewards = walk(settings, board((0, 0, 0.2, 1)), "cut right", "cut left", "trigger")[2]
    record = 0.25 * np.log((2 / 7 + 0.003) / 0.203)
    assert rewards == pytest.approx([2 / 7 - 0.2 + record - 0.001, -2 / 7 - 0.002, 0], abs=1e-5)


@pytest.mark.parametrize(("settings", "count"), [(TextSettings(), 0), (ExpressionSettings(), 1)])
def test_a_blank_picture_has_no_words_but_an_expression_gets_its_box(settings, count):
    searches = board(LEFT)._replace(candidates=tf.constant([[[*LEFT, 0.001]]]))
    script = Script(settings, "trigger", action_names(settings)[-1])
    (trace,) = split_trace(play_board(script, settings, searches))
    assert trace.kept.sum() == count


def test_the_answer_has_the_regressors_boxes_and_the_search_its_own_score():
    settings = TextSettings()
    searches = board(LEFT, RIGHT)._replace(candidates=tf.constant([[[*LEFT, 0.9], [*RIGHT, 0.1]]]))
    script = Script(settings, "trigger", "trigger", "trigger", "stop")
    (trace,) = split_trace(play_board(script, settings, searches))
    np.testing.assert_allclose(trace.boxes[:3], [LEFT, RIGHT, (0, 0, 1, 1)])
    np.testing.assert_allclose(trace.boxes[trace.kept], [LEFT])
    search = Search("", np.array([LEFT, RIGHT], "f"))
    result = scores.search_scores([trace], [search], action_names(settings).index("trigger"))
    assert (result["accuracy"], result["search_accuracy"]) == (1, 0)
    assert (result["iou_mean"], result["search_iou_mean"]) == pytest.approx((1, 0.49))
