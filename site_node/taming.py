"""Pulls in the cells that a mean would give away.

The mean of a column that is zero in all but one row is that row's cell, and so, nearly, is the mean of a
column with one huge value. Summaries for `fit` are therefore taken from the tamed table.
"""

from dataclasses import replace

import numpy as np

from anomaly_math.kernel import Floats
from site_node.tables.table import Table

_DOMINANCE = 10  # a cell this many times farther out than the min_group-th farthest is pulled in to it
_SAMPLE = 2_000


def tame(table: Table, min_group: int) -> Table:
    """The same table, unless some column needs taming."""
    numbers = table.numbers
    sample = numbers[:: max(len(numbers) // max(_SAMPLE, 4 * min_group), 1)]
    highs, lows = np.fmax.reduce(numbers, axis=0), np.fmin.reduce(numbers, axis=0)
    for column in np.flatnonzero(~np.isnan(highs)):
        middle, reach = _middle_and_reach(sample[:, column], min_group)
        if max(highs[column] - middle, middle - lows[column]) <= _DOMINANCE * reach:
            continue  # the whole column reaches at least as far as its sample
        values = numbers[:, column]
        middle, reach = _middle_and_reach(values, min_group)
        far = np.flatnonzero(~(np.abs(values - middle) <= _DOMINANCE * reach) & ~np.isnan(values))
        if len(far):
            numbers = numbers.copy() if numbers is table.numbers else numbers
            numbers[far, column] = middle + np.sign(values[far] - middle) * reach
    return table if numbers is table.numbers else replace(table, numbers=numbers)


def _middle_and_reach(values: Floats, min_group: int) -> tuple[float, float]:
    """Both are NaN for a column with too few values to summarise, which turns those into missing cells."""
    values = values[~np.isnan(values)]
    if len(values) < min_group:
        return np.nan, np.nan
    middle = np.partition(values, len(values) // 2)[len(values) // 2]
    rank = min(min_group, (len(values) + 1) // 2)
    return middle, np.partition(np.abs(values - middle), -rank)[-rank]
