"""How points differ from their neighbours, column by column."""

import numpy as np

from anomaly_math.neighbours.metric import Metric, distance, square_between
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, bare_kernel


def contrast(metric: Metric, points: Floats, others: Floats, neighbours: Ints) -> tuple[Floats, Floats]:
    """Point i's neighbours are `others[neighbours[i]]`. Returns the means of their numbers, and the parts.

    The parts split a point's sum of distances among the columns, in proportion to their squares.
    """
    means, parts = np.zeros((len(points), points.shape[1] - len(metric))), np.zeros(points.shape)
    smallest = 1 + (1 << 16) // (neighbours.shape[1] * points.shape[1])
    in_pieces(_contrast, len(points), metric, points, others, neighbours, means, parts, smallest=smallest)
    return means, parts


@bare_kernel
def _contrast(
    start: int,
    stop: int,
    metric: Metric,
    points: Floats,
    others: Floats,
    neighbours: Ints,
    means: Floats,
    parts: Floats,
) -> None:
    numbers, count = means.shape[1], neighbours.shape[1]
    for at in range(start, stop):
        point, nearest = points[at], others[neighbours[at, 0]]
        for place in range(count):
            other = others[neighbours[at, place]]
            inverse = 1 / max(distance(metric, point, other), 1e-305)
            for column in range(numbers):
                difference = other[column] - point[column]
                parts[at, column] += difference * (difference * inverse)
                means[at, column] += other[column] - nearest[column]  # so that an offset costs no digits
            for column in range(numbers, len(point)):
                parts[at, column] += (
                    square_between(metric, column - numbers, point[column], other[column]) * inverse
                )
        for column in range(numbers):
            means[at, column] = nearest[column] + means[at, column] / count
