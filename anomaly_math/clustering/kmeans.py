"""k-means: k-means++ seeding, then Lloyd's iterations.

scikit-learn's adds up its centroids in an order that depends on the number of threads, so a site daemon and
an embedded site would disagree.
"""

import numpy as np

from anomaly_math.clustering.geometry import centroids_of, nearest_centre, squared_distances
from anomaly_math.runtime.kernel import Floats, Ints

_MAX_ITERATIONS = 15
_SETTLED = 0.995  # an iteration that leaves this much of the squared error is the last
_ROWS_PER_CENTRE = 100  # more rows barely move the centres


def kmeans(points: Floats, count: int, random: np.random.Generator) -> Floats:
    """At most `count` centres. The points must be in random order, as only the first may be used."""
    points = points[: _ROWS_PER_CENTRE * count]
    centres, error = _seed(points, count, random), np.inf
    for _ in range(_MAX_ITERATIONS):
        labels, distances = nearest_centre(points, centres)
        centres, sizes = centroids_of(points, labels, len(centres))
        centres = centres[sizes > 0]
        error, before = np.square(distances).sum(), error
        if error >= _SETTLED * before or len(centres) == 1:
            break
    return centres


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


def _seed(points: Floats, count: int, random: np.random.Generator) -> Floats:
    chosen, squares = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        squares = np.minimum(squares, squared_distances(points, points[chosen[-1]][None])[0])
        cumulative = np.cumsum(squares)
        if cumulative[-1] == 0:
            break  # fewer distinct points than centres
        chosen.append(int(np.searchsorted(cumulative, (1 - random.random()) * cumulative[-1])))
    return points[chosen]
