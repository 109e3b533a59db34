"""Tames a column's tails: straight within a few scales of its centre, and logarithmic beyond."""

import numpy as np

from anomaly_math.arrays import Floats

_KNEE = 3.0


def warped(scaled: Floats) -> Floats:
    return np.asarray(_KNEE * np.arcsinh(scaled / _KNEE))


def unwarped(points: Floats) -> Floats:
    return np.asarray(_KNEE * np.sinh(np.clip(points / _KNEE, -50, 50)))
