import numpy as np
import pytest
import tensorflow as tf

from lockstep.data.images.photos import Photo
from lockstep.environments.localization import guidance, regressor
from lockstep.environments.localization.dataset.views import View, unseen
from lockstep.environments.localization.features.maps import guided_maps
from lockstep.environments.localization.features.projection import nearest_affine_map, project
from lockstep.environments.localization.scores import ious

A, B = np.float32([0.1, 0.1, 0.3, 0.5]), np.float32([0.6, 0.5, 0.9, 0.7])


def look(*cells):
    """The scores and boxes of one picture with a row of these cells."""
    scores, boxes = zip(*cells, strict=True)
    return tf.constant([[scores]], tf.float32), tf.constant(np.float32([[boxes]]))


def vote(*looks):
    return regressor.vote(*zip(*looks, strict=True), 3)[0].numpy()


def test_the_loss_matches_its_cell_by_cell_definition():
    logits = np.random.default_rng(0).normal(-1, 1, (1, 3, 4, 6)).astype("f")
    targets = np.array([[A, B, np.zeros(4, "f")]])
    bumps = guidance.bumps(targets, 3, 4)[0].numpy().reshape(3, -1)
    fit = ious(regressor.cell_boxes(logits), targets[0]).T
    shortfall = np.average(1 - fit, weights=bumps**2)
    marks = guidance.guide_loss(logits[..., :2], targets, (fit**2).reshape(1, 3, 3, 4))
    np.testing.assert_allclose(regressor.regression_loss(logits, targets), marks + shortfall, 1e-4)


def test_cells_that_mean_one_thing_become_one_box_between_theirs():
    wider = A + np.float32([0, 0, 0.05, 0])
    first, second, third, *_ = vote(look((0.4, B), (0.8, A), (0.4, wider)))
    right = np.average([0.3, 0.35], weights=[0.8**2, 0.8 * 0.4**2])
    np.testing.assert_allclose(first, [0.1, 0.1, right, 0.5, 0.8], atol=1e-5)
    np.testing.assert_allclose(second, [*B, 0.4], atol=1e-5)
    assert third[4] == 0


def test_a_box_of_both_looks_beats_a_surer_one_of_either():
    first, second, *_ = vote(look((0.9, A), (0.6, B)), look((0.0, A), (0.5, B)))
    np.testing.assert_allclose([first, second], [[*B, 0.55], [*A, 0.45]], atol=1e-5)


def test_a_window_takes_a_free_candidate_nearby_or_stays():
    candidates = tf.constant(np.float32([[[*A, 0.9], [*B, 0.5]]] * 3))
    windows = np.float32([B + 0.03, (0.1, 0.1, 0.9, 0.7), (0, 0.9, 0.1, 1)])
    boxes, support = regressor.refine(windows, candidates, np.float32([[A]] * 3))
    np.testing.assert_allclose(boxes, [B, B, windows[2]])
    np.testing.assert_allclose(support, [0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("found", "supports", "expected"),
    [
        ([B, 0 * B], (0.9, 0.5), [B, A]),
        ([B], (0.9, 0.5), [B]),
        ([B, 0 * B], (0.9, 0.1), [A]),
        ([B, A], (0.1, 0.1), [B]),
    ],
    ids=["completed", "limited", "replaced", "never empty"],
)
def test_the_answer_has_each_supported_box_once_and_those_found_first(found, supports, expected):
    candidates = np.float32([[[*A, supports[0]], [*B, supports[1]]]])
    found = tf.constant(np.array([found]))
    support = np.float32([[supports[1], 0][: found.shape[1]]])
    boxes, kept = regressor.answer(found, support, candidates)
    np.testing.assert_allclose(boxes[kept], expected)


def test_mirrored_cells_predict_mirrored_boxes():
    logits = tf.constant(np.random.default_rng(0).normal(size=(2, 4, 5, 6)), tf.float32)
    left, top, right, bottom = np.moveaxis(regressor.cell_boxes(logits)[:, :, ::-1], -1, 0)
    np.testing.assert_allclose(
        regressor.cell_boxes(regressor.mirror_cells(logits)),
        np.stack([1 - right, top, 1 - left, bottom], -1),
        atol=1e-6,
    )


def test_a_perfect_mirror_image_changes_neither_map_nor_boxes():
    logits = np.random.default_rng(1).normal(-1, 1, (2, 4, 5, 6)).astype("f")
    mirrored = regressor.mirror_cells(tf.constant(logits[:, :, ::-1][..., [0, 1, 4, 3, 2, 5]]))
    once, twice = (
        guided_maps(list(map(tf.constant, looks)), 3) for looks in ([logits], [logits, mirrored])
    )
    np.testing.assert_allclose(once[0], twice[0], atol=1e-4)
    np.testing.assert_allclose(once[1][:, :3], twice[1][:, :3], atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_zoomed_map_shows_each_target_where_it_is_said_to_be(seed):
    xs, ys = np.meshgrid((np.arange(40) + 0.5) / 40, (np.arange(30) + 0.5) / 30)
    places = tf.constant(np.stack([xs, ys], -1)[None], tf.float32)
    lots = np.random.default_rng(seed).random((1, 4), np.float32)
    maps, targets = guidance.zoom(places, np.array([[[A, B, np.zeros(4, "f")]]]), lots)
    *boxes, empty = targets.numpy()[0, 0]
    assert not empty.any() and np.min(boxes) >= 0 and np.max(boxes) <= 1
    for before, after in zip((A, B), boxes, strict=True):
        x, y = (after[:2] + after[2:]) / 2
        shown = maps[0, int(y * 30), int(x * 40)]
        np.testing.assert_allclose(shown, (before[:2] + before[2:]) / 2, atol=0.025)


def test_the_mirror_swaps_known_queries_and_leaves_other_directions():
    rows = np.float32([[1, 0, 0], [0, 1, 0], [-1, -1, 0]])
    mirror = nearest_affine_map(rows, rows[[1, 0, 2]])
    np.testing.assert_allclose(project(np.float32([[1, 0, 5]]), mirror), [[0, 1, 5]], atol=0.01)


def test_all_views_of_a_photo_are_unseen_or_none():
    photos = [Photo(str(index), str(index), None, ()) for index in range(8)]
    views = [View(photo, is_mirrored=flip) for flip in (False, True) for photo in photos]
    plain, mirrored = unseen(views, 0.25).reshape(2, -1)
    assert plain.sum() == 2 and (plain == mirrored).all()
    assert not unseen(views, 0).any() and not unseen(views[:1], 0.25).any()
