"""The three clusterings that a site tries. Each labels every point with a cluster, or as `NOISE`.

Points come in random order, so their first rows are a sample. The costly steps use only those.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anomaly_math.clustering.geometry import nearest_centre, squared_distances
from anomaly_math.clustering.kmeans import kmeans
from anomaly_math.runtime.kernel import Floats, Ints

NOISE = -1

_MAX_CLUSTERS = 9
_SOM_STEPS_PER_UNIT = 30
_DBSCAN_SAMPLE = 500
_CORE_SHARE = 0.9  # the default eps makes core points of this share of the sample


@dataclass(frozen=True)
class Parameters:
    """What is None is chosen from the data."""

    clusters: int | None = None
    map_side: int | None = None
    eps: float | None = None
    min_points: int | None = None


def kmeans_labels(points: Floats, parameters: Parameters, random: np.random.Generator) -> Ints:
    count = parameters.clusters or _cluster_count(len(points))
    return nearest_centre(points, kmeans(points, count, random))[0]


def som_labels(points: Floats, parameters: Parameters, random: np.random.Generator) -> Ints:
    """Each unit of a square self-organising map is a cluster."""
    from minisom import MiniSom

    side = parameters.map_side or round(_cluster_count(len(points)) ** 0.5)
    steps = min(_SOM_STEPS_PER_UNIT * side**2, 5_000)
    som = MiniSom(side, side, points.shape[1], sigma=side / 3, random_seed=int(random.integers(1 << 32)))
    som.random_weights_init(points)
    som.train(points[:steps], steps)
    return nearest_centre(points, som.get_weights().reshape(side * side, -1))[0]


def dbscan_labels(points: Floats, parameters: Parameters, random: np.random.Generator) -> Ints:
    """DBSCAN on a sample. Any point within eps of one of its core points joins the nearest one's cluster."""
    from sklearn.cluster import DBSCAN

    sample = points[:_DBSCAN_SAMPLE]
    distances = np.sqrt(squared_distances(sample, sample))
    min_points = parameters.min_points or max(3, round(np.log(len(sample))))
    if min_points > len(sample):
        return np.full(len(points), NOISE)
    reaches = np.partition(distances, min_points - 1)[:, min_points - 1]  # a point is its own first neighbour
    eps = parameters.eps or max(float(np.quantile(reaches, _CORE_SHARE)), 1e-300)
    found = DBSCAN(eps, min_samples=min_points, metric="precomputed").fit(distances)
    if not len(core := found.core_sample_indices_):
        return np.full(len(points), NOISE)
    nearest, distance = nearest_centre(points, sample[core])
    return np.where(distance <= eps, found.labels_[core][nearest], NOISE)


DETECTORS: dict[str, Callable[[Floats, Parameters, np.random.Generator], Ints]] = {
    "kmeans": kmeans_labels,
    "som": som_labels,
    "dbscan": dbscan_labels,
}


def _cluster_count(rows: int) -> int:
    """The rule of thumb, the root of half the rows. It stays small, as the uniform model adds the detail."""
    return int(np.clip(round((rows / 2) ** 0.5), 1, _MAX_CLUSTERS))
