"""The paper's four indexes of how well points are grouped. Labels count from 0 with no gaps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anomaly_math.clustering.geometry import FARTHEST, centroids_of, lengths, squared_distances
from anomaly_math.clustering.uniform import offsets
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.runtime.one_thread import one_thread

_SILHOUETTE_SAMPLE = 500


def silhouette(points: Floats, labels: Ints) -> float:
    """The mean over groups of their points' mean silhouette. It is quadratic, so it uses the first points."""
    from sklearn.metrics import silhouette_samples

    labels = np.unique(labels[:_SILHOUETTE_SAMPLE], return_inverse=True)[1]
    values = silhouette_samples(points[: len(labels)] - points[0], labels)
    return float(np.mean(np.bincount(labels, values) / np.bincount(labels)))


def davies_bouldin(points: Floats, labels: Ints) -> float:
    from sklearn.metrics import davies_bouldin_score

    return float(davies_bouldin_score(points - points[0], labels))


def calinski_harabasz(points: Floats, labels: Ints) -> float:
    from sklearn.metrics import calinski_harabasz_score

    return float(calinski_harabasz_score(points, labels)) if offsets(points, labels).any() else np.inf


def dunn(points: Floats, labels: Ints) -> float:
    """The least distance between centroids, over the largest mean distance to a centroid."""
    centroids, sizes = centroids_of(points, labels, int(labels.max()) + 1)
    separations = np.sqrt(squared_distances(centroids, centroids))
    np.fill_diagonal(separations, np.inf)
    return float(separations.min() / (np.bincount(labels, lengths(points - centroids[labels])) / sizes).max())


@dataclass(frozen=True)
class Index:
    formula: Callable[[Floats, Ints], float]
    merit: Callable[[float], float]  # maps the index to a number from 0 up, where higher is better
    lower_is_better: bool = False

    def discounted(self, value: float, share: float) -> float:
        """The index of a model that holds for only `share` of the rows."""
        return value / max(share, 0.01) if self.lower_is_better else min(value * share, value)

    def measure(self, points: Floats, labels: Ints) -> float | None:
        """None where the index is undefined: for one group, a group a point, or where it divides by zero."""
        if not 1 < len(set(sample := labels[:_SILHOUETTE_SAMPLE])) < len(sample):
            return None
        with one_thread(), np.errstate(all="ignore"):
            value = self.formula(points, labels)
        return value if value <= FARTHEST else None


QUALITY = {
    "silhouette": Index(silhouette, lambda value: (1 + value) / 2),
    "davies-bouldin": Index(davies_bouldin, lambda value: 1 / (1 + value), lower_is_better=True),
    "calinski-harabasz": Index(calinski_harabasz, lambda value: value),
    "dunn": Index(dunn, lambda value: value),
}
