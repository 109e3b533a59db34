"""The kernel of the `neighbours` rule: a point's mean distance to the nearest part of a weighted set.

A point's reach is the least distance that holds the wanted mass. Bisection finds it without branches, so it
runs across a tile of points, several times faster than sorting each point's distances.
"""

import numpy as np

from anomaly_math.clustering.geometry import TILE, load_tile, rows_per_piece, tile_squares
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, kernel, step

_STEPS = 4  # from centre to centre, before bisection is tried again


def mean_distance(
    points: Floats,
    whitening: Floats | None,
    centres: Floats,
    masses: Floats,
    wanted: float,
    codes: Ints | None = None,
    surprises: Floats | None = None,
) -> tuple[Floats, Ints, Floats]:
    """Each point's mean distance to the nearest `wanted` of `masses`, its nearest centre, and that distance.

    `wanted` is less than all the mass. The last centre taken counts with only the mass that is still wanted.
    Points are first multiplied by `whitening`; the centres have been already. Each of a point's `codes`
    adds its line of `surprises` to the squared distances.
    """
    means, nearest, least = np.empty(len(points)), np.empty(len(points), np.int64), np.empty(len(points))
    matrix = np.empty((0, 0)) if whitening is None else whitening
    spare = -len(masses) % 4  # `_mass_within` takes four at a time, so add copies that weigh nothing
    centres, masses = np.concatenate([centres, centres[[0] * spare]]), np.append(masses, [0.0] * spare)
    coded = np.empty((len(points), 0), np.int64) if codes is None else codes
    added = (
        np.empty((0, 0))
        if surprises is None
        else np.concatenate([surprises.T, surprises.T[[0] * spare]]).copy()
    )
    halvings = len(masses).bit_length() + 1

    def piece(start: int, stop: int) -> None:
        tiles, distances = np.empty((2, points.shape[1], TILE)), np.empty((len(centres), TILE))
        scratch, rows = (tiles, distances, np.empty((5, TILE))), slice(start, stop)
        results = means[rows], nearest[rows], least[rows]
        given = points[rows], coded[rows], matrix, centres, added, masses
        _mean_distance(*given, wanted, halvings, *scratch, *results)

    in_pieces(piece, len(points), smallest=rows_per_piece(centres.size))
    return means, nearest, least


def masses_taken(squares: Floats, masses: Floats, wanted: float) -> Floats:
    """By point and centre, each centre's share of the nearest `wanted` of the mass."""
    order, taken = np.argsort(squares, axis=1), np.empty(squares.shape)
    so_far = np.minimum(np.cumsum(masses[order], axis=1), wanted)
    np.put_along_axis(taken, order, np.diff(so_far, axis=1, prepend=0) / wanted, axis=1)
    return taken


@kernel
def _mean_distance(
    points: Floats,
    codes: Ints,
    whitening: Floats,
    centres: Floats,
    surprises: Floats,
    masses: Floats,
    wanted: float,
    halvings: int,
    tiles: Floats,
    distances: Floats,
    lanes: Floats,
    means: Floats,
    nearest: Ints,
    least: Floats,
) -> None:
    reach, high, closest, total, trial = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    for first in range(0, len(points), TILE):
        tile = tiles[0]
        load_tile(points, first, tile)
        if len(whitening):
            _whiten(tile, whitening, tiles[1])
            tile = tiles[1]
        _measure(tile, codes[first : first + TILE], centres, surprises, distances, reach, high, closest)
        found = False
        while not found:
            for _ in range(halvings):
                _halve(distances, masses, wanted, reach, high, trial, total)
            for _ in range(_STEPS):
                found = found or _step_out(distances, masses, wanted, reach, trial, total)
        _shortfall(distances, masses, reach, total)
        for lane in range(min(TILE, len(points) - first)):
            means[first + lane] = max(reach[lane] - total[lane] / wanted, 0.0)
            nearest[first + lane] = int(closest[lane])
            least[first + lane] = distances[int(closest[lane]), lane]


@step
def _whiten(tile: Floats, whitening: Floats, result: Floats) -> None:
    for column in range(len(tile)):
        total = result[column]
        for lane in range(TILE):
            total[lane] = 0.0
        for feature in range(len(tile)):
            factor, term = whitening[feature, column], tile[feature]
            for lane in range(TILE):
                total[lane] += factor * term[lane]


@step
def _measure(
    tile: Floats,
    codes: Ints,
    centres: Floats,
    surprises: Floats,
    distances: Floats,
    low: Floats,
    high: Floats,
    closest: Floats,
) -> None:
    for lane in range(TILE):
        low[lane], high[lane], closest[lane] = np.inf, 0.0, 0.0
    for centre in range(len(centres)):
        row, place = distances[centre], float(centre)
        tile_squares(tile, centres[centre], row)
        for column in range(codes.shape[1]):
            for lane in range(len(codes)):
                row[lane] += surprises[centre, codes[lane, column]]
        for lane in range(TILE):
            distance, least, most, before = np.sqrt(row[lane]), low[lane], high[lane], closest[lane]
            row[lane] = distance
            closest[lane] = before + (place - before) * (distance < least)
            low[lane] = min(distance, least)
            high[lane] = max(distance, most)


@step
def _halve(
    distances: Floats,
    masses: Floats,
    wanted: float,
    low: Floats,
    high: Floats,
    middle: Floats,
    within: Floats,
) -> None:
    """Narrow the range that holds the reach, on a logarithmic scale."""
    for lane in range(TILE):
        middle[lane] = max(np.sqrt(low[lane] * high[lane]), 1e-3 * high[lane], low[lane])
    _mass_within(distances, masses, middle, within)
    for lane in range(TILE):
        enough, below, trial, above = within[lane] >= wanted, low[lane], middle[lane], high[lane]
        low[lane] = below if enough else trial
        high[lane] = trial if enough else above


@step
def _step_out(
    distances: Floats, masses: Floats, wanted: float, reach: Floats, following: Floats, within: Floats
) -> bool:
    """Move each `reach` that holds too little out to the next centre. True if none had to move."""
    _mass_within(distances, masses, reach, within)
    short = 0
    for lane in range(TILE):
        short += within[lane] < wanted
        following[lane] = np.inf if within[lane] < wanted else reach[lane]
    if not short:
        return True
    for at in range(0, len(distances), 2):
        one, two = distances[at], distances[at + 1]
        for lane in range(TILE):
            a, b, limit = one[lane], two[lane], reach[lane]
            following[lane] = min(following[lane], a if a > limit else np.inf, b if b > limit else np.inf)
    for lane in range(TILE):
        reach[lane] = following[lane]
    return False


@step
def _mass_within(distances: Floats, masses: Floats, limits: Floats, within: Floats) -> None:
    for lane in range(TILE):
        within[lane] = 0.0
    for at in range(0, len(distances), 4):
        a, b, c, d = masses[at], masses[at + 1], masses[at + 2], masses[at + 3]
        one, two, three, four = distances[at], distances[at + 1], distances[at + 2], distances[at + 3]
        for lane in range(TILE):
            limit = limits[lane]
            pair = (a if one[lane] <= limit else 0.0) + (b if two[lane] <= limit else 0.0)
            within[lane] += pair + (
                (c if three[lane] <= limit else 0.0) + (d if four[lane] <= limit else 0.0)
            )


@step
def _shortfall(distances: Floats, masses: Floats, reach: Floats, total: Floats) -> None:
    """By how much the mass within the reach is nearer than the reach."""
    for lane in range(TILE):
        total[lane] = 0.0
    for centre in range(len(distances)):
        row, mass = distances[centre], masses[centre]
        for lane in range(TILE):
            total[lane] += mass * max(reach[lane] - row[lane], 0.0)
