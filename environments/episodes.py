"""The statistics that every evaluation reports."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def _spread(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def confidence_interval(values: ArrayLike, weights: ArrayLike | None = None) -> list[float]:
    """Student's 95% interval for the mean, as [low, high]. One value gives itself twice."""
    values = np.asarray(values, np.float64)
    weights = np.ones_like(values) if weights is None else np.asarray(weights, np.float64)
    mean, deviation = _spread(values, weights)
    freedom = weights.sum() ** 2 / (weights**2).sum() - 1  # Kish's effective size, less one.
    margin = stdtrit(freedom, 0.975) * deviation / np.sqrt(freedom) if len(values) > 1 else 0
    return [float(mean - margin), float(mean + margin)]


def summarize_episodes(
    returns: ArrayLike, lengths: ArrayLike, weights: ArrayLike | None = None
) -> dict[str, Any]:
    """The count, the returns' mean, deviation and interval, and the mean length."""
    returns = np.asarray(returns, np.float64)
    weights = np.ones_like(returns) if weights is None else np.asarray(weights, np.float64)
    mean, deviation = _spread(returns, weights)
    lengths = np.asarray(lengths, np.float64)
    return {
        "episodes": len(returns),
        "return_mean": mean,
        "return_std": deviation,
        "return_ci95": confidence_interval(returns, weights),
        "length_mean": _spread(lengths, weights)[0]
        if lengths.shape == weights.shape
        else float(lengths.mean()),
    }


def share_evenly(episodes: int, count: int, seed: int) -> np.ndarray:
    """How many episodes each of `count` unlike environments plays.

    The odd ones go to evenly spaced indices and their mirror images, so that neither the low nor
    the even ones are favoured.
    """
    rounds, rest = divmod(episodes, count)
    random, pairs = np.random.default_rng(seed), rest // 2
    low = ((np.arange(pairs) + random.random()) * (count // 2) / max(pairs, 1)).astype(int)
    extra = np.zeros(count, int)
    extra[low] = extra[count - 1 - low] = 1
    if rest % 2:
        extra[count // 2 if count % 2 else random.choice(np.flatnonzero(extra == 0))] = 1
    return rounds + extra
