"""How much models disagree, and the weights made of quality and diversity.

Each index compares two models' flags by counting pairs of rows, from the 2x2 table of those flags. The
indexes measure agreement, so diversity is one less them.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats, Ints

_LEAST_WEIGHT = 0.01  # of an equal share, so that no site's rows are left with no mass


def pair_tables(flags: NDArray[np.bool_]) -> Ints:
    """From flags of shape (models, rows): a table for each pair i < j, indexed by i's flag and then j's."""
    first, second = np.triu_indices(len(flags), 1)
    ones = flags.astype(np.float64)
    both, each = (ones @ ones.T)[first, second], ones.sum(axis=1)
    cells = [
        flags.shape[1] - each[first] - each[second] + both,
        each[second] - both,
        each[first] - both,
        both,
    ]
    return np.stack(cells, axis=1).astype(np.int64).reshape(-1, 2, 2)


def adjusted_rand(tables: Ints) -> Floats:
    together, in_first, in_second, pairs = _pair_counts(tables)
    by_chance = in_first * in_second / pairs
    return (together - by_chance) / ((in_first + in_second) / 2 - by_chance)


def jaccard(tables: Ints) -> Floats:
    together, in_first, in_second, _ = _pair_counts(tables)
    return together / (in_first + in_second - together)


def fowlkes_mallows(tables: Ints) -> Floats:
    together, in_first, in_second, _ = _pair_counts(tables)
    return together / np.sqrt(in_first * in_second)


AGREEMENT: dict[str, Callable[[Ints], Floats]] = {
    "adjusted-rand": adjusted_rand,
    "jaccard": jaccard,
    "fowlkes-mallows": fowlkes_mallows,
}


def diversities(tables: Ints, models: int, index: str) -> list[float | None]:
    """Equation 8 of the paper. None for a model that flags no row or every row, or has no other to meet."""
    first, second = np.triu_indices(models, 1)
    split = (tables.sum(axis=1) > 0).all(axis=1) & (tables.sum(axis=2) > 0).all(axis=1)
    agreement = np.full((models, models), np.nan)
    with np.errstate(all="ignore"):
        agreement[first, second] = agreement[second, first] = np.where(
            split, AGREEMENT[index](tables), np.nan
        )
        unlikeness = 1 - np.nansum(agreement, axis=1) / np.isfinite(agreement).sum(axis=1)
    known = unlikeness[np.isfinite(unlikeness)]
    spread = known.std(ddof=1) if len(known) >= 3 else 0.0
    return [float(max(each + spread, 0) / 2) if np.isfinite(each) else None for each in unlikeness]


def shares(values: Sequence[float | None]) -> Floats:
    """The values, summing to 1. An undefined one takes the mean of the others."""
    known = [value for value in values if value is not None]
    if not sum(known):
        return np.full(len(values), 1 / len(values))
    filled: Floats = np.array(
        [sum(known) / len(known) if value is None else value for value in values], float
    )
    filled /= filled.sum()
    return filled


def weights(merits: Sequence[float | None], diversity: Sequence[float | None], alpha: float) -> Floats:
    mixed = np.maximum(alpha * shares(merits) + (1 - alpha) * shares(diversity), _LEAST_WEIGHT / len(merits))
    return shares(mixed.tolist())


def _pair_counts(tables: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """The pairs of rows that are alike under both models, the first and the second; and all pairs."""

    def pairs(counts: Ints) -> Floats:
        return counts * (counts - 1.0) / 2

    return (
        pairs(tables).sum(axis=(1, 2)),
        pairs(tables.sum(axis=2)).sum(axis=1),
        pairs(tables.sum(axis=1)).sum(axis=1),
        pairs(tables.sum(axis=(1, 2))),
    )
