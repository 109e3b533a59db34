"""Why a row stands out: the columns with the largest part of its distance, in the table's own units."""

import math

import numpy as np

from anomaly_math.kernel import Floats, Ints
from anomaly_math.neighbours import new_lists, tighten, tighten_by_all_pairs, weigh
from protocol.errors import ProtocolError
from protocol.limits import MAX_BATCH_CELLS
from protocol.messages.columns import CategoryColumn, FeatureSpace, NumberColumn, Reason
from protocol.messages.top import Definition, Explain, Explanation, Explanations
from site_node.features import layout, typical_point
from site_node.job import SiteJob, answer
from site_node.tables.table import Table

_MOST_REASONS = 3
_LEAST_SHARE = 0.1  # of the distance, for any reason but the first
_FEWEST_FOR_INDEX = 16  # for fewer rows, comparing all pairs is quicker than building the index


@answer.register
def explain(request: Explain, job: SiteJob) -> Explanations:
    rows = np.array(request.rows, np.int64)
    if (rows >= len(job.table)).any():
        raise ProtocolError("asked about a row that this site does not have")
    size = max(MAX_BATCH_CELLS // max(request.definition.k, job.space.width), 1)
    batches = (
        _explain(job, rows[start : start + size], request.definition) for start in range(0, len(rows), size)
    )
    return Explanations(rows=tuple(each for batch in batches for each in batch))


def reasons_for(
    table: Table, space: FeatureSpace, rows: Ints, points: Floats, usual_points: Floats, blame: Floats
) -> list[tuple[Reason, ...]]:
    """`blame` holds each feature's part of the distance from a row to what is usual for it."""
    columns = list(layout(table, space))
    by_column = np.add.reduceat(blame, [features.start for _, _, features in columns], axis=1)
    shares = by_column / np.maximum(by_column.sum(axis=1, keepdims=True), 1e-300)
    leading = np.argsort(-shares, axis=1, kind="stable")[:, :_MOST_REASONS]
    number_places = {name: place for place, name in enumerate(table.number_names)}

    def reason(at: int, place: int) -> Reason:
        column, name, features = columns[place]
        if name in number_places:
            number = table.numbers[rows[at], number_places[name]]
            value: float | str | None = None if math.isnan(number) else float(number)
        else:
            value = table.texts[name].cell(rows[at])
        usual = _in_own_units(column, usual_points[at, features])
        return Reason(column=column.name, value=value, usual=usual, share=round(shares[at, place], 2))

    return [
        tuple(
            reason(at, place)
            for rank, place in enumerate(places)
            if shares[at, place] > (_LEAST_SHARE if rank else 0)
        )
        for at, places in enumerate(leading.tolist())
    ]


def nearest_rows(job: SiteJob, points: Floats, count: int, skip: Ints) -> tuple[Floats, Ints]:
    """Each point's `count` nearest distances at this site, and the rows that they lead to, or -1."""
    lists, neighbours = new_lists(len(points), count), np.full((len(points), count), -1)
    if len(points) >= _FEWEST_FOR_INDEX or "blocks" in vars(job):
        tighten(job.blocks, points, lists, skip=skip, rows=neighbours)
    else:
        tighten_by_all_pairs(job.points, points, lists, skip=skip, rows=neighbours)
    return lists, neighbours


def _explain(job: SiteJob, rows: Ints, definition: Definition) -> list[Explanation]:
    """Compares each row with its nearest rows at this site, or with all sites' mean if there are too few."""
    points, others = job.points[rows], len(job.points) - 1
    count = max(min(max(definition.k, job.min_group), others), 1)
    lists, neighbours = nearest_rows(job, points, count, skip=rows)
    usual, blame, typical = np.empty_like(points), np.empty_like(points), typical_point(job.space)[None]
    for at, point in enumerate(points):
        around = job.points[neighbours[at]] if others >= job.min_group else typical
        differences = around - point
        usual[at] = around[0] + (around - around[0]).mean(axis=0)
        blame[at] = _parts_of_distance(differences)
    reasons = reasons_for(job.table, job.space, rows, points, usual, blame)
    weights = weigh(lists[:, : definition.k], definition.weight)
    return [
        Explanation(
            row=row,
            id=job.table.ids.cell(row) if job.table.ids else None,
            local_weight=weights[at] if others >= definition.k else None,
            reasons=reasons[at],
        )
        for at, row in enumerate(rows.tolist())
    ]


def _parts_of_distance(differences: Floats) -> Floats:
    """Splits the sum of the distances among the features, in proportion to their squares."""
    units = differences / max(np.abs(differences).max(), 1e-300)
    squares = units * units
    parts: Floats = (squares / np.sqrt(np.maximum(squares.sum(axis=1, keepdims=True), 1e-300))).sum(axis=0)
    return parts


def _in_own_units(column: NumberColumn | CategoryColumn, features: Floats) -> float | str | None:
    if isinstance(column, CategoryColumn):
        return column.levels[features[:-1].argmax()] if features[:-1].any() else None
    value = float(features[0] * column.scale + column.centre)
    spread = column.deviation or abs(value)
    if not math.isfinite(value) or abs(value) <= 1e-9 * spread:
        return 0.0 if math.isfinite(value) else None
    # Three significant digits, or more where the column varies only in later ones.
    return round(value, 2 - math.floor(math.log10(min(abs(value), 10 * spread))))
