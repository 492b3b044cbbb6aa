"""The statistics that every evaluation reports."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def confidence_interval(values: ArrayLike) -> list[float]:
    """Student's 95% interval for the mean, as [low, high]. One value gives itself twice."""
    values = np.asarray(values, np.float64)
    count, mean = len(values), values.mean()
    margin = stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count) if count > 1 else 0
    return [float(mean - margin), float(mean + margin)]


def summarize_episodes(returns: ArrayLike, lengths: ArrayLike) -> dict[str, Any]:
    """The count, the returns' mean, deviation and interval, and the mean length."""
    returns = np.asarray(returns, np.float64)
    return {
        "episodes": len(returns),
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "return_ci95": confidence_interval(returns),
        "length_mean": float(np.asarray(lengths).mean()),
    }
