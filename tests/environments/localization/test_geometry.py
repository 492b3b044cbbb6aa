import itertools

import numpy as np
import pytest
import tensorflow as tf

from lockstep.environments.localization import geometry, guidance, regressor
from lockstep.environments.localization.features.projection import principal_components, project

FINE = 60


def random_boxes(rng, count):
    """Boxes whose edges lie on a grid of FINE x FINE pixels."""
    edges = np.sort([rng.choice(FINE + 1, 2, replace=False) for _ in range(2 * count)])
    return (edges.reshape(count, 2, 2).transpose(0, 2, 1).reshape(count, 4) / FINE).astype("f")


def mask(box):
    left, top, right, bottom = np.round(box * FINE).astype(int)
    pixels = np.zeros((FINE, FINE), bool)
    pixels[top:bottom, left:right] = True
    return pixels


def test_overlap_matches_counting_pixels():
    first, second = random_boxes(np.random.default_rng(0), 100).reshape(2, 50, 4)
    masks = zip(map(mask, first), map(mask, second), strict=True)
    expected = [(mask & other).sum() / (mask | other).sum() for mask, other in masks]
    np.testing.assert_allclose(geometry.overlap(first, second), expected, atol=1e-5)


@pytest.mark.parametrize("jit", [False, True])
def test_pooling_matches_the_mean_of_the_enlarged_map_also_past_its_edge(jit):
    rng = np.random.default_rng(1)
    maps, windows = rng.normal(size=(3, 5, 4, 2)).astype("f"), random_boxes(rng, 12)
    slots = rng.integers(3, size=12, dtype=np.int32)
    side = 2 * FINE
    enlarged = np.kron(maps, np.ones((1, side // 5, side // 4, 1)))
    enlarged = np.pad(enlarged, [(0, 0), (side, side), (side, side), (0, 0)])
    lines = geometry.grid_lines(windows, 2, 0.5)
    pooled = tf.function(geometry.pool, jit_compile=jit)(geometry.summed_areas(maps), slots, *lines)
    ys, xs = (np.round((line.numpy() + 1) * side).astype(int) for line in lines)
    for n, row, column in itertools.product(range(12), range(2), range(2)):
        cell = enlarged[slots[n], ys[n, row] : ys[n, row + 1], xs[n, column] : xs[n, column + 1]]
        np.testing.assert_allclose(pooled[n, row, column], cell.mean((0, 1)), atol=1e-3)


def test_a_crop_at_the_pictures_own_scale_is_its_pixels():
    pictures = np.random.default_rng(2).integers(256, size=(2, 8, 8, 3), dtype=np.uint8)
    lines = geometry.grid_lines(tf.constant([[0.5, 0.25, 1.0, 0.75]]), 4, 0)
    cropped = geometry.crop(tf.constant(pictures), tf.constant([1]), *lines)
    np.testing.assert_allclose(cropped[0], pictures[1, 2:6, 4:8], atol=1e-3)


def test_the_painted_map_is_each_cells_share_of_the_target_and_ignores_padding():
    (box,) = random_boxes(np.random.default_rng(3), 1)
    painted = guidance.paint(tf.constant([[box, np.zeros(4, "f")]]), 6, 5)[0].numpy()
    np.testing.assert_allclose(
        painted[..., 0], mask(box).reshape(6, 10, 5, 12).mean((1, 3)), atol=1e-5
    )
    row, column = np.unravel_index(painted[..., 1].argmax(), (6, 5))
    centre = (box[:2] + box[2:]) / 2
    np.testing.assert_allclose([(column + 0.5) / 5, (row + 0.5) / 6], centre, atol=0.101)


def test_the_guides_loss_matches_its_definition():
    rng = np.random.default_rng(4)
    logits, targets = rng.normal(size=(3, 4, 4, 2)).astype("f"), random_boxes(rng, 3)[:, None]
    wanted, marked = guidance.paint(targets, 4, 4).numpy(), 1 / (1 + np.exp(-logits))
    entropy = -(wanted * np.log(marked) + (1 - wanted) * np.log(1 - marked))
    dice = 2 * (marked * wanted).sum((1, 2)) / (marked**2 + wanted**2).sum((1, 2))
    expected = 4 * entropy.mean() + 1 - dice.mean()
    np.testing.assert_allclose(guidance.guide_loss(logits, targets), expected, rtol=1e-3)


def test_a_cells_box_reaches_out_from_its_centre():
    reach = np.array([0.1, 0.2, 0.3, 0.4])
    logits = np.zeros((1, 2, 4, 6), "f")
    logits[..., 2:] = np.log(reach / (1 - reach)) - 1
    np.testing.assert_allclose(
        regressor.cell_boxes(logits)[0, 1, 1], [0.275, 0.55, 0.675, 1.15], 1e-5
    )


def test_principal_components_keep_the_main_direction_and_narrow_rows_are_padded():
    rng = np.random.default_rng(5)
    signal = rng.normal(size=200)
    rows = (7 + np.outer(signal, [3, 0, 4]) + rng.normal(0, 0.01, (200, 3))).astype("f")
    kept = project(rows, principal_components(rows, 1)).numpy()[:, 0]
    np.testing.assert_allclose(kept, (signal - signal.mean()) / signal.std() / 1.1**0.5, atol=0.02)
    padded = project(rows, principal_components(rows, 5))
    np.testing.assert_array_equal(padded, np.pad(rows, [(0, 0), (0, 2)]))
