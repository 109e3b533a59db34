"""Keeps a missing category from flagging a row.

Its features hold the values' shares, a point between all the groups that no real row is near.
"""

from collections.abc import Sequence

import numpy as np

from anomaly_math.clustering.geometry import nearest_centre
from anomaly_math.runtime.kernel import Floats
from anomaly_math.scoring.rules import Rule


class BlanksForgiven(Rule):
    """Another rule, but a blank takes its nearest group's commonest value where that lowers the score.

    Each of `categories` is a column's first feature and the shares of its two or more values.
    """

    def __init__(self, rule: Rule, centroids: Floats, categories: Sequence[tuple[int, Floats]]) -> None:
        self.rule, self.centroids, self.categories = rule, centroids, categories

    def values(self, points: Floats) -> Floats:
        return self.rule.values(self._filled(points))

    def scores(self, points: Floats, level: float) -> Floats:
        return self.rule.scores(self._filled(points), level)

    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        return self.rule.explain(self._filled(points))

    def _filled(self, points: Floats) -> Floats:
        blanks = np.array([points[:, first] == shares[0] for first, shares in self.categories])
        rows = np.flatnonzero(blanks.any(axis=0))
        if not len(rows):
            return points
        given, guessed = points[rows], points[rows]
        groups = nearest_centre(given, self.centroids)[0]
        for (first, shares), blank in zip(self.categories, blanks[:, rows], strict=True):
            features = slice(first, first + len(shares))
            commonest = self.centroids[:, features].argmax(axis=1)
            guessed[blank, features] = commonest[groups[blank], None] == np.arange(len(shares))
        # Where blanks are usual they have groups of their own, and a guess could only do harm.
        better = self.rule.values(guessed) < self.rule.values(given)
        filled = points.copy()
        filled[rows[better]] = guessed[better]
        return filled
