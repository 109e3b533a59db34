"""Proves cheaply that most rows weigh less than a floor, without finding their neighbours.

Let r be the neighbour distance at which a row would weigh the floor. The screen only counts the rows within
r and within a ring beyond it, and adds up their squared distances. A mean is at most the root of the mean
square, so that bounds the weight from above.
"""

import math

import numpy as np

from anomaly_math import walk
from anomaly_math.blocks import GROUP, Blocks
from anomaly_math.kernel import Floats, Ints, Singles, in_pieces, kernel, step
from anomaly_math.lanes import LANES, count_bits, mask_at_most, prefetch, splat, sum_at_most

# In units of r. The margin covers float32's error; a group where it would not is passed over.
_MARGIN = 0.002
_INNER = 1 - 2 * _MARGIN
_OUTER = 1.15
_EFFORT = 0.7  # blocks farther away hold too few of the neighbours to be worth a visit

Tally = tuple[int, float, int, float]  # the count and sum of squares within the inner radius, then the outer


def screen(
    blocks: Blocks, positions: Ints, bounds: Floats, k: int, weight: str, floor: float
) -> tuple[Ints, int]:
    """Lower `bounds[position]` under the floor where that is easy to prove.

    Returns the positions that still reach the floor, and the pairs compared.
    """
    radius = floor / k if weight == "sum" else floor
    tiles = 0
    if 1e-280 < radius < np.inf:
        arguments = (blocks, positions, bounds, k, weight == "kth", float(radius), float(floor))
        tiles = sum(in_pieces(_screen, len(positions), *arguments, smallest=512))
    return positions[bounds[positions] >= floor], tiles * LANES


@kernel
def _screen(
    start: int,
    stop: int,
    blocks: Blocks,
    positions: Ints,
    bounds: Floats,
    k: int,
    kth: bool,
    radius: float,
    floor: float,
) -> int:
    local, tile_gaps = np.empty(blocks.points.shape[1], np.float32), np.empty(LANES, np.float32)
    gaps, groups = np.empty(len(blocks.zooms)), np.empty(len(blocks.zooms), np.int64)
    tiles = 0
    for place in range(start, stop):
        position = positions[place]
        prefetch(blocks.points[blocks.order[positions[min(place + 4, stop - 1)]]])
        if bounds[position] < floor:
            continue
        point, home = blocks.points[blocks.order[position]], position // GROUP
        tally = (-1, 0.0, -1, 0.0)  # the row will count itself
        group, lane, listed = home, position // LANES % LANES, -1
        while group >= 0:
            tally, visited = _tally_group(blocks, group, lane, point, k, kth, radius, tally, local, tile_gaps)
            tiles += visited
            share = _share_of_floor(tally, k, kth)
            if share < 1:
                bounds[position] = floor * share
                break
            if listed < 0:
                listed = walk.measure_groups(blocks, point, gaps, groups)
                listed -= 1
                gaps[home], groups[home] = gaps[listed], groups[listed]
            group, listed = walk.pop_group(gaps, groups, listed, radius * _EFFORT)
            lane = -1
    return tiles


@step
def _tally_group(
    blocks: Blocks,
    group: int,
    own_lane: int,
    point: Floats,
    k: int,
    kth: bool,
    radius: float,
    tally: Tally,
    local: Singles,
    gaps: Singles,
) -> tuple[Tally, int]:
    """Add the group's tiles, the row's own first, until the row is under the floor."""
    unit = radius * blocks.zooms[group]
    slack = walk.enter_group(blocks, group, point, local)
    if not slack < unit * (_MARGIN - _OUTER * walk.relative_error(len(point))):
        return tally, 0
    inner, outer = walk.squared_limit(unit * _INNER), walk.squared_limit(unit * _OUTER)
    per_unit, visited, lane = 1 / (unit * unit), 0, own_lane
    while True:
        if lane >= 0:
            squares = walk.squared_distances(blocks, group * LANES + lane, local)
            tally = (
                tally[0] + count_bits(mask_at_most(squares, splat(inner))),
                tally[1] + sum_at_most(squares, splat(inner)) * per_unit,
                tally[2] + count_bits(mask_at_most(squares, splat(outer))),
                tally[3] + sum_at_most(squares, splat(outer)) * per_unit,
            )
            visited += 1
            if _share_of_floor(tally, k, kth) < 1:
                return tally, visited
        if lane == own_lane:  # the first turn: rows in dense places never need the gaps
            walk.measure_tiles(blocks, group, local, gaps)
            if lane >= 0:
                gaps[lane] = np.inf
        lane = walk.pop_tile(gaps, inner * np.float32(_EFFORT**2))
        if lane < 0:
            return tally, visited


@step
def _share_of_floor(tally: Tally, k: int, kth: bool) -> float:
    """An upper bound on the row's weight, as a share of the floor."""
    inner, inner_squares, outer, outer_squares = tally
    if inner >= k:
        return (_INNER if kth else math.sqrt(inner_squares / inner)) + _MARGIN
    if kth or outer < k or inner <= 0:
        return np.inf
    ring = math.sqrt((outer_squares - inner_squares) / (outer - inner))
    return (math.sqrt(inner_squares * inner) + (k - inner) * ring) / k + _MARGIN
