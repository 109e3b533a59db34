"""What the same answer costs with the rows pooled, by the fastest libraries found.

A full run would take minutes, so each times a sample of the queries against all the rows, and scales it up.
"""

import time

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.timing import called, median

_RUN = 50  # consecutive rows, so that the sample gains from the cache as a full run would


def pooled_search(points, k):
    """The name and seconds of the faster way to find every row's neighbours."""
    seconds = {"cKDTree": kd_tree_seconds(points, k), "brute force": brute_force_seconds(points, k)}
    return min(seconds.items(), key=lambda each: each[1])


def kd_tree_seconds(points, k, budget=2.0):
    """cKDTree with rows stored and queried in tree order. Half its one-core time counts as two cores'."""
    points = points[cKDTree(points, balanced_tree=False).indices]  # not charged to the peer
    start = time.process_time()
    tree = cKDTree(points)
    built = time.process_time() - start
    queried, start = 0, time.process_time()
    for first in np.random.default_rng(0).permutation(np.arange(0, len(points), _RUN)):
        queried += len(tree.query(points[tree.indices[first : first + _RUN]], k + 1)[0])
        if time.process_time() - start > budget:
            break
    return (built + (time.process_time() - start) * len(points) / queried) / 2


def brute_force_seconds(points, k, queries=1024):
    """scikit-learn's brute force, on all cores."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(points)
    sample = points[np.random.default_rng(0).permutation(len(points))[:queries]]
    start = time.perf_counter()
    search.kneighbors(sample)
    return (time.perf_counter() - start) * len(points) / len(sample)


def forest_seconds(points):
    """coniferest's IsolationForest, fitting and scoring on all cores."""
    from coniferest.isoforest import IsolationForest

    return median(called, lambda: IsolationForest().fit(points).score_samples(points)).seconds


def two_sample_seconds(parts, tests=20):
    """SciPy's Kolmogorov-Smirnov test of each site's column against the others'. Halved, as cKDTree's."""
    from scipy.stats import ks_2samp

    sites, _, columns = parts.shape
    pairs = [(parts[0, :, column].copy(), parts[1:, :, column].ravel()) for column in range(tests)]
    cost = median(called, lambda: [ks_2samp(*each, method="asymp") for each in pairs])
    return cost.cpu * sites * columns / tests / 2


def kd_tree_weights(points, k):
    """Every row's exact weight."""
    tree = cKDTree(points)
    weights = np.empty(len(points))
    for rows in np.array_split(tree.indices, len(points) // 50_000 + 1):
        weights[rows] = tree.query(points[rows], k + 1, workers=-1)[0].sum(axis=1)
    return weights
