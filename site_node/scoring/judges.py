"""Each kind of model, ready to score a block of a table's rows and to explain them."""

from functools import partial
from itertools import accumulate

import numpy as np

from anomaly_math.clustering.uniform import Groups
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring import format1
from anomaly_math.scoring.axes import Axes
from anomaly_math.scoring.missing_categories import BlanksForgiven
from anomaly_math.scoring.rules import Rule, Vote
from anomaly_math.scoring.solving_set import AgainstSolvingSet
from protocol.messages.columns import FeatureSpace, Reason
from protocol.messages.model import FederatedModel, Member, SolvingSet
from protocol.messages.neighbours import Neighbourhood
from site_node.scoring.features import (
    coded_rows,
    coordinates,
    encode_rows,
    expanded,
    metric_of,
    typical_point,
)
from site_node.scoring.neighbours import cells_of, neighbours_of
from site_node.scoring.reasons import reasons_by_column, reasons_for
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table


class ByCells:
    """The `neighbours` rule, for rows of one member's site or of any."""

    def __init__(self, found: Neighbourhood, space: FeatureSpace, member: Member | None) -> None:
        self.space, self.axes, self.rule = (
            space,
            Axes(**dict(found.axes)),
            neighbours_of(found, space, member),
        )
        self.width = len(space.columns) + len(found.stretches)

    def scores(self, table: Table, level: float) -> Floats:
        return self.rule.scores(cells_of(table, self.space, self.axes), level)

    def reasons(self, table: Table, rows: Ints) -> list[tuple[Reason, ...]]:
        usual, blame, wrong = self.rule.explain(cells_of(take_rows(table, rows), self.space, self.axes))
        width, order = len(self.space.numbers), coordinates(self.space)
        usual[:, :width] = self.axes.numbers(usual[:, :width])
        usual[:, width:][:, [not each.levels for each in self.space.categories]] = -1
        basis = np.where(wrong, "expected", "similar")
        return reasons_by_column(table, self.space, rows, usual[:, order], blame[:, order], basis)


class ByPoints:
    """A rule over points of the feature space: the vote, a solving set, or `neighbours` of format 1."""

    def __init__(self, model: FederatedModel | SolvingSet) -> None:
        model = model.model_copy(deep=True)  # kernels would be compiled again for read-only arrays
        self.space = model.space
        self.width = len(self.space.columns) if isinstance(model, SolvingSet) else self.space.width
        self.encode = coded_rows if isinstance(model, SolvingSet) else encode_rows
        self.rule = _solving_set(model) if isinstance(model, SolvingSet) else _forgiving(model)

    def scores(self, table: Table, level: float) -> Floats:
        return self.rule.scores(self.encode(table, self.space), level)

    def reasons(self, table: Table, rows: Ints) -> list[tuple[Reason, ...]]:
        some = take_rows(table, rows)
        explained = self.rule.explain(self.encode(some, self.space))
        return reasons_for(table, self.space, rows, encode_rows(some, self.space), *explained)


def _solving_set(model: SolvingSet) -> Rule:
    k, weight, expand = model.definition.k, model.definition.weight, partial(expanded, space=model.space)
    return AgainstSolvingSet(model.points, model.weights, k, weight, metric_of(model.space), expand)


def _forgiving(model: FederatedModel) -> Rule:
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
    groups = [Groups(**dict(member.model)) for member in model.members]
    weights, stretches = np.array([(member.weight, member.stretch) for member in model.members]).T
    if model.combine == "vote":
        return Vote(groups, weights)
    rule, fences = format1.Neighbours(groups, weights, stretches, model.whitening, model.crowd), model.fences
    return format1.Fenced(rule, typical_point(model.space), fences.reaches, fences.height) if fences else rule
