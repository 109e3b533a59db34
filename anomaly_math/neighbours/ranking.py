"""The order of outliers: by descending weight, then ascending key."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats, Ints


class Cutoff(NamedTuple):
    """A place in the order. Pruning by weight alone would keep every row of a table full of ties."""

    weight: float
    key: int

    def passed_by(self, weights: Floats, keys: Ints) -> NDArray[np.bool_]:
        return np.where(weights == self.weight, keys < self.key, weights > self.weight)

    def above(self, other: "Cutoff") -> bool:
        return (self.weight, -self.key) > (other.weight, -other.key)


NO_CUTOFF = Cutoff(-1.0, -1)


def best(weights: Floats, keys: Ints, count: int, seed: int = 0) -> Ints:
    """The places of the first `count` rows, in order.

    Rows with no bound yet come in a random order that depends on the seed and keys alone.
    """
    places = np.arange(len(weights))
    if len(weights) > count:
        places = places[weights >= np.partition(weights, -count)[-count]]
    weights, keys = weights[places], keys[places]
    unbounded = weights == np.inf
    ties = np.where(unbounded, _scrambled(keys, seed), keys) if unbounded.any() else keys
    return places[np.lexsort((ties, -weights))[:count]]


def _scrambled(keys: Ints, seed: int) -> Ints:
    for multiplier in np.random.default_rng(seed).integers(1 << 62, size=3) | 1:
        keys = (keys ^ (keys >> 29)) * multiplier + multiplier
    return keys
