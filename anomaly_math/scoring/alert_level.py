"""Finding the score that flags a given share of rows which the model has not seen."""

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints

EDGES = np.array([0.6, 0.75, 0.9, 1.1, 1.35, 1.7, 2.2, 3, 4, 5.5])  # of the scores that a private site counts

_SMALL_COUNT = 20
_LEAST_FENCE, _PAST_THE_TAIL = 6, 1.5  # deviations, and times the end of a column's own tail
_LEVELS, _SLOPES = np.meshgrid(np.geomspace(1 / 3, 20, 200), np.geomspace(1, 20, 30))


def quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def level_of(values: Floats, weights: Floats, rate: float) -> float:
    """Midway between two values, with as near to `rate` of the weight above it as ties allow."""
    # Values that differ only by rounding are tied.
    distinct, places = np.unique(
        np.maximum(values, 1e-30).clip(max=1e30).astype(np.float32), return_inverse=True
    )
    above = 1 - np.bincount(places, weights).cumsum() / weights.sum()
    last, ladder = np.abs(above - rate).argmin(), np.append(distinct, max(2 * distinct[-1], 1)).astype(float)
    return float(np.sqrt(max(ladder[last], ladder[last + 1] / 16) * ladder[last + 1]))


def lift(values: Floats, weights: Floats, unseen: Floats) -> float:
    """How many times higher the unseen rows measure than those that shaped the model.

    They are too few to show a 99th percentile, so this compares means, with the highest values pulled in.
    """
    if not unseen.any():
        return 1.0
    new, old = (
        np.average(np.minimum(values, quantile(values, own, 0.9)), weights=own)
        for own in (weights * unseen, weights * (1 - unseen))
    )
    return float(np.clip(new / old, 1, 1e3)) if old > 0 else 1.0


def fences_of(repairs: Floats, columns: Ints, weights: Floats, count: int, rate: float) -> Floats:
    """From each row's worst cell. The columns' tails end where half of `rate` lies beyond them in all."""
    order, ends = np.lexsort((-repairs, columns)), np.zeros(count)
    repairs, columns, shares = repairs[order], columns[order], weights[order] / weights.sum()
    beyond = shares.cumsum() - np.append(0, np.bincount(columns, shares).cumsum())[columns]
    np.maximum.at(ends, columns, repairs * (beyond > rate / 2 / count))
    return (_PAST_THE_TAIL * ends).clip(_LEAST_FENCE, 1e100)


def corrected_level(counts: Floats, noise: float, rows: float, rate: float) -> float:
    """From noisy counts of real rows' scores between `EDGES`, where the stand-ins put the level at 1.

    The tail is taken as a power law near the level. The noisier the counts, the nearer the result stays to 1.
    """
    offsets = np.log(EDGES[:, None, None] / _LEVELS)
    expected = -np.diff(rows * np.minimum(rate * np.exp(-_SLOPES * offsets), 1), axis=0, append=0)
    seen, loose = counts[1:, None, None], 0.1 + 0.5 * np.abs(offsets)  # the law holds less, the farther away
    variances = noise**2 + expected + (loose * np.maximum(expected, seen)) ** 2 + 1
    misfit = ((seen - expected) ** 2 / variances + np.log(variances)).sum(axis=0)
    # Whatever the tail's shape, the count above the level must be about right.
    doubt = noise**2 * (offsets > 0).sum(axis=0).clip(1) + (0.2 * rate * rows) ** 2
    misfit += (count_above(counts, _LEVELS) - rate * rows) ** 2 / doubt
    misfit += (np.log(_LEVELS) / 0.5) ** 2 + (np.log(_SLOPES / 4) / 0.5) ** 2
    return float(np.exp(np.average(np.log(_LEVELS), weights=np.exp((misfit.min() - misfit) / 2))))


def count_above(counts: Floats, levels: Floats | float) -> Floats:
    """Between edges, a large count falls geometrically. A small one may be negative, from noise."""
    heights = np.arcsinh(np.cumsum(counts[:0:-1])[::-1] / _SMALL_COUNT)
    return np.asarray(_SMALL_COUNT * np.sinh(np.interp(np.log(levels), np.log(EDGES), heights)))
