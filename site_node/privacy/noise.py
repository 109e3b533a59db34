"""The one way in which rows become numbers that may leave: a sum of bounded vectors, plus Gaussian noise.

OpenDP draws the noise and says what it costs, as rho in zero-concentrated differential privacy. Costs add up.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from anomaly_math.arrays import Floats, Ints
from protocol.errors import InputError
from protocol.limits import LEAST_EPSILON, MOST_EPSILON
from protocol.messages.profile import NoisySum

DELTA = 1e-6
PROFILE_SHARE, GROUPS_SHARE, COUNTS_SHARE = 0.2, 0.6, 0.2

# Sums are of whole numbers, so that rounding cannot carry a row's trace. Two factors of 2**16 and 2**20 rows
# stay under 2**53, where floats are still exact.
_STEPS = 1 << 16
_ROWS_AT_ONCE = 1 << 12  # which stay in the cache
_JUST_UNDER = 1 - 1e-9  # more than any error in a computed length


@dataclass
class Budget:
    """Spends `rho` on sums over the same rows. With None, the rows have one owner and sums get no noise.

    A row counts with its weight: 1, or its part of a person's 1, or 0 if it is blank.
    """

    rho: float | None
    weights: Floats
    spent: dict[str, float] = field(default_factory=dict)  # rho, by sum

    def sum(
        self, name: str, share: float, vectors: Floats, bound: float, by: Floats | None = None
    ) -> NoisySum:
        """The sum of each row's vector, cut to the length `bound`, as one line. It costs `share` of rho.

        With `by`, a row adds its vector to line i, times `by[row, i]`, after that is cut to the length 1.
        A row of `vectors` and of `by` must follow from that row and from public figures alone.
        """
        return self._noisy(name, share, clipped_sum(vectors, bound, by, self.weights), bound)

    def sum_in_groups(
        self, name: str, share: float, vectors: Floats, bound: float, groups: Ints, count: int
    ) -> NoisySum:
        """`sum`, where `by` would be a 1 for the row's own group, among `count`."""
        ones, total = (
            np.trunc(self.weights * (_STEPS * _JUST_UNDER)),
            np.zeros((vectors.shape[1], count), np.int64),
        )
        for line, column in zip(total, _in_steps(vectors, bound, 1).T, strict=True):
            np.add.at(line, groups, (ones * column).astype(np.int64))
        return self._noisy(name, share, total.T, bound)

    def count(self, name: str, share: float, choices: Ints, sizes: Sequence[int]) -> NoisySum:
        """`sum`, for long vectors of mostly zeros. In each part j, of `sizes[j]` places, a row has a 1 at
        `choices[row, j]`, or none if that is no place. So its length is at most the root of the parts' count.
        """
        bound = math.sqrt(max(len(sizes), 1))
        ones = np.trunc(self.weights * (_STEPS**2 * _JUST_UNDER / bound)).astype(np.int64)
        total = np.zeros((1, sum(sizes)), np.int64)
        for part, chosen in zip(np.split(total[0], np.cumsum(sizes)[:-1]), choices.T, strict=False):
            rows = (chosen >= 0) & (chosen < len(part))
            np.add.at(part, chosen[rows], ones[rows])
        return self._noisy(name, share, total, bound)

    def _noisy(self, name: str, share: float, total: Ints, bound: float) -> NoisySum:
        unit = bound / _STEPS**2
        if self.rho is None:
            return NoisySum(values=total * np.float64(unit), noise=0.0)
        scale = _STEPS**2 * self.noise(share)
        mechanism = _gaussian(scale)
        cost = mechanism.map(float(_STEPS**2))
        if name in self.spent or sum(self.spent.values()) + cost > self.rho:
            raise RuntimeError(f"the sum {name!r} would overspend the budget")
        self.spent[name] = cost
        noisy = np.array(mechanism(total.ravel().tolist()), np.float64).reshape(total.shape)
        return NoisySum(values=noisy * unit, noise=scale * unit)

    def noise(self, share: float) -> float:
        """The deviation of the noise on a sum of this share, in units of its bound."""
        return 0.0 if self.rho is None else 1 / math.sqrt(2 * share * self.rho) / _JUST_UNDER


def clipped_sum(
    vectors: Floats, bound: float, by: Floats | None, weights: Floats
) -> np.typing.NDArray[np.int64]:
    """In units of `bound` / 2**32. Any row adds a length of at most 2**32 times its weight."""
    by = np.ones((len(vectors), 1)) if by is None else by
    total = np.zeros((by.shape[1], vectors.shape[1]), np.int64)
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        total += (_in_steps(by[rows], 1, weights[rows]).T @ _in_steps(vectors[rows], bound, 1)).astype(
            np.int64
        )
    return total


def _in_steps(vectors: Floats, bound: float, weights: Floats | float) -> Floats:
    """Whole numbers, rounded toward zero. A vector whose length is not finite becomes zero."""
    with np.errstate(all="ignore"):
        scaled = np.divide(vectors, bound, dtype=np.float64)
        lengths = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
        scaled *= (_STEPS * _JUST_UNDER * weights / np.maximum(lengths, 1))[:, None]
    scaled[~np.isfinite(lengths)] = 0
    return np.trunc(scaled, out=scaled)


@cache
def rho_of(epsilon: float) -> float:
    """The largest rho of three digits that keeps within `epsilon`."""
    if not LEAST_EPSILON <= epsilon <= MOST_EPSILON:
        raise InputError(f"epsilon must be from {LEAST_EPSILON:g} to {MOST_EPSILON:g}, not {epsilon!r}.")
    choices = [digits / 10.0**places for places in range(6, 0, -1) for digits in range(100, 1000)]
    return choices[bisect_right(choices, epsilon, key=epsilon_of) - 1]


def epsilon_of(rho: float) -> float:
    from opendp.combinators import make_zCDP_to_approxDP

    return float(make_zCDP_to_approxDP(_gaussian(1.0)).map(math.sqrt(2 * rho)).epsilon(DELTA)) if rho else 0.0


def _gaussian(scale: float) -> Any:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    whole_numbers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(whole_numbers, metrics.l2_distance(T="f64"), scale)
