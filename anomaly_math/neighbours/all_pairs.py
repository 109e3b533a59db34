"""Fills neighbour lists by measuring every pair: the nested loop, and quickest when k is most of the rows."""

import numpy as np

from anomaly_math.neighbours.merging import Pending, merge, new_pending
from anomaly_math.neighbours.metric import Metric, distance
from anomaly_math.neighbours.search import WEIGHTS, Queries, weigh_one
from anomaly_math.runtime.kernel import Floats, Ints, bare_kernel

_CELLS = 1 << 16  # of the distances held at once, which stay in the cache


def compare_all(
    start: int, stop: int, points: Floats, metric: Metric, queries: Queries, weight: str, weights: Floats
) -> None:
    k = queries.lists.shape[1]
    size, pending = 1 + _CELLS // (k + len(points)), new_pending(2 * k)
    for first in range(start, stop, size):
        some = slice(first, min(first + size, stop))
        lists = queries.lists[queries.slots[some]]
        measured = np.empty((len(lists), len(points)))
        _measure_all(points, metric, queries.points[some], queries.skip[some], measured)
        empty = len(points) >= k and lists[:, 0].min() == np.inf
        both = measured.copy() if empty else np.concatenate([measured, lists], axis=1)
        both.partition(k - 1, axis=1)
        if len(queries.rows):
            _merge_within(measured, both[:, k - 1].copy(), lists, queries.rows[some], pending)
        else:
            lists[:] = both[:, :k]
            lists.sort(axis=1)
        _weigh_all(lists, WEIGHTS.index(weight), weights[some])
        queries.lists[queries.slots[some]] = lists


@bare_kernel
def _measure_all(points: Floats, metric: Metric, queries: Floats, skip: Ints, measured: Floats) -> None:
    for query in range(len(queries)):
        point, distances = queries[query], measured[query]
        for row in range(len(points)):
            distances[row] = distance(metric, point, points[row])
        if skip[query] >= 0:
            distances[skip[query]] = np.inf


@bare_kernel
def _merge_within(measured: Floats, reaches: Floats, lists: Floats, rows: Ints, pending: Pending) -> None:
    for query in range(len(lists)):
        distances, count = measured[query], 0
        for row in range(len(distances)):
            pending.distances[count], pending.rows[count] = distances[row], row
            count += (distances[row] <= reaches[query]) & (distances[row] < lists[query, -1])
            if count == len(pending.rows) or row == len(distances) - 1:
                merge(lists[query], rows[query], pending, count)
                count = 0


@bare_kernel
def _weigh_all(lists: Floats, weight: int, weights: Floats) -> None:
    for query in range(len(lists)):
        weights[query] = weigh_one(lists[query], weight)
