"""Blurs distances into steps, each wide enough that many different rows could lie in it.

A *possible row* is any combination of the values that a site's columns hold. The steps around a point come
from halving the squared distance again and again, for as long as each half holds none or many possible rows.
Any two steps are therefore nested or apart, and telling both narrows nothing.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from anomaly_math.neighbours.metric import Metric, square_between
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, bare_kernel, long_step, step

MANY_ROWS = 32

_BINS = 512  # of squared distance up to a power of two; one is the finest step
_EDGES = np.sqrt(np.arange(_BINS + 1) / _BINS)
_VALUES = 32  # of a column that count. Closer ones are as good as equal, so few columns get wide steps
_PLENTY = 2.0**21  # possible rows, past which a few values of each further column are enough
_FEW_VALUES = 6
_MOST = 1e200


class HeldValues(NamedTuple):
    """Column j holds the ascending `values[starts[j] : starts[j + 1]]`."""

    values: Floats
    starts: Ints
    metric: Metric
    finest: float  # the smallest gap between two values of a column

    @classmethod
    def of(cls, points: Floats, metric: Metric) -> Self:
        columns = [np.unique(column) for column in points.T]
        finest = min(np.diff(column).min(initial=np.inf) for column in columns)
        starts = np.cumsum([0, *map(len, columns)])
        return cls(np.concatenate(columns), starts, metric, float(finest) if finest < np.inf else 1.0)


class Steps(NamedTuple):
    """Shaped like the neighbour lists. Each distance is zero or over its low end, and at most its high."""

    lows: Floats
    highs: Floats
    tops: Floats  # for each point, where its bins end
    ways: Floats  # if asked for: for each point, the possible rows in each bin, with mirror images as one

    def ways_between(self, lows: Floats, highs: Floats) -> Floats:
        """For intervals shaped like the lists. Within a bin, rows are taken to be spread evenly."""
        below = np.cumsum(self.ways, axis=1) - self.ways
        ends = []
        for distances in (lows, highs):
            bins = np.minimum(distances / self.tops[:, None], 1) ** 2 * _BINS
            whole = np.minimum(bins.astype(np.int64), _BINS - 1)
            ends.append(
                [
                    np.take_along_axis(below, whole, 1),
                    np.take_along_axis(self.ways, whole, 1) * (bins - whole),
                ]
            )
        ways: Floats = (ends[1][0] - ends[0][0]) + (ends[1][1] - ends[0][1])
        return ways


class _Tally(NamedTuple):
    """Possible rows by bin. A bin keeps the mean of its squares, so a sparse lattice is counted exactly."""

    counts: Floats
    totals: Floats
    squares: Floats  # of the bins that are not empty, packed
    sizes: Floats
    offsets: Floats  # one column's squares
    stands_for: Floats  # how many of its values each of those does
    below: Floats  # running sum of the counts


def steps_around(held: HeldValues, points: Floats, lists: Floats, *, ways: bool = False) -> Steps:
    """`lists` holds each point's ascending distances. An infinite one gets a step at infinity."""
    lows, highs = np.full((2, *lists.shape), np.inf)
    steps = Steps(lows, highs, np.ones(len(lists)), np.zeros((len(lists) * ways, _BINS)))

    def some(start: int, stop: int) -> None:
        _steps(start, stop, held, points, lists, steps, _EDGES, _Tally(*np.empty((7, _BINS + 1))))

    if len(held.values):
        in_pieces(some, len(points), smallest=128)
    return steps


def rounded_up(numbers: Floats) -> Floats:
    """To 256 steps a doubling."""
    dropped = (1 << 44) - 1
    return ((np.abs(numbers).view(np.int64) + dropped) & ~dropped).view(np.float64)


@bare_kernel
def _steps(
    start: int,
    stop: int,
    held: HeldValues,
    points: Floats,
    lists: Floats,
    steps: Steps,
    edges: Floats,
    tally: _Tally,
) -> None:
    for at in range(start, stop):
        distances, lows, highs = lists[at], steps.lows[at], steps.highs[at]
        count = _first_over(distances, 1.7e308)
        if not count:
            continue
        last = distances[count - 1]
        top = _power_of_two_over(max(last, held.finest, 1e-300))
        total, whole = _count_possible(held, points[at], top, last, False, tally)
        while total < MANY_ROWS and not whole:
            top *= 2
            total, whole = _count_possible(held, points[at], top, last, False, tally)
        if total < MANY_ROWS:  # so few rows are possible that nothing can be told
            for place in range(count):
                lows[place] = 0.0
            continue
        _place_in_steps(distances[:count], top, edges, tally, lows, highs)
        for place in range(count):
            lows[place], highs[place] = edges[int(lows[place])] * top, edges[int(highs[place])] * top
        steps.tops[at] = top
        if len(steps.ways):
            _count_possible(held, points[at], top, last, True, tally)
            for each in range(_BINS):
                steps.ways[at, each] = tally.counts[each]


@step
def _place_in_steps(
    distances: Floats, top: float, edges: Floats, tally: _Tally, lows: Floats, highs: Floats
) -> None:
    """Writes each step as its first bin and the one after its last."""
    counts, below, own = tally.counts, tally.below, 0
    for place in range(len(distances)):
        while edges[own + 1] * top < distances[place]:
            own += 1
        counts[own], lows[place] = max(counts[own], 1.0), own  # the tally leaves values out
    below[0] = 0.0
    for each in range(_BINS):
        below[each + 1] = below[each] + min(counts[each], MANY_ROWS)
    low = high = 0
    for place in range(len(distances)):
        own = int(lows[place])
        if own >= high:
            low, high = 0, _BINS
            while high - low > 1:
                middle = (low + high) // 2
                if 0 < below[middle] - below[low] < MANY_ROWS or 0 < below[high] - below[middle] < MANY_ROWS:
                    break
                low, high = (low, middle) if own < middle else (middle, high)
        lows[place], highs[place] = low, high


@long_step
def _count_possible(
    held: HeldValues, point: Floats, top: float, last: float, ways: bool, tally: _Tally
) -> tuple[float, bool]:
    """Fill the tally up to distance `top`. Returns its total, and whether no possible row lies farther.

    Further columns only add rows, so it stops once there are plenty as far as `last`. With `ways`, every
    value counts, but only on one side of the point.
    """
    nearest = farthest = 0.0
    for column in range(len(point)):
        least, most = _extremes(held, column, point, top)
        nearest, farthest = nearest + least, farthest + most
    counts, totals, squares, sizes = tally.counts, tally.totals, tally.squares, tally.sizes
    squares[0], sizes[0], packed, total = nearest, 1.0, 1, 0.0
    for column in range(len(point)):
        most_values = _FEW_VALUES if total > _PLENTY and not ways else _VALUES
        offered = _offsets(held, column, point, top, ways, most_values, tally)
        for each in range(_BINS):
            counts[each] = totals[each] = 0.0
        for value in range(offered):
            offset, size = tally.offsets[value], tally.stands_for[value] if ways else 1.0
            for entry in range(packed):
                square = squares[entry] + offset
                if not square <= _BINS + 1e-9:
                    break
                target = np.uint64(np.int64(max(square - 2e-9, 0.0)))  # processors convert to signed
                counts[target] += sizes[entry] * size
                totals[target] += sizes[entry] * size * square
        packed, total = 0, 0.0
        for each in range(_BINS):
            if counts[each]:
                squares[packed] = totals[each] / counts[each]
                sizes[packed] = counts[each] = min(counts[each], _MOST)
                total += sizes[packed]
                packed += 1
        if (
            total > _PLENTY
            and counts[min(int((last / top) ** 2 * _BINS), _BINS - 1)] > 4 * MANY_ROWS
            and not ways
        ):
            break
    return total, farthest <= _BINS or top > 1e305


@step
def _square(held: HeldValues, column: int, point: Floats, value: float, top: float) -> float:
    """A column's part of a squared distance, in bins."""
    category = column - (len(point) - len(held.metric))
    if category >= 0:
        return square_between(held.metric, category, point[column], value) / top / top * _BINS
    gap: float = (value - point[column]) / top
    return gap * gap * _BINS


@step
def _extremes(held: HeldValues, column: int, point: Floats, top: float) -> tuple[float, float]:
    values = held.values[held.starts[column] : held.starts[column + 1]]
    least, most = np.inf, 0.0
    if column >= len(point) - len(held.metric):
        for value in values:
            square = _square(held, column, point, value, top)
            least, most = min(least, square), max(most, square)
        return least, most
    above = _first_over(values, point[column])
    for place in (0, max(above - 1, 0), min(above, len(values) - 1), len(values) - 1):
        square = _square(held, column, point, values[place], top)
        least, most = min(least, square), max(most, square)
    return least, most


@step
def _offsets(
    held: HeldValues, column: int, point: Floats, top: float, ways: bool, most: int, tally: _Tally
) -> int:
    """What about `most` of a column's values add to its least square. Returns their number."""
    values, offsets = held.values[held.starts[column] : held.starts[column + 1]], tally.offsets
    least, _ = _extremes(held, column, point, top)
    if column >= len(point) - len(held.metric):
        offsets[0], tally.stands_for[0], count = 0.0, 1.0, 1
        for value in values[:most]:
            offset = _square(held, column, point, value, top) - least
            if offset > 0 and not (ways and count > 1):  # the other levels are equally far
                offsets[count], tally.stands_for[count] = offset, 1.0
                count += 1
        return count
    above = _first_over(values, point[column])
    first = _first_over(values, np.nextafter(point[column] - top, -np.inf))
    last = _first_over(values, point[column] + top)
    if ways and above - first > last - above:
        last = min(above + (values[above - 1] != point[column]), last)
    elif ways:
        first = max(above - 1, first)
    # Even spacing by value keeps the tails, where outliers' neighbours are. The nearest stand alone.
    spacing = (values[last - 1] - values[first]) / most if last - first > most else 0.0
    count, place = 0, first
    while place < last:
        end = place + 1
        if spacing and not above - 1 <= place <= above:
            end = min(_first_over(values, values[place] + spacing), above - 1 if place < above else last)
        offsets[count] = _square(held, column, point, values[(place + end) // 2], top) - least
        tally.stands_for[count] = end - place
        count, place = count + 1, end
    return count


@step
def _first_over(ascending: Floats, limit: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] <= limit else (low, middle)
    return low


@step
def _power_of_two_over(number: float) -> float:
    fraction, exponent = math.frexp(number)
    return math.ldexp(1.0, exponent - (fraction == 0.5))
