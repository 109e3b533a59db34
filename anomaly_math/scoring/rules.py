"""The two rules that combine the sites' uniform models into one score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from anomaly_math.clustering.geometry import FARTHEST, nearest_centre, product, squared_distances
from anomaly_math.clustering.uniform import Groups
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring.fences import overshoot
from anomaly_math.scoring.nearest_mass import mean_distance

_NEAREST_MASS = 0.1
_SHRINKAGE = 0.05  # of the mean variance, added in every direction
_EXCUSED = 0.9  # a row that only a stretch or a crowd keeps from being flagged scores from here to 1
_CROWD_FACTOR = 2  # a crowd is less mass, and so is nearer to any row. It must be this many times nearer.


class Rule(ABC):
    @abstractmethod
    def values(self, points: Floats) -> Floats:
        """What is compared with the alert level."""

    def scores(self, points: Floats, level: float) -> Floats:
        """Above 1 exactly where the value is above `level`."""
        return self.values(points) / level

    @abstractmethod
    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        """For each point, the usual point that it is judged against, and each feature's blame."""


class Vote(Rule):
    """The paper's rule: the weighted mean, over sites, of the least distance over radius."""

    def __init__(self, models: Sequence[Groups], weights: Floats) -> None:
        self.models, self.weights = models, weights

    def values(self, points: Floats) -> Floats:
        total = np.zeros(len(points))
        for model, weight in zip(self.models, self.weights, strict=True):
            total += weight * model.scores(points)
        return total

    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        usual = np.zeros_like(points)
        for model, weight in zip(self.models, self.weights, strict=True):
            usual += weight * model.centroids[nearest_centre(points, model.centroids, model.radii)[0]]
        return usual, blame(points, usual)


class Neighbours(Rule):
    """Our rule: the mean distance to the nearest tenth of the mass of all sites' centroids.

    A site's weight is its mass, shared among its centroids by their counts. No more is taken than half the
    lightest site's, so it is enough to be ordinary at one site.

    A row is also excused if it is close to a `crowd` of the mass: a minority too large to be flagged whole.
    """

    def __init__(
        self,
        models: Sequence[Groups],
        weights: Floats,
        stretches: Floats,
        whitening: Floats | None,
        crowd: float,
    ) -> None:
        sizes = [len(model.counts) for model in models]
        self.whitening = whitening
        self.centroids = np.concatenate([model.centroids for model in models])
        self.centres = self._whitened(self.centroids)
        self.masses = np.repeat(weights, sizes) * np.concatenate([m.counts / m.counts.sum() for m in models])
        self.stretches = np.repeat(stretches, sizes)
        self.wanted = float(min(_NEAREST_MASS * weights.sum(), weights.min() / 2))
        self.crowd = min(float(crowd * weights.sum()), self.wanted)

    def values(self, points: Floats) -> Floats:
        _, stretched, to_crowd = self._distances(points)
        return np.minimum(stretched, to_crowd)

    def scores(self, points: Floats, level: float) -> Floats:
        """An excuse decides only whether a row is flagged. Among the rest, it keeps its high rank."""
        plain, stretched, to_crowd = self._distances(points)
        excused = np.minimum(stretched, to_crowd) / level
        return np.maximum(excused, np.minimum(plain / level, _EXCUSED + (1 - _EXCUSED) * excused))

    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        squares = squared_distances(self._whitened(np.clip(points, -FARTHEST, FARTHEST)), self.centres).T
        order = np.argsort(squares, axis=1)
        so_far = np.minimum(np.cumsum(self.masses[order], axis=1), self.wanted)
        taken = np.empty(squares.shape)
        np.put_along_axis(taken, order, np.diff(so_far, axis=1, prepend=0) / self.wanted, axis=1)
        _, stretched, to_crowd = self._distances(points)
        in_minority = (to_crowd < stretched)[:, None]
        usual = np.where(in_minority, self.centroids[order[:, 0]], product(taken, self.centroids))
        return usual, blame(points, usual, self.whitening)

    def _whitened(self, points: Floats) -> Floats:
        return points if self.whitening is None else product(points, self.whitening)

    def _distances(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Plain; over the stretch; and to a crowd, by way of the nearest centre."""
        plain, nearest, least = mean_distance(points, self.whitening, self.centres, self.masses, self.wanted)
        onward, used = np.empty(len(self.centres)), np.flatnonzero(np.bincount(nearest))
        onward[used] = mean_distance(self.centres[used], None, self.centres, self.masses, self.crowd)[0]
        return plain, plain / self.stretches[nearest], _CROWD_FACTOR * (least + onward[nearest])


class Fenced(Rule):
    """Another rule, but a cell just past its fence has the value `height` at least, and more farther out."""

    def __init__(self, rule: Rule, means: Floats, reaches: Floats, height: float) -> None:
        self.rule, self.means, self.reaches, self.height = rule, means, reaches, height

    def values(self, points: Floats) -> Floats:
        return np.maximum(self.rule.values(points), self._worst_cells(points)[0])

    def scores(self, points: Floats, level: float) -> Floats:
        return np.maximum(self.rule.scores(points, level), self._worst_cells(points)[0] / level)

    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        (usual, blames), (values, features) = self.rule.explain(points), self._worst_cells(points)
        rows = np.flatnonzero(values > self.rule.values(points))
        blames[rows] = 0
        blames[rows, features[rows]] = 1
        return usual, blames

    def _worst_cells(self, points: Floats) -> tuple[Floats, Ints]:
        beyond, features = overshoot(points, self.means, self.reaches)
        return self.height * np.minimum(beyond, FARTHEST), features


def whitening_of(covariances: Sequence[Floats], rows: Sequence[int], steps: Floats) -> Floats | None:
    """The matrix that evens out the pooled covariance. None if there is none, or nothing varies.

    A flag is constant within groups, so whitening would make its step outweigh any error. A feature that
    moves in `steps` therefore has at least the variance of rounding to them.
    """
    if not covariances:
        return None
    pooled = np.average(covariances, axis=0, weights=rows)
    np.fill_diagonal(pooled, np.maximum(pooled.diagonal(), steps**2 / 12))
    largest = np.abs(pooled).max()
    if not largest:
        return None
    with threadpool_limits(1, "blas"):  # or the last bits depend on the number of cores
        variances, directions = np.linalg.eigh(pooled / largest)
    variances = np.maximum(variances, 0)  # withheld entries can make one negative
    return np.ascontiguousarray(directions / np.sqrt(variances / (variances.mean() or 1) + _SHRINKAGE))


def blame(points: Floats, usual: Floats, whitening: Floats | None = None) -> Floats:
    """In proportion to each feature's term in the squared distance between the two, whitened."""
    gaps = np.clip(points, -1e300, 1e300) - usual
    gaps /= np.maximum(np.abs(gaps).max(axis=1, keepdims=True), 1e-300)
    pulls = gaps if whitening is None else product(product(gaps, whitening), whitening.T)
    return np.maximum(gaps * pulls, 0)
