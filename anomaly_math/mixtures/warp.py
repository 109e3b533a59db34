"""Tames a column's tails: straight within a few scales of its centre, and logarithmic beyond."""

import numpy as np

from anomaly_math.arrays import Floats

_KNEE = 3.0


def warped(scaled: Floats) -> Floats:
    """The inverse hyperbolic sine, by a formula that is several times faster. Sizes must be under 1e150."""
    sizes = np.abs(scaled) / _KNEE
    return np.asarray(np.copysign(_KNEE * np.log(sizes + np.sqrt(sizes * sizes + 1)), scaled))


def unwarped(points: Floats) -> Floats:
    return np.asarray(_KNEE * np.sinh(np.clip(points / _KNEE, -50, 50)))
