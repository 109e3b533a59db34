"""k-means, and groups of a least size."""

import warnings

import numpy as np

from anomaly_math.clustering.geometry import nearest_centre
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.runtime.one_thread import one_thread

_MAX_ITERATIONS = 15
_ROWS_PER_CENTRE = 100  # more rows barely move the centres


def kmeans(points: Floats, count: int, random: np.random.Generator) -> Floats:
    """At most `count` centres. The points must be in random order, as only the first may be used."""
    from sklearn.cluster import KMeans

    points, seed = points[: _ROWS_PER_CENTRE * count], int(random.integers(1 << 32))
    with one_thread(), warnings.catch_warnings(action="ignore"):  # of fewer distinct points than centres
        found = KMeans(min(count, len(points)), max_iter=_MAX_ITERATIONS, random_state=seed).fit(points)
    centres: Floats = found.cluster_centers_[np.unique(found.labels_)]
    return centres


def subdivided(points: Floats, count: int) -> Floats:
    """k-means within one cluster, from its first distinct points. It is light, as a site needs many."""
    from scipy.cluster.vq import kmeans2

    origin, points = points[0], points[: _ROWS_PER_CENTRE * count] - points[0]
    starts = np.array(list({row.tobytes(): row for row in points[: 20 * count]}.values())[:count])
    with one_thread(), warnings.catch_warnings(action="ignore"):  # of a centre that loses its points
        centres, labels = kmeans2(points, starts, _MAX_ITERATIONS // 2, minit="matrix", check_finite=False)
    return np.asarray(origin + centres[np.unique(labels)])


def merged(centroids: Floats, masses: Floats, count: int, seed: int) -> Ints:
    """Labels weighted centroids with at most `count` clusters, from 0 with no gaps."""
    from sklearn.cluster import KMeans

    if len(centroids) <= count:
        return np.arange(len(centroids))
    with one_thread(), warnings.catch_warnings(action="ignore"):
        found = KMeans(count, max_iter=_MAX_ITERATIONS, random_state=seed % (1 << 32))
        return np.unique(found.fit(centroids, sample_weight=masses).labels_, return_inverse=True)[1]


def assign(points: Floats, centres: Floats, smallest: int) -> Ints:
    """Label points by their nearest centre, giving up centres until each has `smallest` points.

    Labels count from 0 with no gaps.
    """
    labels = nearest_centre(points, centres)[0]
    sizes = np.bincount(labels, minlength=len(centres))
    alive = sizes > 0
    while alive.sum() > 1 and sizes[alive].min() < smallest:
        weakest = np.flatnonzero(alive)[sizes[alive].argmin()]
        alive[weakest] = False
        orphans = labels == weakest
        labels[orphans] = np.flatnonzero(alive)[nearest_centre(points[orphans], centres[alive])[0]]
        sizes += np.bincount(labels[orphans], minlength=len(centres))
    return (np.cumsum(alive) - 1)[labels]
