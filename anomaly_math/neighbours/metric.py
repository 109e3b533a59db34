"""Distance between points whose last coordinates are codes of categories.

It equals the Euclidean distance after each category is spread over 0/1 features, one for each level. Any
other value has a feature of its own that holds `rare`, and a missing cell holds the levels' shares.
"""

import math
from collections.abc import Sequence

import numpy as np

from anomaly_math.runtime.kernel import Floats, step

MISSING, OTHER, FIRST_LEVEL = range(3)

# (categories, codes, 3): a code's squared distance to MISSING, to OTHER and to the nearest other level.
Metric = Floats

_LARGEST_TERM = 1e100


def new_metric(categories: Sequence[tuple[Sequence[float], float]] = ()) -> Metric:
    """From each category's shares and `rare`. With none, every coordinate is a number."""
    codes = FIRST_LEVEL + max((len(shares) for shares, _ in categories), default=0)
    metric = np.full((len(categories), codes, 3), 2.0)
    for table, (given, rare) in zip(metric, categories, strict=True):
        shares, rare = np.clip(given, -_LARGEST_TERM, _LARGEST_TERM), min(abs(rare), _LARGEST_TERM)
        squares = shares * shares
        rest = squares.sum() - squares
        for level in np.flatnonzero(squares > rest):  # there the subtraction has lost digits
            rest[level] = np.delete(squares, level).sum()
        from_missing = (1 - shares) ** 2 + rest
        table[:, OTHER] = table[OTHER] = 1 + rare * rare
        table[MISSING] = from_missing.min(initial=2.0)
        table[MISSING, OTHER] = table[OTHER, MISSING] = squares.sum() + rare * rare
        table[FIRST_LEVEL : FIRST_LEVEL + len(shares), MISSING] = from_missing
    return metric


@step
def squares_from(metric: Metric, category: int, code: float) -> tuple[float, float, float]:
    place = np.uint64(min(code, metric.shape[1] - 1) if code > 0 else 0)  # in bounds, whatever the code
    return metric[category, place, MISSING], metric[category, place, OTHER], metric[category, place, 2]


@step
def square_between(metric: Metric, category: int, one: float, other: float) -> float:
    to_missing, to_other, to_level = squares_from(metric, category, max(one, other))
    lower = min(one, other)
    return (
        0.0 if one == other else to_missing if lower == MISSING else to_other if lower == OTHER else to_level
    )


@step
def least_squares_from(metric: Metric, category: int, code: float) -> tuple[float, float]:
    """To any different code: with MISSING among them, and without."""
    to_missing, to_other, to_level = squares_from(metric, category, code)
    return min(to_missing, to_other, to_level), min(to_other, to_level)


@step
def distance(metric: Metric, a: Floats, b: Floats) -> float:
    numbers, of_numbers, of_codes = len(a) - len(metric), 0.0, 0.0
    for column in range(numbers):
        difference = a[column] - b[column]
        of_numbers += difference * difference
    for category in range(len(metric)):
        of_codes += square_between(metric, category, a[numbers + category], b[numbers + category])
    total = of_numbers + of_codes
    if 1e-280 < total < np.inf:
        return math.sqrt(total)
    # The squares left float64's range, so take them again at another power of two.
    zoom = 2.0**600 if total < 1 else 2.0**-600
    total = of_codes * zoom * zoom
    for column in range(numbers):
        difference = (a[column] - b[column]) * zoom
        total += difference * difference
    return math.sqrt(total) / zoom
