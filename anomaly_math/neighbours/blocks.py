"""The index under every neighbour search: rows split at medians into tiles of 64, and groups of 64 tiles.

A tile holds its rows column by column in float32, as offsets from a row of its group, so that a large
offset in the data costs no precision. float32 only screens: distances come from `points`.
The codes of categories stay as they are.
"""

import math
from typing import NamedTuple

import numpy as np

from anomaly_math.neighbours.lanes import LANES, prefetch
from anomaly_math.neighbours.metric import Metric, square_between
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, Singles, kernel, step

GROUP = LANES * LANES

_ROW_MASK = (1 << 32) - 1


class Blocks(NamedTuple):
    points: Floats  # (rows, columns)
    metric: Metric
    order: Ints  # the row at each position
    tiles: Singles  # (tiles, columns, 64) flattened; NaN past the last row
    boxes: Singles  # (groups, columns, low and high, 64 tiles) flattened
    extents: Floats  # (columns, low and high, groups), in the units of `points`
    centres: Floats  # (groups, columns)
    zooms: Floats  # a tile holds (point - centre) * zoom
    sparseness: Floats  # by position: the distance to the tile's mean, a hint at likely outliers


def build_blocks(points: Floats, metric: Metric) -> Blocks:
    rows, columns = points.shape
    groups = -(-rows // GROUP)
    blocks = Blocks(
        points,
        metric,
        _tree_order(points),
        _aligned(-(-rows // LANES) * columns * LANES),
        _aligned(groups * columns * 2 * LANES),
        np.empty((columns, 2, groups)),
        np.empty((groups, columns)),
        np.empty(groups),
        np.empty(rows),
    )
    in_pieces(_fill_groups, groups, blocks, math.sqrt(metric.max(initial=0)))
    return blocks


def _aligned(size: int) -> Singles:
    spare = np.empty(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size]


def _tree_order(points: Floats) -> Ints:
    """Each entry holds a row in its low half and, while its node is split, a sort key in its high half."""
    entries = np.arange(len(points))
    span = 1 << (max(len(points), GROUP) - 1).bit_length()
    while span >= GROUP:
        leaf = span // 2 if span > GROUP else LANES  # a group fits the cache, so finish it in one visit
        in_pieces(_split_nodes, -(-len(points) // span), points, entries, span, leaf)
        span //= 2
    entries &= _ROW_MASK
    return entries


@kernel
def _split_nodes(start: int, stop: int, points: Floats, entries: Ints, span: int, leaf: int) -> None:
    _split(start, stop, points, entries, span, leaf, np.empty(2 * points.shape[1]))


@step
def _split(
    start: int, stop: int, points: Floats, entries: Ints, span: int, leaf: int, scratch: Floats
) -> None:
    for node in range(start, stop):
        end = min((node + 1) * span, len(entries))
        size = span
        while size > leaf:
            for low in range(node * span, end - size // 2, size):
                part = entries[low : min(low + size, end)]
                widest, second = _widest_columns(points, part, scratch)
                _set_keys(points, part, widest, second)
                select(part, size // 2)
            size //= 2


@step
def _widest_columns(points: Floats, entries: Ints, scratch: Floats) -> tuple[int, int]:
    """The two columns with the largest mean deviation, in a sample."""
    columns = points.shape[1]
    means, spreads = scratch[:columns], scratch[columns:]
    sample = range(0, len(entries), int(math.sqrt(len(entries)) / 2))
    share = 1 / len(sample)
    for column in range(columns):
        means[column] = spreads[column] = 0.0
    for place in sample:
        point = points[entries[place] & _ROW_MASK]
        for column in range(columns):
            means[column] += point[column] * share
    for place in sample:
        point = points[entries[place] & _ROW_MASK]
        for column in range(columns):
            spreads[column] += abs(point[column] - means[column])
    widest, second = 0, columns - 1
    for column in range(1, columns):
        if spreads[column] > spreads[widest]:
            widest, second = column, widest
        elif spreads[column] > spreads[second]:
            second = column
    return widest, second


@step
def _set_keys(points: Floats, entries: Ints, widest: int, second: int) -> None:
    """The second column breaks ties, which makes for far tighter tiles when values repeat."""
    origin = points[entries[len(entries) // 2] & _ROW_MASK]
    start, second_start = origin[widest], origin[second]
    for place in range(len(entries)):
        row = np.uint64(entries[place] & _ROW_MASK)
        prefetch(points[entries[min(place + 24, len(entries) - 1)] & _ROW_MASK, widest:])
        key = points[row, np.uint64(widest)] - start + 1e-3 * (points[row, np.uint64(second)] - second_start)
        bits = np.float64(key).view(np.int64)
        ordered = bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)  # sorts as the float does
        entries[place] = (ordered & ~_ROW_MASK) | np.int64(row)


@step
def select(entries: Ints, rank: int) -> None:
    """Move the `rank` smallest entries to the front: quickselect, without branches. Entries must differ."""
    while 0 < rank < len(entries):
        size = len(entries)
        a, b, c = entries[size * 3 // 19], entries[size // 2], entries[size * 14 // 17]
        pivot = max(min(a, b), min(max(a, b), c), min(entries[0], entries[1]) + 1)
        smaller = np.uint64(0)
        for place in range(size):
            entry = entries[place]
            entries[place] = entries[smaller]
            entries[smaller] = entry
            smaller += np.uint64(entry < pivot)
        cut = int(np.int64(smaller))
        if rank < cut:
            entries = entries[:cut]
        else:
            entries, rank = entries[cut:], rank - cut


@kernel
def _fill_groups(start: int, stop: int, blocks: Blocks, widest_category: float) -> None:
    columns = blocks.points.shape[1]
    scratch = np.empty(3 * columns)
    low, high, mean = scratch[:columns], scratch[columns : 2 * columns], scratch[2 * columns :]
    for group in range(start, stop):
        rows = blocks.order[group * GROUP : (group + 1) * GROUP]
        centre = blocks.points[rows[len(rows) // 2]]
        _bound(blocks.points, rows, low, high, mean)
        radius = widest_category
        for column in range(columns):
            blocks.centres[group, column] = centre[column]
            blocks.extents[column, 0, group], blocks.extents[column, 1, group] = low[column], high[column]
            radius = max(radius, high[column] - low[column])
        blocks.zooms[group] = 1e6 / max(radius, 1e-280) if radius else 1.0
        for lane in range(LANES):
            _bound(blocks.points, rows[lane * LANES : (lane + 1) * LANES], low, high, mean)
            _fill_tile(blocks, group, lane, low, high, mean)


@step
def _bound(points: Floats, rows: Ints, low: Floats, high: Floats, mean: Floats) -> None:
    for column in range(len(low)):
        low[column], high[column], mean[column] = np.inf, -np.inf, 0.0
    share = 1 / len(rows)
    for place in range(len(rows)):
        point = points[rows[place]]
        prefetch(points[rows[min(place + 16, len(rows) - 1)]])
        for column in range(len(low)):
            value = point[column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
            mean[column] += value * share


@step
def _fill_tile(blocks: Blocks, group: int, lane: int, low: Floats, high: Floats, mean: Floats) -> None:
    columns, centre, zoom = len(low), blocks.centres[group], blocks.zooms[group]
    numbers = columns - len(blocks.metric)
    for column in range(columns):  # a tile past the last row keeps an empty box, infinitely far away
        box = (group * columns + column) * 2 * LANES + lane
        origin, unit = (centre[column], zoom) if column < numbers else (0.0, 1.0)
        blocks.boxes[box] = (low[column] - origin) * unit
        blocks.boxes[box + LANES] = (high[column] - origin) * unit
    first = group * GROUP + lane * LANES
    tile = blocks.tiles[first * columns : (first + LANES) * columns]
    filled = min(LANES, len(blocks.order) - first)
    if filled < LANES:
        for place in range(len(tile)):
            tile[place] = np.nan
    for place in range(filled):
        point, total = blocks.points[blocks.order[first + place]], 0.0
        for column in range(numbers):
            tile[np.uint64(column * LANES + place)] = (point[column] - centre[column]) * zoom
            offset = (point[column] - mean[column]) * zoom
            total += offset * offset
        for column in range(numbers, columns):
            tile[np.uint64(column * LANES + place)] = point[column]
            middle = blocks.points[blocks.order[first + filled // 2], column]
            total += square_between(blocks.metric, column - numbers, point[column], middle) * zoom * zoom
        blocks.sparseness[first + place] = math.sqrt(total) / zoom
