"""The kernel that fills neighbour lists through the index."""

import math
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.neighbours import walk
from anomaly_math.neighbours.blocks import GROUP, Blocks, select
from anomaly_math.neighbours.lanes import LANES, first_bit, mask_at_most, prefetch, splat, store
from anomaly_math.neighbours.merging import Pending, merge, new_pending
from anomaly_math.neighbours.metric import distance
from anomaly_math.neighbours.walk import Scratch
from anomaly_math.runtime.kernel import Floats, Ints, Singles, bare_kernel, step

WEIGHTS = ("sum", "mean", "kth")
SUM, MEAN, KTH = range(3)


class Queries(NamedTuple):
    """Query i leaves out row `skip[i]`, and merges into `lists[slots[i]]` and, if given, `rows[i]`."""

    points: Floats
    skip: Ints
    lists: Floats
    slots: Ints
    rows: Ints


class _Working(NamedTuple):
    scratch: Scratch
    screened: Singles  # a tile's squared distances
    shortlist: Ints  # a squared distance in the high half of each entry, a place in the group in the low half
    homes: Ints  # each query's nearest group
    pending: Pending


def search(
    start: int, stop: int, blocks: Blocks, queries: Queries, weight: str, floor: float, weights: Floats
) -> int:
    """Returns the tiles visited."""
    shortlist, homes = (
        np.empty(2 * queries.lists.shape[1] + 2 * LANES, np.int64),
        np.empty(stop - start, np.int64),
    )
    working = _Working(
        walk.new_scratch(blocks), np.empty(LANES, np.float32), shortlist, homes, new_pending(len(shortlist))
    )
    arguments = (start, blocks, queries, WEIGHTS.index(weight), float(floor), weights, working)
    return sum(_search(*arguments, low, high) for low, high in walk.windows(blocks) or [(0, 0)])


@bare_kernel
def _search(
    start: int,
    blocks: Blocks,
    queries: Queries,
    weight: int,
    floor: float,
    weights: Floats,
    working: _Working,
    low: int,
    high: int,
) -> int:
    """Search the groups from `low` to `high`. The first window starts with the nearest group of all."""
    tiles, scratch, groups = 0, working.scratch, len(blocks.zooms)
    for query in range(start, start + len(working.homes)):
        point, distances = queries.points[query], queries.lists[queries.slots[query]]
        found = queries.rows[query] if len(queries.rows) else working.homes[:0]
        group = listed = -1
        if low == 0:
            listed = walk.list_groups(blocks, point, low, groups, group, scratch)
            group, listed = walk.pop_group(scratch, listed, distances[-1])
            working.homes[query - start] = group
        while True:
            if group >= 0:
                tiles += _search_group(blocks, group, point, queries.skip[query], distances, found, working)
            if group >= 0 or low == 0:
                weights[query] = weigh_one(distances, weight)
            if weights[query] < floor or weights[query] == 0:
                break
            if listed < 0 or (high < groups and group == working.homes[query - start]):
                listed = walk.list_groups(blocks, point, low, high, working.homes[query - start], scratch)
            group, listed = walk.pop_group(scratch, listed, distances[-1])
            if group < 0:
                break
    return tiles


@step
def _search_group(
    blocks: Blocks, group: int, point: Floats, skip: int, distances: Floats, found: Ints, working: _Working
) -> int:
    """Shortlist the group's rows in float32, and measure only those that stay on the list."""
    gaps, local, k = working.scratch.tile_gaps, working.scratch.local, len(distances)
    screened, shortlist = working.screened, working.shortlist
    slack = walk.enter_group(blocks, group, point, local)
    stretch = 1 + walk.relative_error(len(point))
    limit = walk.squared_limit(distances[-1] * blocks.zooms[group] * stretch + slack)
    walk.measure_tiles(blocks, group, local, gaps)
    visited = listed = 0
    while True:
        lane = walk.pop_tile(gaps, limit)
        if lane >= 0:
            visited += 1
            squares = walk.squared_distances(blocks, group * LANES + lane, working.scratch)
            store(screened, squares)
            mask = mask_at_most(squares, splat(limit))
            while mask:
                place = first_bit(mask)
                mask &= mask - 1
                shortlist[listed] = _bits(screened[place]) << 32 | lane * LANES + place
                listed += 1
            if listed <= 2 * k:
                continue
        if listed > k + 1 + k // 8:
            listed, limit = _shorten(
                shortlist[:listed], k + 1, limit, stretch, slack
            )  # one may be the row itself
        if lane < 0 or listed > k + 1 + k // 2:  # ties can keep the list long
            _measure(blocks, group, listed, point, skip, distances, found, working)
            listed = 0
            if lane < 0 or distances[-1] == 0:
                return visited
            limit = min(limit, walk.squared_limit(distances[-1] * blocks.zooms[group] * stretch + slack))


@step
def _bits(square: np.float32) -> np.int64:
    """Sorts as the non-negative float does."""
    return np.int64(np.float32(square).view(np.int32))


@step
def _shorten(
    shortlist: Ints, count: int, limit: np.float32, stretch: float, slack: float
) -> tuple[int, np.float32]:
    """Keep the `count` nearest entries, and any that rounding may have put behind them."""
    select(shortlist, count)
    farthest = 0
    for place in range(count):
        farthest = max(farthest, shortlist[place])
    reach = (math.sqrt(np.int32(farthest >> 32).view(np.float32)) + slack) * stretch**2  # at least the truth
    limit = min(limit, walk.squared_limit(reach * stretch + slack))
    kept = count
    for place in range(count, len(shortlist)):
        shortlist[kept] = shortlist[place]
        kept += shortlist[place] >> 32 <= _bits(limit)
    return kept, limit


@step
def _measure(
    blocks: Blocks,
    group: int,
    listed: int,
    point: Floats,
    skip: int,
    distances: Floats,
    found: Ints,
    working: _Working,
) -> None:
    shortlist, pending = working.shortlist, working.pending
    count: Any = np.int64(0)  # for a plain 0, Numba would compile `merge` a second time
    for place in range(listed):
        shortlist[place] = blocks.order[group * GROUP + (shortlist[place] & (GROUP - 1))]
        prefetch(blocks.points[shortlist[place]])
    for place in range(listed):
        row = shortlist[place]
        measured = distance(blocks.metric, point, blocks.points[row])
        pending.distances[count], pending.rows[count] = measured, row
        count += (measured <= distances[-1]) & (row != skip)
    merge(distances, found, pending, count)


@step
def weigh_one(distances: Floats, weight: int) -> float:
    if weight == KTH:
        return float(distances[-1])
    total = 0.0
    for place in range(len(distances)):
        total += distances[place]
    return total / len(distances) if weight == MEAN else total
