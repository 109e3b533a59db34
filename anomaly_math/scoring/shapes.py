"""The covariances of a mixture's parts, as roots: an upper triangle W whose W W' is the precision.

A root of one line is a diagonal, for tables too wide to relate their columns. As in `geometry`, a row gets
the same bits whatever its batch.
"""

import numpy as np

from anomaly_math.clustering.geometry import TILE, load_tile, product, rows_per_piece
from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, Ints, kernel

_SOLVED_AT_ONCE = 1 << 21  # entries


class Related:
    def __init__(self, roots: Floats) -> None:
        self.roots, self.precisions = roots, np.array([product(root, root.T) for root in roots])
        self.diagonals = self.precisions.diagonal(axis1=1, axis2=2)
        self.log_volumes = -np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def squares(self, points: Floats, centres: Floats) -> Floats:
        """Squared Mahalanobis distances, of shape (parts, points)."""
        squares = np.empty((len(centres), len(points)))
        arguments = points, centres, self.roots, squares
        in_pieces(_squares, len(points), *arguments, smallest=rows_per_piece(self.roots.size))
        return squares

    def pulls(self, residuals: Floats, parts: Ints) -> Floats:
        """Each residual times its part's precision."""
        pulls = np.zeros(residuals.shape)
        arguments = residuals, parts, self.precisions, pulls
        in_pieces(_pulls, len(parts), *arguments, smallest=rows_per_piece(self.roots[0].size))
        return pulls

    def balance(self, pulls: Floats, parts: Ints, gaps: Floats) -> Floats:
        """The residuals in the gaps that cancel the pulls there."""
        found, counts = np.zeros_like(pulls), gaps.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // _SOLVED_AT_ONCE):
                at = np.nonzero(gaps[rows])[1].reshape(-1, count)
                # The ridge keeps any root solvable, so that no cell decides whether scoring succeeds.
                within = self.precisions[parts[rows, None, None], at[:, :, None], at[:, None]]
                within *= 1 + 1e-9 * np.eye(count)
                found[rows[:, None], at] = -np.linalg.solve(within, pulls[rows[:, None], at, None])[..., 0]
        return found

    def random_pulls(self, parts: Ints, random: np.random.Generator) -> Floats:
        pulls = random.normal(size=(len(parts), self.roots.shape[1]))
        for part, root in enumerate(self.roots):
            pulls[parts == part] = product(pulls[parts == part], root.T)
        return pulls

    def scatter(self, residuals: Floats) -> Floats:
        return np.asarray(residuals.T @ residuals)


class Unrelated:
    def __init__(self, roots: Floats) -> None:
        self.diagonals, self.log_volumes = roots[:, 0] ** 2, -np.log(roots[:, 0]).sum(axis=1)

    def squares(self, points: Floats, centres: Floats) -> Floats:
        pairs = zip(centres, self.diagonals, strict=True)
        return np.array([((points - centre) ** 2 * diagonal).sum(axis=1) for centre, diagonal in pairs])

    def pulls(self, residuals: Floats, parts: Ints) -> Floats:
        return residuals * self.diagonals[parts]

    def balance(self, pulls: Floats, parts: Ints, gaps: Floats) -> Floats:
        return -pulls / self.diagonals[parts]

    def random_pulls(self, parts: Ints, random: np.random.Generator) -> Floats:
        return np.asarray(random.normal(scale=np.sqrt(self.diagonals[parts])))

    def scatter(self, residuals: Floats) -> Floats:
        return np.asarray((residuals**2).sum(axis=0, keepdims=True))


def shapes_of(roots: Floats) -> Related | Unrelated:
    return Related(roots) if roots.shape[1] > 1 else Unrelated(roots)


def variances(covariances: Floats) -> Floats:
    """A view that can be written to."""
    return np.einsum("...ii->...i", covariances) if covariances.shape[-2] > 1 else covariances[..., 0, :]


def root_of(covariance: Floats, floors: Floats) -> Floats:
    """With `floors` added to the variances. A negative eigenvalue, which no true sums give, is taken as 0."""
    if len(covariance) == 1:
        return np.asarray(1 / np.sqrt(covariance.clip(0) + floors))
    units = np.sqrt(np.abs(covariance.diagonal()) + floors)
    sizes, directions = np.linalg.eigh(covariance / units / units[:, None])
    eased = (directions * sizes.clip(0, len(sizes))) @ directions.T + np.diag(floors / units**2 + 1e-9)
    return np.triu(np.linalg.inv(np.linalg.cholesky(eased)).T) / units[:, None]


@kernel
def _squares(start: int, stop: int, points: Floats, centres: Floats, roots: Floats, squares: Floats) -> None:
    width = points.shape[1]
    tile, residuals, white = np.empty((width, TILE)), np.empty((width, TILE)), np.empty(TILE)
    for first in range(start, stop, TILE):
        load_tile(points, first, tile)
        for part in range(len(centres)):
            total = squares[part, first : min(first + TILE, stop)]
            total[:] = 0.0
            for column in range(width):
                centre, factor = centres[part, column], roots[part, column, column]
                cells, own = tile[column], residuals[column]
                for lane in range(TILE):
                    own[lane] = cells[lane] - centre
                    white[lane] = factor * own[lane]
                for earlier in range(column):
                    factor, term = roots[part, earlier, column], residuals[earlier]
                    for lane in range(TILE):
                        white[lane] += factor * term[lane]
                for lane in range(len(total)):
                    total[lane] += white[lane] * white[lane]


@kernel
def _pulls(start: int, stop: int, residuals: Floats, parts: Ints, precisions: Floats, pulls: Floats) -> None:
    for row in range(start, stop):
        for other in range(residuals.shape[1]):
            part, factor = parts[row], residuals[row, other]
            for column in range(residuals.shape[1]):
                pulls[row, column] += factor * precisions[part, other, column]
