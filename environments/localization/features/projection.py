"""Bringing features of any width to the width that the settings ask for."""

import numpy as np
import tensorflow as tf


def principal_components(rows: np.ndarray, size: int) -> np.ndarray:
    """An affine map [width + 1, size] onto the rows' main directions, with the offset last.

    Each direction is scaled towards unit variance. Faint ones are not blown up, and those along
    which the rows do not vary are dropped, so that rows unlike these stay of ordinary size. Rows
    that are no wider than `size` need no map, and get an empty one.
    """
    if rows.shape[1] <= size:
        return np.zeros((0, size), np.float32)
    mean = rows.mean(0, dtype=np.float64)
    _, singular, directions = np.linalg.svd((rows - mean).T @ (rows - mean), hermitian=True)
    variances, directions = singular[:size] / len(rows), directions[:size].T
    varies = variances > 1e-8 * np.square(rows).sum(1).mean()
    floor = 0.1 * variances.sum() / max(varies.sum(), 1) + 1e-30
    # An eigenvector's sign is arbitrary; fixing it keeps the cache's name the same.
    signs = np.sign(directions[np.abs(directions).argmax(0), np.arange(size)])
    matrix = directions * (signs * varies / np.sqrt(variances + floor))
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)


def nearest_affine_map(rows: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """For `project`: takes rows to their goals, and is the identity where they say nothing."""
    inputs = np.column_stack([rows, np.ones(len(rows))])
    ridge = 1e-3 * len(rows) * np.eye(inputs.shape[1])
    change = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ (goals - rows))
    return (np.eye(*change.shape) + change).astype(np.float32)


def project(values: tf.Tensor, projection: np.ndarray) -> tf.Tensor:
    """Applies `principal_components` to the last axis; an empty map only pads with zeros."""
    if len(projection):
        return tf.tensordot(values, projection[:-1], 1) + projection[-1]
    padding = (0, projection.shape[1] - values.shape[-1])
    return tf.pad(values, [(0, 0)] * (len(values.shape) - 1) + [padding])
