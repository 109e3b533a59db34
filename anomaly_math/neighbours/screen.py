"""Proves cheaply that most rows weigh less than a floor, without finding their neighbours.

Let r be the neighbour distance at which a row would weigh the floor. The screen only counts the rows within
r and within two rings beyond it, and adds up their squared distances. A mean is at most the root of the mean
square, so that bounds the weight from above.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.neighbours import walk
from anomaly_math.neighbours.blocks import GROUP, Blocks
from anomaly_math.neighbours.lanes import LANES, count_bits, mask_at_most, prefetch, splat, sum_at_most
from anomaly_math.neighbours.walk import Scratch
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, bare_kernel, step

# In units of r. The margin covers float32's error; a group where it would not is passed over.
_MARGIN = 0.002
_INNER = 1 - 2 * _MARGIN

Ball = tuple[int, float]  # the rows within a radius, and the sum of their squared distances
Tally = tuple[Ball, Ball, Ball]


class Goal(NamedTuple):
    """`taper` is how far a typical k-th distance exceeds the mean one: about 1 / dimensions.

    It places the rings, so it affects how many rows the screen clears, but never whether it is right.
    """

    k: int
    kth: bool
    radius: float
    floor: float
    taper: float
    aim: float  # a share of the floor. A row that is under the floor goes on for it, but only in that group


def new_goal(k: int, weight: str, floor: float, taper: float, aim: float) -> Goal:
    radius = floor / k if weight == "sum" else floor
    return Goal(k, weight == "kth", float(radius), float(floor), float(np.clip(taper, 0.02, 1)), float(aim))


def screen(blocks: Blocks, others: Blocks, positions: Ints, bounds: Floats, goal: Goal) -> tuple[Ints, int]:
    """Lower `bounds[position]` under the floor, where the rows of `blocks` and `others` easily prove that.

    Returns the positions that still reach the floor, and the pairs compared.
    """

    def piece(start: int, stop: int) -> int:
        rows = (blocks, positions[start:stop], bounds, np.empty((stop - start, 3, 2)), goal)
        return sum(
            _screen(source, (*rows, source is blocks, low, high, walk.new_scratch(source)))
            for source in (blocks, others)
            for low, high in walk.windows(source)
        )

    possible = 1e-280 < goal.radius < np.inf
    tiles = sum(in_pieces(piece, len(positions), smallest=256)) if possible else 0
    return positions[bounds[positions] >= goal.floor], tiles * LANES


@bare_kernel
def _screen(source: Blocks, rest: tuple[Any, ...]) -> int:
    """Inlined twice, so that the compiler drops all that categories need from the copy for numbers."""
    if len(source.metric):
        return _screen_rows(source, *rest)
    return _screen_rows(Blocks(source.points, source.metric[:0], *source[2:]), *rest)


@step
def _screen_rows(
    source: Blocks,
    own: Blocks,
    positions: Ints,
    bounds: Floats,
    tallies: Floats,
    goal: Goal,
    is_own: bool,
    low: int,
    high: int,
    scratch: Scratch,
) -> int:
    """Count the source's groups from `low` to `high`. The first window also has each row's own group."""
    tiles = 0
    for place in range(len(positions)):
        position, saved = positions[place], tallies[place]
        if bounds[position] < goal.floor:
            continue
        prefetch(own.points[own.order[positions[min(place + 4, len(positions) - 1)]]])
        point, home = own.points[own.order[position]], position // GROUP if is_own else -1
        if is_own and low == 0:
            tally = ((-1, 0.0), (-1, 0.0), (-1, 0.0))  # the row will count itself
            group, lane = home, position // LANES % LANES
        else:
            tally = (_ball(saved[0]), _ball(saved[1]), _ball(saved[2]))
            group = lane = -1
        listed = -1
        while True:
            if group >= 0:
                tally, visited = _tally_group(source, group, lane, point, goal, tally, scratch)
                tiles += visited
                share = _share_of_floor(tally, goal)
                if share < 1:
                    bounds[position] = goal.floor * share
                    break
            if listed < 0:  # most rows are done in their own group, and never need the list
                listed = walk.list_groups(source, point, low, high, home, scratch)
            group, listed = walk.pop_group(scratch, listed, goal.radius * _effort(goal))
            lane = -1
            if group < 0:
                for ball in range(3):
                    saved[ball, 0], saved[ball, 1] = tally[ball]
                break
    return tiles


@step
def _ball(saved: Floats) -> Ball:
    return int(saved[0]), saved[1]


@step
def _effort(goal: Goal) -> float:
    """Blocks farther away than this hold too few of the neighbours to be worth a visit."""
    return min(0.55 + 1.2 * goal.taper, 1.0 if goal.kth else 2.0)


@step
def _tally_group(
    blocks: Blocks, group: int, own_lane: int, point: Floats, goal: Goal, tally: Tally, scratch: Scratch
) -> tuple[Tally, int]:
    """Add the group's tiles, the row's own first, until the row is under the aim."""
    unit, local, gaps = goal.radius * blocks.zooms[group], scratch.local, scratch.tile_gaps
    slack, farthest = walk.enter_group(blocks, group, point, local), 1 + 1.1 * goal.taper
    if not slack < unit * (_MARGIN - farthest * walk.relative_error(len(point))):
        return tally, 0
    inner, middle = walk.squared_limit(unit * _INNER), walk.squared_limit(unit * (1 + 0.5 * goal.taper))
    outer = walk.squared_limit(unit * farthest)
    per_unit, visited, lane = 1 / (unit * unit), 0, own_lane
    while True:
        if lane >= 0:
            squares = walk.squared_distances(blocks, group * LANES + lane, scratch)
            tally = (
                _add(tally[0], squares, inner, per_unit),
                _add(tally[1], squares, middle, per_unit),
                _add(tally[2], squares, outer, per_unit),
            )
            visited += 1
            if _share_of_floor(tally, goal) < goal.aim:
                return tally, visited
        if lane == own_lane:  # the first turn: rows in dense places never need the gaps
            walk.measure_tiles(blocks, group, local, gaps)
            if lane >= 0:
                gaps[lane] = np.inf
        lane = walk.pop_tile(gaps, walk.squared_limit(unit * _effort(goal)))
        if lane < 0:
            return tally, visited


@step
def _add(ball: Ball, squares: Any, limit: np.float32, per_unit: float) -> Ball:
    within = splat(limit)
    count, total = count_bits(mask_at_most(squares, within)), sum_at_most(squares, within)
    return ball[0] + count, ball[1] + total * per_unit


@step
def _share_of_floor(tally: Tally, goal: Goal) -> float:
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
