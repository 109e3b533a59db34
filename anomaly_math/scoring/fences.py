"""Fences around the well-behaved features, so that wild ones cannot hide a gross error there.

Where many ordinary rows are far out in some columns, the alert level is far out too, in every direction.
"""

from collections.abc import Sequence

import numpy as np

from anomaly_math.clustering.geometry import FARTHEST, rows_per_piece
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, kernel

_DEVIATIONS = 8  # from the mean to a fence, or twice as far as the groups go if that is more
_KEPT_VARIANCE = 2 / 3  # trimming takes more from a heavy tail


def reaches_of(
    deviations: Floats, offsets: Floats, shares: Floats, covariances: Sequence[Floats], rows: Sequence[int]
) -> Floats:
    """How far each feature's fence is. 0 for none: the groups miss much of its spread, or it has none.

    `offsets` are the centroids less the mean, and `shares` their parts of all rows.
    """
    within = np.average([each.diagonal() for each in covariances], axis=0, weights=rows)
    kept = within + np.average(offsets**2, axis=0, weights=shares)
    reaches = np.maximum(_DEVIATIONS * deviations, 2 * np.abs(offsets).max(axis=0))
    return np.where((deviations > 1 / FARTHEST) & (kept >= _KEPT_VARIANCE * deviations**2), reaches, 0.0)


def overshoot(points: Floats, means: Floats, reaches: Floats) -> tuple[Floats, Ints]:
    """How many times its reach each point's worst cell is, or 0 within the fences; and that feature."""
    factors = np.divide(1, reaches, out=np.zeros(len(reaches)), where=reaches >= 1 / FARTHEST)
    beyond, features = np.empty(len(points)), np.empty(len(points), np.int64)

    def piece(start: int, stop: int) -> None:
        _overshoot(points[start:stop], means, factors, beyond[start:stop], features[start:stop])

    in_pieces(piece, len(points), smallest=rows_per_piece(len(means)))
    return beyond, features


@kernel
def _overshoot(points: Floats, means: Floats, factors: Floats, beyond: Floats, features: Ints) -> None:
    for row in range(len(points)):
        most, worst = 1.0, 0
        for feature in range(len(means)):
            out = min(abs(points[row, feature] - means[feature]), FARTHEST) * factors[feature]
            if out > most:
                most, worst = out, feature
        beyond[row], features[row] = most if most > 1 else 0.0, worst
