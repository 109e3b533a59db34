"""Figures with their noise. Arrays have a line for each site, and NaN is unknown."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats

Mask = NDArray[np.bool_]


class Estimate(NamedTuple):
    value: Floats
    noise: Floats  # the standard deviation of what privacy added

    @classmethod
    def unknown(cls, *shape: int) -> "Estimate":
        return cls(np.full(shape, np.nan), np.zeros(shape))

    def at(self, places: Any) -> "Estimate":
        return Estimate(self.value[:, places], self.noise[:, places])

    def typical(self, lines: Sequence[int] | slice = slice(None), per: Floats | float = 1) -> "Estimate":
        """The median over these sites, in which those with most noise `per` unit count for little."""
        at = lines if isinstance(lines, slice) else list(lines)
        value, noise, doubt = self.value[at], self.noise[at], np.nan_to_num(self.noise / per)[at]
        weights = np.where(np.isnan(value), 0, 1 / (1 + (doubt / (doubt.mean(axis=0) + 1e-300)) ** 2))
        weights /= weights.sum(axis=0)
        order = np.argsort(value, axis=0)
        below = np.take_along_axis(weights, order, 0).cumsum(axis=0)
        lower, upper = (
            np.take_along_axis(value, np.take_along_axis(order, (below > half).argmax(axis=0)[None], 0), 0)[0]
            for half in (0.499, 0.501)
        )
        loss = 1.25 if len(value) > 1 else 1  # a median is noisier than a mean
        return Estimate(lower / 2 + upper / 2, loss * np.hypot.reduce(weights * np.nan_to_num(noise), axis=0))


def median(values: Floats, low: bool = False) -> Floats:
    """Over the sites that are known. `low` takes the lower of two middle values."""
    ordered, known = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, np.maximum(at, 0) // 2, 0)[0] for at in (known - 1, known))
    return np.asarray(lower if low else lower / 2 + upper / 2)
