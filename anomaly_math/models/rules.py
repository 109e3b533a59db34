"""The two rules that combine the sites' uniform models into one score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from anomaly_math.kernel import Floats
from anomaly_math.models.geometry import FARTHEST, nearest_centre, product, squared_distances
from anomaly_math.models.nearest_mass import mean_distance
from anomaly_math.models.uniform import Groups

_NEAREST_MASS = 0.1
_SHRINKAGE = 0.05  # of the mean variance, added in every direction
_EXCUSED = 0.9  # a row that only its site's stretch keeps from being flagged scores from here to 1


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
    """

    def __init__(
        self, models: Sequence[Groups], weights: Floats, stretches: Floats, whitening: Floats | None
    ) -> None:
        sizes = [len(model.counts) for model in models]
        self.whitening = whitening
        self.centroids = np.concatenate([model.centroids for model in models])
        self.centres = self._whitened(self.centroids)
        self.masses = np.repeat(weights, sizes) * np.concatenate([m.counts / m.counts.sum() for m in models])
        self.stretches = np.repeat(stretches, sizes)
        self.wanted = float(min(_NEAREST_MASS * weights.sum(), weights.min() / 2))

    def values(self, points: Floats) -> Floats:
        return self._plain_and_stretched(points)[1]

    def scores(self, points: Floats, level: float) -> Floats:
        """A stretch decides only whether a row is flagged. Among the rest, it keeps its high rank."""
        plain, stretched = (each / level for each in self._plain_and_stretched(points))
        return np.maximum(stretched, np.minimum(plain, _EXCUSED + (1 - _EXCUSED) * stretched))

    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        squares = squared_distances(self._whitened(np.clip(points, -FARTHEST, FARTHEST)), self.centres).T
        order = np.argsort(squares, axis=1)
        so_far = np.minimum(np.cumsum(self.masses[order], axis=1), self.wanted)
        taken = np.empty(squares.shape)
        np.put_along_axis(taken, order, np.diff(so_far, axis=1, prepend=0) / self.wanted, axis=1)
        usual = product(taken, self.centroids)
        return usual, blame(points, usual, self.whitening)

    def _whitened(self, points: Floats) -> Floats:
        return points if self.whitening is None else product(points, self.whitening)

    def _plain_and_stretched(self, points: Floats) -> tuple[Floats, Floats]:
        distances, nearest = mean_distance(points, self.whitening, self.centres, self.masses, self.wanted)
        return distances, distances / self.stretches[nearest]


def whitening_of(covariances: Sequence[Floats], rows: Sequence[int]) -> Floats | None:
    """The matrix that evens out the pooled covariance. None if there is none, or nothing varies."""
    if not covariances:
        return None
    pooled = np.average(covariances, axis=0, weights=rows)
    largest = np.abs(pooled).max()
    if not largest:
        return None
    variances, directions = np.linalg.eigh(pooled / largest)
    variances = np.maximum(variances, 0)  # withheld entries can make one negative
    return np.ascontiguousarray(directions / np.sqrt(variances / (variances.mean() or 1) + _SHRINKAGE))


def blame(points: Floats, usual: Floats, whitening: Floats | None = None) -> Floats:
    """In proportion to each feature's term in the squared distance between the two, whitened."""
    gaps = np.clip(points, -1e300, 1e300) - usual
    gaps /= np.maximum(np.abs(gaps).max(axis=1, keepdims=True), 1e-300)
    pulls = gaps if whitening is None else product(product(gaps, whitening), whitening.T)
    return np.maximum(gaps * pulls, 0)
