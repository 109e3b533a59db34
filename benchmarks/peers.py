"""What the same answer costs with the rows pooled, by the fastest libraries found.

A full run would take minutes, so each times a sample of the queries against all the rows, and scales it up.
"""

import time

import numpy as np
from scipy.spatial import cKDTree

_RUN = 50  # consecutive rows, so that the sample gains from the cache as a full run would


def kd_tree_seconds(points, k, budget=4.0):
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


def brute_force_seconds(points, k, queries=2048):
    """scikit-learn's brute force, on all cores."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(points)
    sample = points[np.random.default_rng(0).permutation(len(points))[:queries]]
    start = time.perf_counter()
    search.kneighbors(sample)
    return (time.perf_counter() - start) * len(points) / len(sample)


def kd_tree_weights(points, k):
    """Every row's exact weight."""
    tree = cKDTree(points)
    weights = np.empty(len(points))
    for rows in np.array_split(tree.indices, len(points) // 50_000 + 1):
        weights[rows] = tree.query(points[rows], k + 1, workers=-1)[0].sum(axis=1)
    return weights
