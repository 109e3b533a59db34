"""The cell-based method of Knorr and Ng (VLDB 1998), for rows with fewer than k others within a radius.

It departs from the paper after the first layer: the rows that remain are ranked, so each gets its exact
k-th distance, and the second layer's shortcut for sure outliers would save nothing.
"""

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints

MAX_DIMENSIONS = 4  # a cell has 3 ** dimensions - 1 neighbours


def uncleared_rows(points: Floats, k: int, radius: float) -> Ints:
    """The rows whose cell and its adjacent cells hold fewer than k other rows."""
    from scipy.spatial import cKDTree

    # Rows in adjacent cells are within the radius, with room for rounding at a cell's edge.
    side = 0.999 * radius / (2 * np.sqrt(points.shape[1]))
    offsets = points - points.min(axis=0)
    if not offsets.max() / 2.0**40 < side:  # cells too fine for float64 to place a row in
        return np.arange(len(points))
    cells, cell_of_row, counts = np.unique(
        np.floor(offsets / side), axis=0, return_inverse=True, return_counts=True
    )
    first, second = cKDTree(cells).query_pairs(1, p=np.inf, output_type="ndarray").T
    nearby = (
        counts
        + np.bincount(first, counts[second], len(cells))
        + np.bincount(second, counts[first], len(cells))
    )
    return np.flatnonzero(nearby[cell_of_row] <= k)
