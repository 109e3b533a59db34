"""From any clustering to the paper's uniform model: trim to the normal share, then split into groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anomaly_math.clustering.detectors import NOISE
from anomaly_math.clustering.geometry import FARTHEST, centroids_of, lengths, nearest_centre
from anomaly_math.clustering.kmeans import assign, subdivided
from anomaly_math.runtime.kernel import Floats, Ints

_DEVIATIONS = 3  # a radius is the mean distance to the centroid plus this many standard deviations
_LEAST_NORMAL_SHARE = 0.9  # anomalies are rare, whatever the distances suggest


@dataclass(frozen=True)
class Groups:
    centroids: Floats
    radii: Floats
    counts: Ints

    def scores(self, points: Floats) -> Floats:
        """Each point's least distance over radius. Above 1 is outside every group."""
        return nearest_centre(points, self.centroids, self.radii)[1]


def offsets(points: Floats, labels: Ints) -> Floats:
    """Each point less the centroid of its cluster."""
    result: Floats = points - centroids_of(points, labels, int(labels.max()) + 1)[0][labels]
    return result


def estimate_normal_share(points: Floats) -> float:
    """The share of points inside Tukey's far fence, by their distance from the median point."""
    distances = lengths(points - np.median(points, axis=0))
    lower, upper = np.quantile(distances, [0.25, 0.75])
    return max(float(np.mean(distances <= upper + 3 * (upper - lower))), _LEAST_NORMAL_SHARE)


def normal_rows(points: Floats, labels: Ints, count: int) -> NDArray[np.bool_]:
    """The first `count` points in the paper's order.

    Clusters come by their centroid's distance from that of the largest, and so do the points of a cluster.
    Noise comes last.
    """
    places = labels - NOISE  # noise is cluster 0
    centroids, sizes = centroids_of(points, places, int(places.max()) + 1)
    largest = centroids[1 + sizes[1:].argmax() if len(sizes) > 1 else 0]
    order = np.lexsort((lengths(points - largest), lengths(centroids - largest)[places], labels == NOISE))
    normal = np.zeros(len(points), bool)
    normal[order[:count]] = True
    return normal


def split_into_groups(points: Floats, labels: Ints, groups: int, min_group: int) -> Ints:
    """Run k-means in each cluster, for about `groups` groups in all, each of at least `min_group` points."""
    clusters, sizes = np.unique(labels, return_counts=True)
    centres = [
        subdivided(points[labels == cluster], count)
        for cluster, count in zip(clusters, _share_out(sizes, groups), strict=True)
        if count
    ]
    return assign(points, np.concatenate(centres), min_group)


def without_worst(points: Floats, labels: Ints, min_group: int) -> tuple[Floats, Ints]:
    """Drops the `min_group` worst-fitting points, as an anomaly that trimming missed swells a radius."""
    kept = np.sort(np.argsort(lengths(offsets(points, labels)), kind="stable")[:-min_group])
    centroids, sizes = centroids_of(points[kept], labels[kept], int(labels.max()) + 1)
    return points[kept], assign(points[kept], centroids[sizes > 0], min_group)


def summarise(points: Floats, labels: Ints) -> Groups:
    """Radii come from moments, which one far point moves little."""
    centroids, counts = centroids_of(points, labels, int(labels.max()) + 1)
    distances = lengths(points - centroids[labels])
    means = np.bincount(labels, distances) / counts
    deviations = np.sqrt(np.bincount(labels, (distances - means[labels]) ** 2) / counts)
    # A new point is farther from a centroid than the points that made it.
    radii = (means + _DEVIATIONS * deviations) * np.sqrt((counts + 1) / np.maximum(counts - 1, 1))
    # Groups of equal rows have no radius of their own.
    spread = lengths(points - np.median(points, axis=0)).mean() or 1.0
    floor = max(0.05 * max(np.average(radii, weights=counts), spread), 1e-12 * np.abs(centroids).max())
    return Groups(centroids, np.maximum(radii, max(floor, 1 / FARTHEST)), counts)


def _share_out(sizes: Ints, groups: int) -> list[int]:
    """One group for each cluster, largest first, and the rest in proportion to size."""
    counts = np.zeros(len(sizes), np.int64)
    counts[np.argsort(-sizes, kind="stable")[:groups]] = 1
    for _ in range(groups - len(sizes)):
        counts[(sizes / (counts + 0.5)).argmax()] += 1
    return counts.tolist()
