"""Exact nearest distances, in float64 from direct differences, and the weights made of them.

A neighbour list is a row of k ascending distances. Searches merge into lists, so a list may start as
all infinite, as a known reach, or as the result of an earlier search over other rows.
"""

import numpy as np

from anomaly_math.neighbours.all_pairs import compare_all
from anomaly_math.neighbours.blocks import Blocks
from anomaly_math.neighbours.lanes import LANES
from anomaly_math.neighbours.metric import Metric
from anomaly_math.neighbours.search import Queries, search
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints

_NO_ROWS = np.empty((0, 0), np.int64)
_LONG_LIST = 256
_ROWS_A_NEIGHBOUR = 4  # with long lists and no more rows than this, an index rules out too few


def new_lists(count: int, k: int, reaches: Floats | None = None) -> Floats:
    return np.full((count, k), np.inf if reaches is None else reaches[:, None])


def tighten(
    blocks: Blocks,
    queries: Floats,
    lists: Floats,
    *,
    slots: Ints | None = None,
    skip: Ints | None = None,
    rows: Ints = _NO_ROWS,
    weight: str = "sum",
    floor: float = -1.0,
) -> tuple[Floats, int]:
    """Merge the blocks' rows into `lists[slots]`. Returns the lists' weights and the pairs compared.

    `rows`, if given, receives the row that each distance leads to. A query may stop early once it weighs
    less than `floor`; its list is then only an upper bound.
    """
    count, k = len(queries), lists.shape[1]
    slots = np.arange(count) if slots is None else slots
    asked = Queries(queries, np.full(count, -1) if skip is None else skip, lists, slots, rows)
    if k >= _LONG_LIST and len(blocks.order) <= _ROWS_A_NEIGHBOUR * k:
        return _by_all_pairs(blocks.points, blocks.metric, asked, weight), count * len(blocks.order)
    weights, smallest = np.empty(count), 8 if len(blocks.tiles) > 1 << 20 or k >= _LONG_LIST else 128
    tiles = in_pieces(search, count, blocks, asked, weight, floor, weights, smallest=smallest)
    return weights, sum(tiles) * min(LANES, len(blocks.order))


def tighten_by_all_pairs(
    points: Floats, metric: Metric, queries: Floats, lists: Floats, *, skip: Ints, rows: Ints = _NO_ROWS
) -> int:
    """As `tighten`, by the nested loop. Returns the pairs compared."""
    _by_all_pairs(points, metric, Queries(queries, skip, lists, np.arange(len(queries)), rows), "sum")
    return len(queries) * len(points)


def _by_all_pairs(points: Floats, metric: Metric, asked: Queries, weight: str) -> Floats:
    weights, smallest = np.empty(len(asked.points)), 1 + (1 << 18) // (points.size + 1)
    in_pieces(compare_all, len(weights), points, metric, asked, weight, weights, smallest=smallest)
    return weights


def weigh(lists: Floats, weight: str) -> Floats:
    """Adds in ascending order, as the kernels do, so that equal lists tie exactly."""
    if weight == "kth":
        return lists[:, -1].copy()
    totals: Floats = np.cumsum(lists, axis=1)[:, -1]
    return totals / (lists.shape[1] if weight == "mean" else 1)


def merge_lists(lists: Floats, counts: Ints, distances: Floats) -> Floats:
    """Merge in further distances: `counts[i]` of them for list i."""
    k = lists.shape[1]
    both = np.concatenate([lists, new_lists(len(lists), int(counts.max(initial=0)))], axis=1)
    both[:, k:][np.arange(both.shape[1] - k) < counts[:, None]] = distances
    both.sort(axis=1)
    return both[:, :k]
