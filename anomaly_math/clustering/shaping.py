"""Shapes groups so that neither their summaries nor subtraction from the site's mean gives rows away."""

import numpy as np
from numpy.typing import NDArray

from anomaly_math.clustering.geometry import centroids_of, lengths, product
from anomaly_math.clustering.kmeans import assign
from anomaly_math.clustering.uniform import offsets
from anomaly_math.runtime.kernel import Floats, Ints


def leave_out_worst(points: Floats, labels: Ints, min_group: int) -> tuple[Floats, Ints]:
    """Drop the `min_group` points that fit their groups worst.

    The site's mean less its centroids sums up whatever is left out. This makes that at least `min_group`
    rows, and not one odd row among copies of a centroid.
    """
    kept = np.sort(np.argsort(lengths(offsets(points, labels)), kind="stable")[:-min_group])
    points, labels = points[kept], labels[kept]
    if np.bincount(labels).min() >= min_group:
        return points, labels
    centroids, sizes = centroids_of(points, labels, int(labels.max()) + 1)
    return points, assign(points, centroids[sizes > 0], min_group)


def settle(points: Floats, labels: Ints, min_group: int) -> tuple[Floats, NDArray[np.bool_]]:
    """Where half a group shares a value and under `min_group` rows differ, give them that value.

    Otherwise the centroid would tell those few cells, or count a category's few rows. Also returns which
    cells differed from their group's middle value.
    """
    settled, differs = points.copy(), np.empty(points.shape, bool)
    for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        cells = points[rows]
        middle = np.sort(cells, axis=0)[len(rows) // 2]
        differs[rows] = unlike = cells != middle
        settled[rows] = np.where(unlike.sum(axis=0) <= min(min_group - 1, len(rows) / 2), middle, cells)
    return settled, differs


def covariance(residuals: Floats, groups: int, differs: NDArray[np.bool_], min_group: int) -> Floats | None:
    """Of points about their centroids. None if they are so few, for their width, that it would tell them.

    An entry is zero unless `min_group` rows differ from their groups in both its columns.
    """
    freedom = len(residuals) - groups
    if freedom < 2 * residuals.shape[1] + min_group:
        return None
    varies = differs.astype(np.float64)
    return np.where(product(varies.T, varies) >= min_group, product(residuals.T, residuals) / freedom, 0.0)


def steps(points: Floats, min_group: int) -> Floats:
    """For a feature with one value in three rows of four, how far its other cells are from that. Else 0.

    It is a mean of `min_group` cells or more, rounded to a quarter of a doubling so that sums tell nothing.
    """
    gaps = np.abs(points - np.partition(points, len(points) // 2, axis=0)[len(points) // 2])
    others = np.count_nonzero(gaps, axis=0)
    stepped = (others >= min_group) & (others <= len(points) / 4)
    means = np.where(stepped, gaps.sum(axis=0) / np.maximum(others, 1), 1)
    return np.where(stepped, 2 ** (np.round(4 * np.log2(means)) / 4), 0.0)
