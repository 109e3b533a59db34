"""Finds minorities among the rows that trimming took out: tight groups, far from all the normal ones.

With no group of their own, ordinary rows of a minority would be taken for gross errors, and hide real ones.
"""

import numpy as np

from anomaly_math.clustering.geometry import lengths, nearest_centre
from anomaly_math.clustering.kmeans import assign, kmeans
from anomaly_math.runtime.kernel import Floats, Ints

_APART = 2  # a member is this many times nearer to its group than that is to any normal one


def minorities(
    trimmed: Floats, normal_centroids: Floats, most: int, min_group: int, random: np.random.Generator
) -> tuple[Floats, Ints]:
    """The points of at most `most` groups, each of `min_group` points or more, and their labels."""
    count = min(most, len(trimmed) // min_group)
    if not count:
        return trimmed[:0], np.empty(0, np.int64)
    labels = assign(trimmed, kmeans(trimmed, count, random), min_group)
    middles = np.array([np.median(trimmed[labels == label], axis=0) for label in range(labels.max() + 1)])
    gaps = nearest_centre(middles, normal_centroids)[1]
    close = _APART * lengths(trimmed - middles[labels]) < gaps[labels]
    members = close & (np.bincount(labels, close) >= min_group)[labels]
    return trimmed[members], np.unique(labels[members], return_inverse=True)[1]
