"""The `neighbours` rule of model format 1. It only scores saved models: nothing fits one."""

from collections.abc import Sequence

import numpy as np

from anomaly_math.clustering.geometry import FARTHEST, first_least, product, squared_distances
from anomaly_math.clustering.uniform import Groups
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring.nearest_mass import masses_taken
from anomaly_math.scoring.rules import Rule, blame, direction, excused

_AT_ONCE = 1 << 17  # distances
_NEAREST_MASS = 0.1
_CROWD_FACTOR = 2  # a crowd is less mass, and so is nearer to any row. It must be this many times nearer.


class Neighbours(Rule):
    """The mean distance to the nearest tenth of the mass of all sites' centroids.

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
        plain, stretched, to_crowd = self._distances(points)
        return excused(plain / level, np.minimum(stretched, to_crowd) / level)

    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        squares = squared_distances(self._whitened(np.clip(points, -FARTHEST, FARTHEST)), self.centres).T
        taken = masses_taken(squares, self.masses, self.wanted)
        _, stretched, to_crowd = self._distances(points)
        in_minority = (to_crowd < stretched)[:, None]
        usual = np.where(in_minority, self.centroids[squares.argmin(axis=1)], product(taken, self.centroids))
        return usual, blame(direction(points, usual), self.whitening)

    def _whitened(self, points: Floats) -> Floats:
        return points if self.whitening is None else product(points, self.whitening)

    def _distances(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Plain; over the stretch; and to a crowd, by way of the nearest centre."""
        plain, nearest, least = self._to_mass(
            self._whitened(np.clip(points, -FARTHEST, FARTHEST)), self.wanted
        )
        onward, used = np.empty(len(self.centres)), np.flatnonzero(np.bincount(nearest))
        onward[used] = self._to_mass(self.centres[used], self.crowd)[0]
        return plain, plain / self.stretches[nearest], _CROWD_FACTOR * (least + onward[nearest])

    def _to_mass(self, points: Floats, wanted: float) -> tuple[Floats, Ints, Floats]:
        """The mean distance to the nearest `wanted` of the mass, the nearest centre, and its distance."""
        found = []
        for some in np.array_split(points, 1 + len(points) * len(self.centres) // _AT_ONCE):
            squares, rows = squared_distances(some, self.centres), np.arange(len(some))
            nearest, left, total = first_least(squares), np.full(len(some), wanted), np.zeros(len(some))
            least = np.sqrt(squares[nearest, rows])
            while left.any():
                following = first_least(squares)
                taken = np.minimum(self.masses[following], left)
                total, left = total + taken * np.sqrt(squares[following, rows]), left - taken
                squares[following, rows] = np.inf
            found.append((total / wanted, nearest, least))
        means, nearest, least = map(np.concatenate, zip(*found, strict=True))
        return means, nearest, least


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
        factors = np.divide(
            1, self.reaches, out=np.zeros(len(self.means)), where=self.reaches >= 1 / FARTHEST
        )
        outs = np.minimum(np.abs(points - self.means), FARTHEST) * factors
        beyond = outs.max(axis=1)
        return self.height * np.where(beyond > 1, np.minimum(beyond, FARTHEST), 0), outs.argmax(axis=1)
