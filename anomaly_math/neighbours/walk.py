"""Steps for visiting the blocks around a point, nearest first. The screen and the exact search share them."""

import math
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.neighbours.blocks import GROUP, Blocks
from anomaly_math.neighbours.lanes import (
    LANES,
    add_square,
    clamp,
    if_over,
    load,
    minus,
    nearly_least,
    plus,
    splat,
    store,
)
from anomaly_math.neighbours.metric import MISSING, OTHER, least_squares_from, squares_from
from anomaly_math.runtime.kernel import Floats, Ints, Singles, step

_ROUNDING = 2.0**-23  # twice float32's relative error
_LARGEST_SINGLE = 3e38
_WIDE = 24  # columns
_WINDOW_BYTES = 4 << 20  # stays in the processor's last cache


class Scratch(NamedTuple):
    """One thread's working memory."""

    groups: Ints  # those still to visit
    group_gaps: Floats
    local: Singles  # the point, in the current group's units
    tile_gaps: Singles
    looked_up: Singles  # a tile's squared distances from a missing category


def new_scratch(blocks: Blocks) -> Scratch:
    """Padded, so that no two threads write to one cache line."""
    groups, singles = (
        len(blocks.zooms) + 16,
        np.empty(2 * LANES + blocks.points.shape[1] + 32, np.float32)[16:-16],
    )
    return Scratch(
        np.empty(groups, np.int64),
        np.empty(groups),
        singles[2 * LANES :],
        singles[:LANES],
        singles[LANES : 2 * LANES],
    )


def windows(blocks: Blocks) -> list[tuple[int, int]]:
    """Ranges of groups. In a wide table a point visits most groups, so points share a window at a time."""
    groups, columns = len(blocks.zooms), blocks.points.shape[1]
    size = max(_WINDOW_BYTES // (4 * GROUP * columns) if columns >= _WIDE else groups, 1)
    return [(low, min(low + size, groups)) for low in range(0, groups, size)]


@step
def list_groups(blocks: Blocks, point: Floats, low: int, high: int, visited: int, scratch: Scratch) -> int:
    """List a window's groups but `visited`, with their squared gaps. Returns the list's length."""
    gaps, groups, count = scratch.group_gaps, scratch.groups, high - low
    for place in range(count):
        gaps[place], groups[place] = 0.0, low + place
    numbers = len(point) - len(blocks.metric)
    for column in range(numbers):
        least, most, value = blocks.extents[column, 0, low:], blocks.extents[column, 1, low:], point[column]
        for place in range(count):
            below, above = least[place] - value, value - most[place]
            gap = below if below > above else above
            gaps[place] += gap * gap if gap > 0 else 0.0
    for column in range(numbers, len(point)):
        least, most, code = blocks.extents[column, 0, low:], blocks.extents[column, 1, low:], point[column]
        to_any, to_present = least_squares_from(blocks.metric, column - numbers, code)
        for place in range(count):
            square = to_present if least[place] > MISSING else to_any
            gaps[place] += square if (code < least[place]) | (code > most[place]) else 0.0
    if low <= visited < high:
        count -= 1
        gaps[visited - low], groups[visited - low] = gaps[count], groups[count]
    return count


@step
def pop_group(scratch: Scratch, listed: int, reach: float) -> tuple[int, int]:
    """Drop the groups beyond reach, and take the nearest. Returns it (or -1) and the new length."""
    gaps, groups = scratch.group_gaps, scratch.groups
    limit = reach * reach * (1 + 1e-9) + 1e-300
    kept, nearest, least = 0, 0, np.inf
    for place in range(listed):
        gap = gaps[place]
        gaps[kept], groups[kept] = gap, groups[place]
        if gap < least:
            nearest, least = kept, gap
        kept += gap <= limit
    if kept == 0:
        return -1, 0
    group = groups[nearest]
    gaps[nearest], groups[nearest] = gaps[kept - 1], groups[kept - 1]
    return group, kept - 1


@step
def enter_group(blocks: Blocks, group: int, point: Floats, local: Singles) -> float:
    """Put the point into the group's units. Returns the part of float32's error that is absolute.

    A float32 distance d there is off by at most that slack plus `relative_error(columns) * d`.
    """
    total, centre, zoom = 0.0, blocks.centres[group], blocks.zooms[group]
    numbers = len(point) - len(blocks.metric)
    for column in range(numbers, len(point)):
        local[column] = point[column]
    for column in range(numbers):
        offset = (point[column] - centre[column]) * zoom
        local[column] = offset
        total += offset * offset
    if total < 1e34:
        return 2 * _ROUNDING * math.sqrt(total) + 1e-18
    for column in range(numbers):  # too far for float32 to tell the group's rows apart
        local[column] = 0.0
    return np.inf


@step
def relative_error(columns: int) -> float:
    return (columns + 8) * _ROUNDING


@step
def squared_limit(distance: float) -> np.float32:
    """Finite, so that it keeps out tiles that are empty or already visited."""
    return np.float32(min(distance * distance, _LARGEST_SINGLE))


@step
def measure_tiles(blocks: Blocks, group: int, local: Singles, gaps: Singles) -> None:
    """The squared gap from the point to each of the group's tiles."""
    total, numbers = splat(0.0), len(local) - len(blocks.metric)
    for column in range(numbers):
        box, value = (group * len(local) + column) * 2 * LANES, splat(local[column])
        closest = clamp(value, load(blocks.boxes, box), load(blocks.boxes, box + LANES))
        total = add_square(total, minus(closest, value))
    for column in range(numbers, len(local)):
        box, code = (group * len(local) + column) * 2 * LANES, splat(local[column])
        low, area = load(blocks.boxes, box), blocks.zooms[group] ** 2
        to_any, to_present = least_squares_from(blocks.metric, column - numbers, local[column])
        apart = if_over(low, splat(MISSING), splat(to_present * area), splat(to_any * area))
        apart = if_over(low, splat(_LARGEST_SINGLE), low, apart)  # an empty box stays infinitely far away
        total = _add_unless_same(total, clamp(code, low, load(blocks.boxes, box + LANES)), code, apart)
    store(gaps, total)


@step
def pop_tile(gaps: Singles, limit: np.float32) -> int:
    """Take the nearest unvisited tile, or -1 if none is within the limit."""
    lane: int = nearly_least(load(gaps, 0))
    if gaps[lane] * np.float32(0.9999) > limit:  # allows for the bits that the choice ignored
        return -1
    gaps[lane] = np.inf
    return lane


@step
def squared_distances(blocks: Blocks, tile: int, scratch: Scratch) -> Any:
    local = scratch.local
    total, numbers = splat(0.0), len(local) - len(blocks.metric)
    for column in range(numbers):
        values = load(blocks.tiles, (tile * len(local) + column) * LANES)
        total = add_square(total, minus(splat(local[column]), values))
    for column in range(numbers, len(local)):
        first, area = (tile * len(local) + column) * LANES, blocks.zooms[tile // LANES] ** 2
        codes, category = load(blocks.tiles, first), column - numbers
        if local[column] == MISSING:  # the one code that is not equally far from all levels
            for lane in range(LANES):
                code = blocks.tiles[np.uint64(first + lane)]
                scratch.looked_up[lane] = squares_from(blocks.metric, category, code)[MISSING] * area
            apart = load(scratch.looked_up, 0)
        else:
            to_missing, to_other, to_level = squares_from(blocks.metric, category, local[column])
            apart = if_over(codes, splat(MISSING), splat(to_other * area), splat(to_missing * area))
            apart = if_over(codes, splat(OTHER), splat(to_level * area), apart)
        total = _add_unless_same(total, codes, splat(local[column]), apart)
    return total


@step
def _add_unless_same(total: Any, codes: Any, code: Any, apart: Any) -> Any:
    """A NaN among the codes stays one."""
    gaps = add_square(splat(0.0), minus(codes, code))
    return plus(total, if_over(gaps, splat(0.0), apart, gaps))
