"""Exact nearest distances, in float64 from direct differences, and the weights made of them.

A neighbour list is a row of k ascending distances. Searches merge into lists, so a list may start as
all infinite, as a known reach, or as the result of an earlier search over other rows.
"""

import math

import numpy as np

from anomaly_math import walk
from anomaly_math.blocks import Blocks
from anomaly_math.kernel import Floats, Ints, Singles, in_pieces, kernel, step
from anomaly_math.lanes import LANES, first_bit, mask_at_most, splat, store

WEIGHTS = ("sum", "mean", "kth")
SUM, MEAN, KTH = range(3)

_NO_ROWS = np.empty((0, 0), np.int64)


def nearest(
    blocks: Blocks, queries: Floats, k: int, skip: Ints | None = None, reaches: Floats | None = None
) -> Floats:
    """Each query's neighbour list. `skip` is a row that it leaves out (itself), or -1.

    Places that no row nearer than the query's reach fills hold that reach.
    """
    lists = new_lists(len(queries), k, reaches)
    tighten(blocks, queries, lists, skip=skip)
    return lists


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
    arguments = (blocks, queries, skip, lists, slots, rows, WEIGHTS.index(weight), float(floor), weights)
    tiles = in_pieces(_search, count, *arguments, smallest=4 if len(blocks.tiles) > 1 << 18 else 64)
    return weights, sum(tiles) * min(LANES, len(blocks.order))


def tighten_by_all_pairs(
    points: Floats, queries: Floats, lists: Floats, *, skip: Ints, rows: Ints = _NO_ROWS
) -> int:
    """As `tighten`, by the nested loop. Returns the pairs compared."""
    in_pieces(_compare_all, len(queries), points, queries, skip, lists, rows)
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


@kernel
def _search(
    start: int,
    stop: int,
    blocks: Blocks,
    queries: Floats,
    skip: Ints,
    lists: Floats,
    slots: Ints,
    rows: Ints,
    weight: int,
    floor: float,
    weights: Floats,
) -> int:
    local, scratch = np.empty(queries.shape[1], np.float32), np.empty(2 * LANES, np.float32)
    gaps, groups = np.empty(len(blocks.zooms)), np.empty(len(blocks.zooms), np.int64)
    tiles = 0
    for query in range(start, stop):
        point, distances = queries[query], lists[slots[query]]
        found = rows[query] if len(rows) else groups[:0]
        listed = walk.measure_groups(blocks, point, gaps, groups)
        while True:
            group, listed = walk.pop_group(gaps, groups, listed, distances[-1])
            if group >= 0:
                tiles += _search_group(blocks, group, point, skip[query], distances, found, local, scratch)
            weights[query] = _weigh_one(distances, weight)
            if group < 0 or weights[query] < floor or weights[query] == 0:
                break
    return tiles


@step
def _search_group(
    blocks: Blocks,
    group: int,
    point: Floats,
    skip: int,
    distances: Floats,
    found: Ints,
    local: Singles,
    scratch: Singles,
) -> int:
    gaps, screened = scratch[:LANES], scratch[LANES:]
    slack = walk.enter_group(blocks, group, point, local)
    stretch = blocks.zooms[group] * (1 + walk.relative_error(len(point)))
    limit = walk.squared_limit(distances[-1] * stretch + slack)
    walk.measure_tiles(blocks, group, local, gaps)
    visited = 0
    while distances[-1] > 0:
        lane = walk.pop_tile(gaps, limit)
        if lane < 0:
            break
        tile = group * LANES + lane
        visited += 1
        squares = walk.squared_distances(blocks, tile, local)
        mask = mask_at_most(squares, splat(limit))
        if mask:
            store(screened, squares)
        while mask:
            place = first_bit(mask)
            mask &= mask - 1
            row = blocks.order[tile * LANES + place]
            if screened[place] <= limit and row != skip:
                _insert(distances, found, _distance(point, blocks.points[row]), row)
                limit = walk.squared_limit(distances[-1] * stretch + slack)
    return visited


@kernel
def _compare_all(
    start: int, stop: int, points: Floats, queries: Floats, skip: Ints, lists: Floats, rows: Ints
) -> None:
    for query in range(start, stop):
        point, distances = queries[query], lists[query]
        found = rows[query] if len(rows) else skip[:0]
        for row in range(len(points)):
            distance = _distance(point, points[row])
            if distance < distances[-1] and row != skip[query]:
                _insert(distances, found, distance, row)


@step
def _distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for column in range(len(a)):
        difference = a[column] - b[column]
        total += difference * difference
    if 1e-280 < total < np.inf:
        return math.sqrt(total)
    # The squares left float64's range, so take them again at another power of two.
    zoom = 2.0**600 if total < 1 else 2.0**-600
    total = 0.0
    for column in range(len(a)):
        difference = (a[column] - b[column]) * zoom
        total += difference * difference
    return math.sqrt(total) / zoom


@step
def _insert(distances: Floats, found: Ints, distance: float, row: int) -> None:
    place = len(distances) - 1
    if distance >= distances[place]:
        return
    while place > 0 and distances[np.uint64(place - 1)] > distance:
        distances[np.uint64(place)] = distances[np.uint64(place - 1)]
        place -= 1
    distances[place] = distance
    if len(found):
        for later in range(len(found) - 1, place, -1):
            found[later] = found[later - 1]
        found[place] = row


@step
def _weigh_one(distances: Floats, weight: int) -> float:
    if weight == KTH:
        return float(distances[-1])
    total = 0.0
    for place in range(len(distances)):
        total += distances[place]
    return total / len(distances) if weight == MEAN else total
