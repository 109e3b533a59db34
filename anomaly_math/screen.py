"""Proves cheaply that most rows weigh less than a floor, without finding their neighbours.

Let r be the neighbour distance at which a row would weigh the floor. The screen only counts the rows within
r and within two rings beyond it, and adds up their squared distances. A mean is at most the root of the mean
square, so that bounds the weight from above.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from anomaly_math import walk
from anomaly_math.blocks import GROUP, Blocks
from anomaly_math.kernel import Floats, Ints, bare_kernel, in_pieces, step
from anomaly_math.lanes import LANES, count_bits, mask_at_most, prefetch, splat, sum_at_most
from anomaly_math.walk import Scratch

# In units of r. The margin covers float32's error; a group where it would not is passed over.
_MARGIN = 0.002
_INNER, _MIDDLE, _OUTER = 1 - 2 * _MARGIN, 1.065, 1.14
_EFFORT = 0.7  # blocks farther away hold too few of the neighbours to be worth a visit

Ball = tuple[int, float]  # the rows within a radius, and the sum of their squared distances
Tally = tuple[Ball, Ball, Ball]


class _Goal(NamedTuple):
    k: int
    kth: bool
    radius: float
    floor: float


def screen(
    blocks: Blocks, others: Blocks, positions: Ints, bounds: Floats, k: int, weight: str, floor: float
) -> tuple[Ints, int]:
    """Lower `bounds[position]` under the floor, where the rows of `blocks` and `others` easily prove that.

    Returns the positions that still reach the floor, and the pairs compared.
    """
    radius = floor / k if weight == "sum" else floor
    tiles = 0
    if 1e-280 < radius < np.inf:
        goal = _Goal(k, weight == "kth", float(radius), float(floor))

        def piece(start: int, stop: int) -> int:
            return _screen(
                (blocks, others), positions[start:stop], bounds, goal, walk.new_scratch(blocks, others)
            )

        tiles = sum(in_pieces(piece, len(positions), smallest=512))
    return positions[bounds[positions] >= floor], tiles * LANES


@bare_kernel
def _screen(
    sources: tuple[Blocks, Blocks], positions: Ints, bounds: Floats, goal: _Goal, scratch: Scratch
) -> int:
    own, tiles = sources[0], 0
    for place in range(len(positions)):
        position = positions[place]
        if bounds[position] < goal.floor:
            continue
        prefetch(own.points[own.order[positions[min(place + 4, len(positions) - 1)]]])
        point = own.points[own.order[position]]
        tally = ((-1, 0.0), (-1, 0.0), (-1, 0.0))  # the row will count itself
        source, group, lane, listed = 0, position // GROUP, position // LANES % LANES, -1
        while source < 2:
            blocks = sources[source]
            if group >= 0:
                tally, visited = _tally_group(blocks, group, lane, point, goal, tally, scratch)
                tiles += visited
                share = _share_of_floor(tally, goal)
                if share < 1:
                    bounds[position] = goal.floor * share
                    break
            if listed < 0:  # most rows are done in their own group, and never need the list
                listed = walk.list_groups(blocks, point, group, scratch)
            group, listed = walk.pop_group(scratch, listed, goal.radius * _EFFORT)
            lane = -1
            if group < 0:
                source, listed = source + 1, -1
    return tiles


@step
def _tally_group(
    blocks: Blocks, group: int, own_lane: int, point: Floats, goal: _Goal, tally: Tally, scratch: Scratch
) -> tuple[Tally, int]:
    """Add the group's tiles, the row's own first, until the row is under the floor."""
    unit, local, gaps = goal.radius * blocks.zooms[group], scratch.local, scratch.tile_gaps
    slack = walk.enter_group(blocks, group, point, local)
    if not slack < unit * (_MARGIN - _OUTER * walk.relative_error(len(point))):
        return tally, 0
    inner, middle = walk.squared_limit(unit * _INNER), walk.squared_limit(unit * _MIDDLE)
    outer = walk.squared_limit(unit * _OUTER)
    per_unit, visited, lane = 1 / (unit * unit), 0, own_lane
    while True:
        if lane >= 0:
            squares = walk.squared_distances(blocks, group * LANES + lane, local)
            tally = (
                _add(tally[0], squares, inner, per_unit),
                _add(tally[1], squares, middle, per_unit),
                _add(tally[2], squares, outer, per_unit),
            )
            visited += 1
            if _share_of_floor(tally, goal) < 1:
                return tally, visited
        if lane == own_lane:  # the first turn: rows in dense places never need the gaps
            walk.measure_tiles(blocks, group, local, gaps)
            if lane >= 0:
                gaps[lane] = np.inf
        lane = walk.pop_tile(gaps, inner * np.float32(_EFFORT**2))
        if lane < 0:
            return tally, visited


@step
def _add(ball: Ball, squares: Any, limit: np.float32, per_unit: float) -> Ball:
    within = splat(limit)
    return ball[0] + count_bits(mask_at_most(squares, within)), ball[1] + sum_at_most(
        squares, within
    ) * per_unit


@step
def _share_of_floor(tally: Tally, goal: _Goal) -> float:
    """An upper bound on the row's weight, as a share of the floor."""
    if goal.kth:
        return _INNER + _MARGIN if tally[0][0] >= goal.k else np.inf
    if tally[2][0] < goal.k or tally[0][0] <= 0:
        return np.inf
    total, taken, inside = 0.0, 0, 0.0
    for count, squares in tally:
        if taken < min(count, goal.k):  # the nearest rows of a ring are no farther than its mean
            total += (min(count, goal.k) - taken) * math.sqrt((squares - inside) / (count - taken))
            taken, inside = count, squares
    return total / goal.k + _MARGIN
