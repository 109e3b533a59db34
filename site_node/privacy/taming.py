"""Pulls in the cells that a mean would give away.

The mean of a column that is zero in all but one row is that row's cell, and so, nearly, is the mean of a
column with one huge value. Summaries for `fit` are therefore taken from the tamed table.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats
from protocol.messages.model import MAX_GROUPS
from site_node.tables.table import Table

_DOMINANCE = 10  # a cell this many times farther out than the min_group-th farthest is pulled in to it
_SAMPLE = 2_000


def tame(table: Table, min_group: int) -> Table:
    """The same table, unless some column or row needs taming."""
    numbers = _without_odd_rows(_without_far_cells(table.numbers, min_group), min_group)
    return table if numbers is table.numbers else replace(table, numbers=numbers)


def _without_far_cells(given: Floats, min_group: int) -> Floats:
    numbers, sample = given, _sample(given, min_group)
    highs, lows = np.fmax.reduce(numbers, axis=0), np.fmin.reduce(numbers, axis=0)
    for column in np.flatnonzero(~np.isnan(highs)):
        middle, reach = _middle_and_reach(sample[:, column], min_group)
        if max(highs[column] - middle, middle - lows[column]) <= _DOMINANCE * reach:
            continue  # the whole column reaches at least as far as its sample
        values = numbers[:, column]
        middle, reach = _middle_and_reach(values, min_group)
        far = np.flatnonzero(~(np.abs(values - middle) <= _DOMINANCE * reach) & ~np.isnan(values))
        if len(far):
            numbers = numbers.copy() if numbers is given else numbers
            numbers[far, column] = middle + np.sign(values[far] - middle) * reach
    return numbers


def _without_odd_rows(numbers: Floats, min_group: int) -> Floats:
    """Where all but a few rows are much repeated, those few become copies of the commonest.

    Groups of copies have exact centroids, so the site's mean less those would be the few.
    """
    if len(np.unique(_fingerprints(_sample(numbers, min_group)))) >= MAX_GROUPS + min_group:
        return numbers  # more kinds of row than a model has groups
    _, kinds, counts = np.unique(_fingerprints(numbers), return_inverse=True, return_counts=True)
    copies = counts[kinds]
    odd = copies < min_group
    if not 0 < odd.sum() < min_group:
        return numbers
    return np.where(odd[:, None], numbers[copies.argmax()], numbers)


def _sample(numbers: Floats, min_group: int) -> Floats:
    return numbers[:: max(len(numbers) // max(_SAMPLE, 4 * min_group), 1)]


def _fingerprints(numbers: Floats) -> NDArray[np.uint64]:
    """A 64-bit hash of each row."""
    hashes = np.zeros(len(numbers), np.uint64)
    for column in numbers.T:
        hashes ^= np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64)  # one zero, and one NaN
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _middle_and_reach(values: Floats, min_group: int) -> tuple[float, float]:
    """Both are NaN for a column with too few values to summarise, which turns those into missing cells."""
    values = values[~np.isnan(values)]
    if len(values) < min_group:
        return np.nan, np.nan
    middle = np.partition(values, len(values) // 2)[len(values) // 2]
    rank = min(min_group, (len(values) + 1) // 2)
    return middle, np.partition(np.abs(values - middle), -rank)[-rank]
