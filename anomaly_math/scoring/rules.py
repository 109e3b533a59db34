"""The paper's rule for combining the sites' uniform models, and what all rules share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from anomaly_math.clustering.geometry import nearest_centre, product
from anomaly_math.clustering.uniform import Groups
from anomaly_math.runtime.kernel import Floats

_EXCUSED = 0.9


class Rule(ABC):
    """Judges points of the feature space."""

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
        return usual, blame(direction(points, usual))


def excused(plain: Floats, lowered: Floats) -> Floats:
    """The lowered score decides what is flagged. A row that it spares keeps a high rank, just under 1."""
    return np.maximum(lowered, np.minimum(plain, _EXCUSED + (1 - _EXCUSED) * lowered))


def direction(points: Floats, usual: Floats) -> Floats:
    """From the usual points, in a size whose squares cannot overflow."""
    gaps = np.clip(points, -1e300, 1e300) - usual
    return np.asarray(gaps / np.maximum(np.abs(gaps).max(axis=1, keepdims=True), 1e-300))


def blame(gaps: Floats, whitening: Floats | None = None) -> Floats:
    """Each feature's term in the squared length of the gaps, whitened."""
    pulls = gaps if whitening is None else product(product(gaps, whitening), whitening.T)
    return np.maximum(gaps * pulls, 0)
