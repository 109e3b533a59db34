"""Finds the rows that `top`'s exact moments give away, so that the cap can count them.

The mean of a column that is zero in all but one row is that row's cell.
"""

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints

_GLANCE = 1_000


def exposed_rows(numbers: Floats, min_group: int) -> tuple[int, ...]:
    """Where fewer than `min_group` rows fill a column, or depart from its one common value, those rows."""
    return tuple(sorted({row for column in numbers.T for row in _the_few(column, min_group).tolist()}))


def _the_few(column: Floats, min_group: int) -> Ints:
    nothing = np.empty(0, np.int64)
    if len(np.unique(column[:_GLANCE])) > min_group + 1:  # the few, the common value and NaN
        return nothing
    filled = np.flatnonzero(~np.isnan(column))
    if len(filled) < min_group:
        return filled
    first = np.sort(column[filled[: 2 * min_group]])
    others = filled[column[filled] != first[len(first) // 2]]  # a value that most rows hold is the median
    return others if len(others) < min_group <= len(filled) - len(others) else nothing
