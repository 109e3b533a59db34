"""Steps for visiting the blocks around a point, nearest first. The screen and the exact search share them."""

import math
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.neighbours.blocks import GROUP, Blocks
from anomaly_math.neighbours.lanes import LANES, add_square, clamp, load, minus, nearly_least, splat, store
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


def new_scratch(blocks: Blocks) -> Scratch:
    """Padded, so that no two threads write to one cache line."""
    groups, singles = len(blocks.zooms) + 16, np.empty(LANES + blocks.points.shape[1] + 32, np.float32)
    return Scratch(
        np.empty(groups, np.int64), np.empty(groups), singles[LANES + 16 : -16], singles[16 : LANES + 16]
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
    for column in range(len(point)):
        least, most, value = blocks.extents[column, 0, low:], blocks.extents[column, 1, low:], point[column]
        for place in range(count):
            below, above = least[place] - value, value - most[place]
            gap = below if below > above else above
            gaps[place] += gap * gap if gap > 0 else 0.0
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
    for column in range(len(point)):
        offset = (point[column] - centre[column]) * zoom
        local[column] = offset
        total += offset * offset
    if total < 1e34:
        return 2 * _ROUNDING * math.sqrt(total) + 1e-18
    for column in range(len(point)):  # too far for float32 to tell the group's rows apart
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
    total = splat(0.0)
    for column in range(len(local)):
        box, value = (group * len(local) + column) * 2 * LANES, splat(local[column])
        closest = clamp(value, load(blocks.boxes, box), load(blocks.boxes, box + LANES))
        total = add_square(total, minus(closest, value))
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
def squared_distances(blocks: Blocks, tile: int, local: Singles) -> Any:
    total = splat(0.0)
    for column in range(len(local)):
        values = load(blocks.tiles, (tile * len(local) + column) * LANES)
        total = add_square(total, minus(splat(local[column]), values))
    return total
