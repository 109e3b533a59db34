"""Between a table and the `neighbours` rule: its rows as cells, and the rule made from a model."""

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring.axes import Axes
from anomaly_math.scoring.cells import BLANK, Categories, Cells
from anomaly_math.scoring.mixture import Mixture
from anomaly_math.scoring.neighbours import Masses, Neighbours, Yardstick
from protocol.messages.columns import FeatureSpace
from protocol.messages.model import FederatedModel, Member
from protocol.messages.neighbours import Neighbourhood, Parts
from site_node.scoring.features import category_codes, layout, number_places
from site_node.tables.table import Table


def numbers_of(table: Table, space: FeatureSpace) -> Floats:
    """In the order of the space, and in the table's own units."""
    places = number_places(table, space)
    return table.numbers.take(places, axis=1) if len(table) else np.empty((0, len(space.numbers)))


def codes_of(table: Table, space: FeatureSpace) -> Ints:
    codes, first = np.empty((len(table), len(space.categories)), np.int64), 0
    named = [(column, name) for column, name, _ in layout(table, space) if column.kind == "category"]
    for place, (column, name) in enumerate(named):
        own = category_codes(table, name, column)
        codes[:, place], first = np.where(own < 0, BLANK, first + own), first + column.width
    return codes


def cells_of(table: Table, space: FeatureSpace, axes: Axes) -> Cells:
    return Cells(axes.points(numbers_of(table, space)), codes_of(table, space))


def categories_of(space: FeatureSpace) -> Categories:
    return Categories.of(space.spreads)


def mixture_of(parts: Parts, space: FeatureSpace) -> Mixture:
    parts = parts.model_copy(deep=True)  # kernels would be compiled again for read-only arrays
    return Mixture(parts.shares, parts.centres, parts.roots, parts.values, categories_of(space))


def neighbours_of(found: Neighbourhood, space: FeatureSpace, member: Member | None) -> Neighbours:
    """For rows of this member's site, or with None, of any."""
    groups = Masses(found.masses, found.centres.copy(), found.values, found.whitening.copy())
    mixture, ones = mixture_of(found.parts, space), np.ones(len(found.stretches))
    if member is None or member.affinities is None:
        return Neighbours(groups, mixture, found.fences, ones, found.stretches, Yardstick(*found.anywhere))
    stretches = member.stretch * ones
    return Neighbours(groups, mixture, found.fences, member.affinities, stretches, Yardstick(*found.at_site))


def centroids_of(model: FederatedModel, member: Member) -> Floats:
    """In the feature space. Under `neighbours` they are stored on the axes."""
    if model.neighbourhood is None:
        return member.model.centroids
    centroids, space, axes = member.model.centroids, model.space, Axes(**dict(model.neighbourhood.axes))
    numbers, width = space.numbers, len(space.numbers)
    moved = centroids.copy()
    with np.errstate(over="ignore"):
        moved[:, :width] = (axes.numbers(centroids[:, :width]) - [each.centre for each in numbers]) / [
            each.scale for each in numbers
        ]
    is_value = np.repeat(
        [each.kind == "category" for each in space.columns], [e.width for e in space.columns]
    )
    return moved[:, np.argsort(np.argsort(is_value, kind="stable"))].clip(-1e300, 1e300)
