"""The kernel of the `neighbours` rule: a point's mean distance to the nearest part of a weighted set.

A point's reach is the least distance that holds the wanted mass. Bisection finds it without branches, for 64
points at once. Single precision is enough, since the rule damps its points.
"""

import numpy as np

from anomaly_math.neighbours.lanes import (
    LANES,
    add_product,
    add_square,
    clamp,
    if_over,
    load,
    minus,
    plus,
    root,
    splat,
    store,
)
from anomaly_math.runtime.kernel import Floats, Ints, Singles, kernel

_LEAST, _MOST = np.float32(1e-12), np.float32(1e30)  # of a squared distance
_FACTORS = (1e21 ** (0.5 ** np.arange(1, 27))).astype(np.float32)  # each halves the range of the reach


def mean_distance(
    points: Floats,
    whitening: Floats,
    centres: Floats,
    masses: Floats,
    wanted: float,
    codes: Ints,
    surprises: Floats,
) -> Floats:
    """Each point's mean distance to the nearest `wanted` of `masses`, to about five digits.

    The last centre taken counts with only the mass that is still wanted. Points are first multiplied by
    `whitening`, a root as in `shapes`; the centres have been already. Each of a point's `codes` adds its line
    of `surprises` to the squared distances.
    """
    singles = (
        np.ascontiguousarray(each, np.float32) for each in (whitening, centres, surprises, masses / wanted)
    )
    return _mean_distance(points, codes, *singles)[: len(points)].astype(np.float64)


def masses_taken(squares: Floats, masses: Floats, wanted: float) -> Floats:
    """By point and centre, each centre's share of the nearest `wanted` of the mass."""
    order, taken = np.argsort(squares, axis=1), np.empty(squares.shape)
    so_far = np.minimum(np.cumsum(masses[order], axis=1), wanted)
    np.put_along_axis(taken, order, np.diff(so_far, axis=1, prepend=0) / wanted, axis=1)
    return taken


@kernel
def _mean_distance(
    points: Floats, codes: Ints, whitening: Singles, centres: Singles, surprises: Singles, masses: Singles
) -> Singles:
    """The wanted mass is 1."""
    (count, width), zero = centres.shape, splat(0)
    tile, white = np.zeros(width * LANES, np.float32), np.empty(width * LANES, np.float32)
    distances, means = np.empty(count * LANES, np.float32), np.empty(len(points) + LANES, np.float32)
    for first in range(0, len(points), LANES):
        distances[:] = 0
        for lane in range(min(LANES, len(points) - first)):
            for column in range(width):
                tile[column * LANES + lane] = points[first + lane, column]
            for column in range(codes.shape[1]):
                for centre in range(count):
                    distances[centre * LANES + lane] += surprises[codes[first + lane, column], centre]
        for column in range(width):
            total, start = zero, column if len(whitening) == 1 else 0
            for line in range(len(whitening)):
                total = add_product(total, load(tile, (start + line) * LANES), splat(whitening[line, column]))
            store(white[column * LANES :], total)
        for centre in range(count):
            total = load(distances, centre * LANES)
            for column in range(width):
                total = add_square(total, minus(load(white, column * LANES), splat(centres[centre, column])))
            store(distances[centre * LANES :], root(clamp(total, splat(_LEAST), splat(_MOST))))

        reach = root(splat(_LEAST))
        for factor in _FACTORS:
            trial, within = add_product(zero, reach, splat(factor)), zero
            for centre in range(count):
                more = plus(within, splat(masses[centre]))
                within = if_over(load(distances, centre * LANES), trial, within, more)
            reach = if_over(within, splat(1), reach, trial)
        total = reach
        for centre in range(count):  # less the amount by which the mass within the reach is nearer
            nearer = clamp(minus(reach, load(distances, centre * LANES)), zero, reach)
            total = add_product(total, nearer, splat(-masses[centre]))
        store(means[first:], clamp(total, zero, reach))
    return means
