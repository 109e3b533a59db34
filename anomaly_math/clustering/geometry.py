"""Distances from many points to a few centres.

The kernels work across a tile of rows at once and add in a fixed order. So, unlike a BLAS, they give a row
the same bits whatever its batch and however many threads there are.
"""

import numpy as np

from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, kernel, step

TILE = 128
FARTHEST = 1e100  # points are pulled in to here, so that squared distances stay finite
_WORK_PER_PIECE = 1 << 21  # multiplications that are worth a thread


def rows_per_piece(work_per_row: int) -> int:
    return max(TILE, _WORK_PER_PIECE // max(work_per_row, 1))


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """Shape (centres, points)."""
    squares = np.empty((len(centres), len(points)))
    _all_squares(points, centres, np.empty((points.shape[1], TILE)), np.empty(TILE), squares)
    return squares


def nearest_centre(points: Floats, centres: Floats, radii: Floats | None = None) -> tuple[Ints, Floats]:
    """Each point's nearest centre and its distance, counted in that centre's radius if radii are given."""
    factors = np.ones(len(centres)) if radii is None else (radii.min() / radii) ** 2
    labels, squares = np.empty(len(points), np.int64), np.empty(len(points))

    def piece(start: int, stop: int) -> None:
        tile, rows = np.empty((points.shape[1], TILE)), slice(start, stop)
        _nearest(points[rows], centres, factors, tile, np.empty(TILE), labels[rows], squares[rows])

    in_pieces(piece, len(points), smallest=rows_per_piece(centres.size))
    return labels, np.sqrt(squares) / (1.0 if radii is None else radii.min())


def centroids_of(points: Floats, labels: Ints, count: int) -> tuple[Floats, Ints]:
    """The mean and the size of each of `count` clusters. An empty one has its mean at the origin."""
    sums = np.zeros((count, points.shape[1]))
    _add_up(points, labels, sums)
    sizes = np.bincount(labels, minlength=count)
    return sums / np.maximum(sizes, 1)[:, None], sizes


def product(left: Floats, right: Floats) -> Floats:
    """The matrix product."""
    result = np.zeros((len(left), right.shape[1]))
    _multiply(np.ascontiguousarray(left), np.ascontiguousarray(right), result)
    return result


def lengths(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return norms


@step
def load_tile(points: Floats, first: int, tile: Floats) -> None:
    """Copy rows from `first` on into the columns of `tile`. The last row fills any that are left."""
    for lane in range(TILE):
        row = min(first + lane, len(points) - 1)
        for feature in range(len(tile)):
            tile[feature, lane] = min(max(points[row, feature], -FARTHEST), FARTHEST)


@step
def tile_squares(tile: Floats, centre: Floats, squares: Floats) -> None:
    """The squared distance from each column of `tile` to `centre`."""
    for lane in range(TILE):
        squares[lane] = 0.0
    fours = len(centre) // 4 * 4  # four features a pass save loads and stores
    for at in range(0, fours, 4):
        a, b, c, d = centre[at], centre[at + 1], centre[at + 2], centre[at + 3]
        one, two, three, four = tile[at], tile[at + 1], tile[at + 2], tile[at + 3]
        for lane in range(TILE):
            p, q, r, s = one[lane] - a, two[lane] - b, three[lane] - c, four[lane] - d
            squares[lane] += (p * p + q * q) + (r * r + s * s)
    for at in range(fours, len(centre)):
        a, one = centre[at], tile[at]
        for lane in range(TILE):
            squares[lane] += (one[lane] - a) * (one[lane] - a)


@kernel
def _all_squares(points: Floats, centres: Floats, tile: Floats, squares: Floats, result: Floats) -> None:
    for first in range(0, len(points), TILE):
        load_tile(points, first, tile)
        for centre in range(len(centres)):
            tile_squares(tile, centres[centre], squares)
            row = result[centre, first : first + TILE]
            for lane in range(len(row)):
                row[lane] = squares[lane]


@kernel
def _nearest(
    points: Floats,
    centres: Floats,
    factors: Floats,
    tile: Floats,
    squares: Floats,
    labels: Ints,
    least: Floats,
) -> None:
    for first in range(0, len(points), TILE):
        load_tile(points, first, tile)
        tile_labels, tile_least = labels[first : first + TILE], least[first : first + TILE]
        for centre in range(len(centres)):
            tile_squares(tile, centres[centre], squares)
            factor = factors[centre]
            for lane in range(len(tile_least)):
                square, label, best = squares[lane] * factor, tile_labels[lane], tile_least[lane]
                nearer = (square < best) | (centre == 0)
                tile_labels[lane] = centre if nearer else label
                tile_least[lane] = square if nearer else best


@kernel
def _add_up(points: Floats, labels: Ints, sums: Floats) -> None:
    for row in range(len(points)):
        point, total = points[row], sums[labels[row]]
        for feature in range(len(point)):
            total[feature] += point[feature]


@kernel
def _multiply(left: Floats, right: Floats, result: Floats) -> None:
    for row in range(len(left)):
        total = result[row]
        for inner in range(len(right)):
            factor, term = left[row, inner], right[inner]
            for column in range(len(total)):
                total[column] += factor * term[column]


@kernel
def first_least(lines: Floats) -> Ints:
    """NumPy's argmin down the columns would transpose them first."""
    places, least = np.zeros(lines.shape[1], np.int64), lines[0].copy()
    for place in range(1, len(lines)):
        line = lines[place]
        for at in range(len(line)):
            places[at] = place if line[at] < least[at] else places[at]
            least[at] = min(line[at], least[at])
    return places
