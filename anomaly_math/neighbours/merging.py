"""Merges newly measured distances into a neighbour list, in time that grows with k and not with its square.

Where a list comes with its rows, the lowest row wins a tie, so that the order of the search cannot show.
"""

from typing import NamedTuple

import numpy as np

from anomaly_math.neighbours.lanes import leading_zeros
from anomaly_math.runtime.kernel import Floats, Ints, long_step, step

_FEW_MOVES = 4096  # new distances times k; up to here, inserting them one by one is quickest
_KEY_BITS = 24
_PLACE_MASK = (1 << 32) - 1


class Pending(NamedTuple):
    """Distances that wait to be merged, the rows that they lead to, and room to sort them."""

    distances: Floats
    rows: Ints
    order: Ints
    spare: Ints
    counts: Ints


def new_pending(size: int) -> Pending:
    rows, order, spare = np.empty((3, size), np.int64)
    return Pending(np.empty(size), rows, order, spare, np.empty(3 * 256, np.int64))


@step
def merge(distances: Floats, found: Ints, pending: Pending, count: int) -> None:
    """Merge the first `count` pending distances. `found` holds the list's rows, or is empty."""
    if count * len(distances) > _FEW_MOVES:
        _merge_many(distances, found, pending, count)
    else:
        for place in range(count):
            _insert(distances, found, pending.distances[place], pending.rows[place])


@step
def _insert(distances: Floats, found: Ints, distance: float, row: int) -> None:
    place = len(distances) - 1
    if len(found):
        while place >= 0 and (distances[place], found[place]) > (distance, row):
            if place + 1 < len(found):
                distances[place + 1], found[place + 1] = distances[place], found[place]
            distances[place], found[place] = distance, row
            place -= 1
    elif distance < distances[place]:
        for back in range(place):  # all of the list and no branch, so that it compiles to vectors
            nearer, own = distances[np.uint64(place - back - 1)], distances[np.uint64(place - back)]
            later = nearer if nearer > distance else distance
            distances[np.uint64(place - back)] = later if later < own else own
        distances[0] = min(distances[0], distance)


@long_step
def _merge_many(distances: Floats, found: Ints, pending: Pending, count: int) -> None:
    """From the far end, so that the list's near end never moves."""
    order, with_rows = pending.order, len(found) > 0
    _sort_places(pending, count, with_rows)
    old, new, k = len(distances) - 1, count - 1, len(distances)
    while old >= 0 and distances[old] == np.inf:
        old -= 1
    while new >= 0:
        place, last, target = np.uint64(order[np.uint64(new)]), np.uint64(max(old, 0)), old + new + 1
        kept, measured = distances[last] if old >= 0 else -1.0, pending.distances[place]
        old_is_farther = kept > measured
        if with_rows:
            old_is_farther |= (kept == measured) & (found[last] > pending.rows[place])
            if target < k:
                found[np.uint64(target)] = found[last] if old_is_farther else pending.rows[place]
        if target < k:
            distances[np.uint64(target)] = max(kept, measured)
        old -= old_is_farther
        new -= 1 - old_is_farther


@step
def _sort_places(pending: Pending, count: int, ties_by_row: bool) -> None:
    """Fill `pending.order`. A radix sort by leading bits leaves an insertion sort next to nothing to do."""
    order, keyed = pending.order[:count], pending.spare[:count]
    distances, rows = pending.distances, pending.rows
    rows_ascend = True
    for place in range(count):
        order[place] = place
        rows_ascend &= place == 0 or rows[place - 1] < rows[place]
    for turn in range(0 if ties_by_row and not rows_ascend else 1, 2):
        _attach_keys(order, keyed, distances if turn else distances[:0], rows)
        _radix_sort(keyed, order, pending.counts)
    for end in range(count):
        moved, at = np.uint64(order[end] & _PLACE_MASK), end
        while at > 0:
            before = np.uint64(order[np.uint64(at - 1)])
            tied = ties_by_row and distances[before] == distances[moved] and rows[before] > rows[moved]
            if not (distances[before] > distances[moved] or tied):
                break
            order[at] = before
            at -= 1
        order[at] = moved


@step
def _attach_keys(order: Ints, keyed: Ints, distances: Floats, rows: Ints) -> None:
    """Put a key in each entry's high half: from its distance or, if there are none, from its row."""
    least, most = np.int64((1 << 63) - 1), np.int64(0)
    for at in range(len(order)):
        value = np.float64(distances[at]).view(np.int64) if len(distances) else rows[at]
        least, most = min(least, value if value else least), max(most, value)  # zero would waste the range
    shift = max(64 - leading_zeros(max(most - least, 0)) - (_KEY_BITS - 1), 0)
    for at in range(len(order)):
        place = np.uint64(order[at] & _PLACE_MASK)
        value = np.float64(distances[place]).view(np.int64) if len(distances) else rows[place]
        keyed[at] = max((value - least >> shift) + 1, 0) << 32 | np.int64(place)


@step
def _radix_sort(entries: Ints, result: Ints, counts: Ints) -> None:
    for place in range(len(counts)):
        counts[place] = 0
    for entry in entries:
        for digit in range(3):
            counts[np.uint64(digit * 256 + (entry >> 32 + 8 * digit & 255))] += 1
    for digit in range(3):
        starts, total = counts[digit * 256 : (digit + 1) * 256], 0
        for value in range(256):
            starts[value], total = total, total + starts[value]
        for entry in entries:
            bucket = np.uint64(entry >> 32 + 8 * digit & 255)
            result[np.uint64(starts[bucket])] = entry
            starts[bucket] += 1
        entries, result = result, entries
