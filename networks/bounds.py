"""Mapping between a Box's bounds and [-1, 1]."""

import numpy as np
from gymnasium import spaces

# Environments write the largest float32 to mean "no bound".
_UNBOUNDED = 1e30


class Bounds:
    """`centre + scale * x` takes [-1, 1] to the Box. Axes that lack a bound keep their scale.

    Attributes:
        low, high: The bounds as finite float32 values that lie inside the Box.
        bounded: Which axes have both bounds.
    """

    def __init__(self, box: spaces.Box) -> None:
        low, high = (
            np.clip(side.astype(np.float64), -_UNBOUNDED, _UNBOUNDED)
            for side in (box.low, box.high)
        )
        has_low, has_high = low > -_UNBOUNDED, high < _UNBOUNDED
        if box.dtype.kind in "iu" and box.dtype.itemsize >= 4:
            # For whole numbers, gymnasium and TF-Agents write the type's own limits.
            limits = np.iinfo(box.dtype.name)
            has_low, has_high = (box.low > limits.min) | (limits.min == 0), box.high < limits.max
        self.bounded = has_low & has_high
        cases = [self.bounded, has_low, has_high]
        self.centre = np.select(cases, [(low + high) / 2, low + 1, high - 1]).astype(np.float32)
        self.scale = np.where(self.bounded & (high > low), (high - low) / 2, 1).astype(np.float32)
        low32, high32 = low.astype(np.float32), high.astype(np.float32)
        self.low = np.where(low32 < low, np.nextafter(low32, high32), low32)
        # The largest int64 has no float64 either, and is rounded up like the float32.
        above = (high32 > high) | (high >= 2.0**63) & (box.dtype.kind != "f")
        self.high = np.where(above, np.nextafter(high32, low32), high32)
