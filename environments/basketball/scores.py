"""How near a generated defence is to the real one, and how much it moves like it."""

import numpy as np
from scipy.stats import wasserstein_distance

from ...data.plays.play import ATTACKERS, DEFENDERS, FRAME_SECONDS
from .reel import Reel


def position_error(reel: Reel, positions: np.ndarray) -> float:
    """The defenders' mean distance in feet from the real ones, over all steps of all plays."""
    gaps = (positions - reel.positions)[reel.since_start() > 0, DEFENDERS]
    return float(np.linalg.norm(gaps, axis=-1).mean(dtype=np.float64))


def motion(reel: Reel, positions: np.ndarray) -> dict[str, np.ndarray]:
    """Each defender's `speed` and `acceleration`, and each attacker's `spacing`, at every step.

    Spacing is the distance to the nearest defender.
    """
    frames = np.flatnonzero(reel.since_start() > 0)
    now, before, earlier = (positions[frames - back, DEFENDERS] for back in range(3))
    gaps = positions[frames, ATTACKERS, None] - now[:, None]
    return {
        "speed": np.linalg.norm(now - before, axis=-1).ravel() / FRAME_SECONDS,
        "acceleration": np.linalg.norm(now - 2 * before + earlier, axis=-1).ravel()
        / FRAME_SECONDS**2,
        "spacing": np.linalg.norm(gaps, axis=-1).min(-1).ravel(),
    }


def realism(reel: Reel, positions: np.ndarray) -> dict[str, float]:
    """For each of `motion`: its mean, the real mean, and the earth mover's distance between."""
    real, scores = motion(reel, reel.positions), {}
    for name, values in motion(reel, positions).items():
        scores[f"{name}_mean"] = float(values.mean())
        scores[f"real_{name}_mean"] = float(real[name].mean())
        scores[f"{name}_distance"] = float(wasserstein_distance(values, real[name]))
    return scores
