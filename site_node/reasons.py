"""Why a row stands out: the columns with the largest part of its distance, in the table's own units."""

import math

import numpy as np

from anomaly_math.kernel import Floats, Ints
from anomaly_math.neighbours import new_lists, tighten, tighten_by_all_pairs, weigh
from protocol.errors import ProtocolError
from protocol.messages.columns import CategoryColumn, FeatureSpace, NumberColumn, Reason, match_key
from protocol.messages.top import Definition, Explain, Explanation, Explanations
from site_node.features import layout, typical_point
from site_node.job import SiteJob, answer
from site_node.tables.table import Table

_MOST_REASONS = 3
_LEAST_SHARE = 0.1  # of the distance, for any reason but the first
_BATCH_CELLS = 1 << 19
_FEWEST_FOR_INDEX = 16  # for fewer rows, comparing all pairs is quicker than building the index


@answer.register
def explain(request: Explain, job: SiteJob) -> Explanations:
    rows = np.array(request.rows, np.int64)
    if (rows >= len(job.table)).any():
        raise ProtocolError("asked about a row that this site does not have")
    neighbours = min(max(request.definition.k, job.min_group), len(job.table) + 1)
    size = max(_BATCH_CELLS // (neighbours * job.space.width), 1)
    if len(rows) >= _FEWEST_FOR_INDEX:
        _ = job.blocks  # one index then serves all the batches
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
    leading_shares = np.take_along_axis(shares, leading, axis=1).tolist()

    def reason(at: int, place: int, share: float) -> Reason:
        column, name, features = columns[place]
        if name in number_places:
            number = table.numbers.item(rows[at], number_places[name])
            value: float | str | None = None if math.isnan(number) else number
        else:
            value = table.texts[name].cell(rows[at])
        usual = _in_own_units(column, usual_points[at, features])
        return Reason(column=column.name, value=value, usual=usual, share=round(share, 2))

    def reasons(at: int, places: list[int]) -> tuple[Reason, ...]:
        found = [
            reason(at, place, share)
            for place, share in zip(places, leading_shares[at], strict=True)
            if share > (0 if place == places[0] else _LEAST_SHARE)
        ]
        return tuple(each for each in found if not _is_usual(each))

    return [reasons(at, places) for at, places in enumerate(leading.tolist())]


def _is_usual(reason: Reason) -> bool:
    """Neighbours that differ among themselves add distance, but that is no reason for this row."""
    if isinstance(reason.value, str) and isinstance(reason.usual, str):
        return match_key(reason.value) == match_key(reason.usual)
    return reason.value == reason.usual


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
    around = job.points[neighbours] if others >= job.min_group else typical_point(job.space)[None, None]
    differences = around - points[:, None]
    usual = _usual(job.space, points, around[:, 0] + (around - around[:, :1]).mean(axis=1))
    reasons = reasons_for(job.table, job.space, rows, points, usual, _parts_of_distance(differences))
    weights = weigh(lists[:, : definition.k], definition.weight).tolist()
    return [
        Explanation(
            row=row,
            id=job.table.ids.cell(row) if job.table.ids else None,
            local_weight=weights[at] if others >= definition.k else None,
            reasons=reasons[at],
        )
        for at, row in enumerate(rows.tolist())
    ]


def _usual(space: FeatureSpace, points: Floats, nearby: Floats) -> Floats:
    """The neighbours of an extreme number are extreme too, so there the mean over all sites says more."""
    numbers = np.concatenate([[column.kind == "number"] * column.width for column in space.columns])
    overall = typical_point(space)
    return np.where(numbers & (np.abs(points - overall) > np.abs(points - nearby)), overall, nearby)


def _parts_of_distance(differences: Floats) -> Floats:
    """Splits each row's sum of distances among the features, in proportion to their squares.

    `differences` is (rows, neighbours, features).
    """
    squares = (differences / np.maximum(np.abs(differences).max(axis=(1, 2), keepdims=True), 1e-300)) ** 2
    lengths = np.sqrt(np.maximum(squares.sum(axis=2), 1e-300))
    parts: Floats = np.einsum("rnf,rn->rf", squares, 1 / lengths)
    return parts


def _in_own_units(column: NumberColumn | CategoryColumn, features: Floats) -> float | str | None:
    if isinstance(column, CategoryColumn):
        return column.levels[features[:-1].argmax()] if features[:-1].any() else None
    value = features.item(0) * column.scale + column.centre
    spread = column.deviation or abs(value)
    if not math.isfinite(value) or abs(value) <= 1e-9 * spread:
        return 0.0 if math.isfinite(value) else None
    # Three significant digits, or more where the column varies only in later ones.
    return round(value, 2 - math.floor(math.log10(min(abs(value), 10 * spread))))
