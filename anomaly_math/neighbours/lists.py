"""Exact nearest distances, in float64 from direct differences, and the weights made of them.

A neighbour list is a row of k ascending distances. Searches merge into lists, so a list may start as
all infinite, as a known reach, or as the result of an earlier search over other rows.
"""

import numpy as np

from anomaly_math.neighbours.blocks import Blocks
from anomaly_math.neighbours.lanes import LANES
from anomaly_math.neighbours.metric import Metric
from anomaly_math.neighbours.search import Queries, compare_all, search
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints

_NO_ROWS = np.empty((0, 0), np.int64)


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

    `rows`, if given, receives the row that each distance leads to. A query stops early once it weighs less
    than `floor`; its list is then only an upper bound.
    """
    count = len(queries)
    slots = np.arange(count) if slots is None else slots
    skip = np.full(count, -1) if skip is None else skip
    weights = np.empty(count)
    arguments = (blocks, Queries(queries, skip, lists, slots, rows), weight, floor, weights)
    tiles = in_pieces(search, count, *arguments, smallest=8 if len(blocks.tiles) > 1 << 20 else 128)
    return weights, sum(tiles) * min(LANES, len(blocks.order))


def tighten_by_all_pairs(
    points: Floats, metric: Metric, queries: Floats, lists: Floats, *, skip: Ints, rows: Ints = _NO_ROWS
) -> int:
    """As `tighten`, by the nested loop. Returns the pairs compared."""
    asked = Queries(queries, skip, lists, np.arange(len(queries)), rows)
    in_pieces(compare_all, len(queries), points, metric, asked, smallest=1 + (1 << 18) // (points.size + 1))
    return len(queries) * len(points)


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
