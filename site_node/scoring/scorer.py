"""Scores a table's rows by either kind of model, and explains the flagged ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from anomaly_math.clustering.uniform import Groups
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring.missing_categories import BlanksForgiven
from anomaly_math.scoring.rules import Fenced, Neighbours, Rule, Vote
from anomaly_math.scoring.solving_set import AgainstSolvingSet
from protocol.messages.columns import FeatureSpace, Reason
from protocol.messages.model import FederatedModel, SolvingSet
from site_node.scoring.features import coded_rows, encode_rows, expanded, metric_of, typical_point
from site_node.scoring.reasons import reasons_for
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table

_BLOCK_CELLS = 1 << 21
_EXPLAINED_AT_ONCE = 256
_HIGHEST_SCORE = 1e300


@dataclass(frozen=True)
class FlaggedRow:
    """`row` counts the site's data rows from 0. `point` is the row in the model's feature space."""

    site: str
    row: int
    id: str | None
    score: float
    reasons: tuple[Reason, ...]
    point: Floats = field(repr=False, compare=False)
    labels: dict[str, str | None] = field(default_factory=dict, compare=False)

    def as_dict(self) -> dict[str, Any]:
        plain = {key: value for key, value in vars(self).items() if key != "point"}
        return plain | {"reasons": [reason.model_dump() for reason in self.reasons]}


class Scorer:
    def __init__(self, model: FederatedModel | SolvingSet) -> None:
        self.space, self.level, self.rule = model.space, max(model.level, 1e-300), rule_of(model)
        self.encode = coded_rows if isinstance(model, SolvingSet) else encode_rows

    def scores(self, table: Table, site: str | None = None) -> Floats:
        """Finite, and above 1 for a flagged row."""
        scores = np.empty(len(table))
        for rows, points in point_blocks(table, self.space, self.encode):
            with np.errstate(over="ignore"):
                scores[rows] = np.minimum(self.rule.scores(points, self.level), _HIGHEST_SCORE)
        return scores

    def flagged(
        self, table: Table, scores: Floats, site: str, first_row: int = 0, limit: int | None = None
    ) -> Iterator[FlaggedRow]:
        """The flagged rows of a chunk that starts at `first_row`, worst first."""
        rows, numbers = np.flatnonzero(scores > 1), table.row_numbers(first_row)
        rows = rows[np.argsort(-scores[rows], kind="stable")[:limit]]
        for start in range(0, len(rows), _EXPLAINED_AT_ONCE):
            some = rows[start : start + _EXPLAINED_AT_ONCE]
            for row, point, reasons in zip(some.tolist(), *self._explain(table, some), strict=True):
                id_ = table.ids.cell(row) if table.ids else None
                yield FlaggedRow(site, numbers[row], id_, float(scores[row]), reasons, point)

    def _explain(self, table: Table, rows: Ints) -> tuple[Floats, list[tuple[Reason, ...]]]:
        some = take_rows(table, rows)
        points, explained = encode_rows(some, self.space), self.rule.explain(self.encode(some, self.space))
        return points, reasons_for(table, self.space, rows, points, *explained)


def point_blocks(
    table: Table, space: FeatureSpace, encode: Callable[[Table, FeatureSpace], Floats] = encode_rows
) -> Iterator[tuple[slice, Floats]]:
    """The table's points, a bounded block at a time. An empty table has its columns checked too."""
    size = max(_BLOCK_CELLS // space.width, 1)
    for start in range(0, max(len(table), 1), size):
        rows = slice(start, start + size)
        yield rows, encode(take_rows(table, rows), space)


def rule_of(model: FederatedModel | SolvingSet) -> Rule:
    model = model.model_copy(deep=True)  # kernels would be compiled again for read-only arrays
    if isinstance(model, SolvingSet):
        k, weight, expand = model.definition.k, model.definition.weight, partial(expanded, space=model.space)
        return AgainstSolvingSet(model.points, model.weights, k, weight, metric_of(model.space), expand)
    rule, columns = _combined(model), model.space.columns
    firsts = accumulate((column.width for column in columns), initial=0)
    categories = [
        (first, np.array(column.shares))
        for column, first in zip(columns, firsts, strict=False)
        if column.kind == "category" and len(column.levels) > 1
    ]
    centroids = np.concatenate([member.model.centroids for member in model.members])
    return BlanksForgiven(rule, centroids, categories) if categories else rule


def _combined(model: FederatedModel) -> Rule:
    weights = np.array([member.weight for member in model.members])
    if model.combine == "vote":
        return Vote(groups_of(model), weights)
    stretches = np.array([member.stretch for member in model.members])
    rule = Neighbours(groups_of(model), weights, stretches, model.whitening, model.crowd)
    fences = model.fences
    return Fenced(rule, typical_point(model.space), fences.reaches, fences.height) if fences else rule


def groups_of(model: FederatedModel) -> list[Groups]:
    return [Groups(each.model.centroids, each.model.radii, each.model.counts) for each in model.members]
