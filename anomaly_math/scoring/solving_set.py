"""Scoring by a saved solving set."""

from collections.abc import Callable

import numpy as np

from anomaly_math.neighbours.blocks import build_blocks
from anomaly_math.neighbours.lists import new_lists, tighten
from anomaly_math.neighbours.metric import Metric
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring.rules import Rule, blame, direction

_LIST_CELLS = 1 << 20


class AgainstSolvingSet(Rule):
    """A point's weight against the members, which bounds its true weight. A member has its exact weight.

    Points are coded. Explanations are in the features that `expand` makes of them.
    """

    def __init__(
        self,
        members: Floats,
        weights: Floats,
        k: int,
        weight: str,
        metric: Metric,
        expand: Callable[[Floats], Floats],
    ) -> None:
        self.members, self.weights, self.k, self.weight = members, weights, k, weight
        self.blocks, self.expand = build_blocks(members, metric), expand

    def values(self, points: Floats) -> Floats:
        values, size = np.empty(len(points)), _LIST_CELLS // self.k
        for start in range(0, len(points), size):
            part, lists = points[start : start + size], new_lists(min(size, len(points) - start), self.k)
            weights = tighten(self.blocks, part, lists, weight=self.weight)[0]
            same = lists[:, 0] == 0
            weights[same] = self.weights[self._neighbours(part[same], 1)[1][:, 0]]
            values[start : start + size] = weights
        return values

    def explain(self, points: Floats) -> tuple[Floats, Floats]:
        """The usual point is the median of the nearest other members, as some of those are outliers too."""
        usual = self.expand(points).copy()
        lists, neighbours = self._neighbours(points, min(self.k + 1, len(self.members)))
        for at, (distances, rows) in enumerate(zip(lists, neighbours, strict=True)):
            if len(others := rows[(distances > 0) & (rows >= 0)]):
                usual[at] = np.median(self.expand(self.members[others]), axis=0)
        return usual, blame(direction(self.expand(points), usual))

    def _neighbours(self, points: Floats, count: int) -> tuple[Floats, Ints]:
        lists, rows = new_lists(len(points), count), np.full((len(points), count), -1)
        if len(points):
            tighten(self.blocks, points, lists, rows=rows)
        return lists, rows
