"""The paper's four indexes of how well points are grouped. Labels count from 0 with no gaps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anomaly_math.clustering.geometry import FARTHEST, centroids_of, lengths, squared_distances
from anomaly_math.runtime.kernel import Floats, Ints

_SILHOUETTE_SAMPLE = 500


def silhouette(points: Floats, labels: Ints) -> float:
    """The mean over groups of their points' mean silhouette. It is quadratic, so it uses the first points."""
    points, labels = (
        points[:_SILHOUETTE_SAMPLE],
        np.unique(labels[:_SILHOUETTE_SAMPLE], return_inverse=True)[1],
    )
    means, sizes = centroids_of(np.sqrt(squared_distances(points, points)), labels, int(labels.max()) + 1)
    own = labels, np.arange(len(points))
    inside = means[own] * sizes[labels] / (sizes[labels] - 1)
    means[own] = np.inf
    outside = means.min(axis=0)
    values = np.nan_to_num((outside - inside) / np.maximum(inside, outside))  # a lone point counts as 0
    return float(np.mean(np.bincount(labels, values) / sizes))


def davies_bouldin(points: Floats, labels: Ints) -> float:
    scatters, separations = _scatters_and_separations(points, labels)
    return float(((scatters + scatters[:, None]) / separations).max(axis=1).mean())


def calinski_harabasz(points: Floats, labels: Ints) -> float:
    centroids, sizes = centroids_of(points, labels, int(labels.max()) + 1)
    between = (sizes * lengths(centroids - points.mean(axis=0)) ** 2).sum()
    within = np.square(points - centroids[labels]).sum()
    return float(between / within * (len(points) - len(sizes)) / (len(sizes) - 1))


def dunn(points: Floats, labels: Ints) -> float:
    """The least distance between centroids, over the largest mean distance to a centroid."""
    scatters, separations = _scatters_and_separations(points, labels)
    return float(separations.min() / scatters.max())


@dataclass(frozen=True)
class Index:
    formula: Callable[[Floats, Ints], float]
    merit: Callable[[float], float]  # maps the index to a number from 0 up, where higher is better

    def measure(self, points: Floats, labels: Ints) -> float | None:
        """None where the index is undefined: for one group, or where it divides by zero."""
        if labels.max() == 0:
            return None
        with np.errstate(all="ignore"):
            value = self.formula(points, labels)
        return value if value <= FARTHEST else None


QUALITY = {
    "silhouette": Index(silhouette, lambda value: (1 + value) / 2),
    "davies-bouldin": Index(davies_bouldin, lambda value: 1 / (1 + value)),
    "calinski-harabasz": Index(calinski_harabasz, lambda value: value),
    "dunn": Index(dunn, lambda value: value),
}


def _scatters_and_separations(points: Floats, labels: Ints) -> tuple[Floats, Floats]:
    centroids, sizes = centroids_of(points, labels, int(labels.max()) + 1)
    separations = np.sqrt(squared_distances(centroids, centroids))
    np.fill_diagonal(separations, np.inf)
    return np.bincount(labels, lengths(points - centroids[labels])) / sizes, separations
