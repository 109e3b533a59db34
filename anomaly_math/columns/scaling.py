"""Centres and scales columns in one pass."""

from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, kernel, read_only

_LARGEST = 1e300


def scale_into(points: Floats, numbers: Floats, routes: Ints, terms: Floats) -> None:
    """Each row of `routes` is (column of numbers, column of points), and of `terms` (fill, centre, scale)."""
    in_pieces(_scale, len(numbers), points, read_only(numbers), routes, terms, smallest=1 << 14)


@kernel
def _scale(start: int, stop: int, points: Floats, numbers: Floats, routes: Ints, terms: Floats) -> None:
    for row in range(start, stop):
        for route in range(len(routes)):
            value = numbers[row, routes[route, 0]]
            scaled = ((value if value == value else terms[route, 0]) - terms[route, 1]) / terms[route, 2]
            points[row, routes[route, 1]] = min(max(scaled, -_LARGEST), _LARGEST)
