"""Why a row stands out: the columns with the largest part of its distance, in the table's own units."""

import math

import numpy as np

from anomaly_math.kernel import Floats, Ints
from anomaly_math.neighbours import new_lists, tighten, tighten_by_all_pairs, weigh
from protocol.errors import ProtocolError
from protocol.limits import MAX_MAGNITUDE
from protocol.messages.columns import CategoryColumn, FeatureSpace, NumberColumn, Reason, match_key
from protocol.messages.top import Definition, Explain, Explanation, Explanations
from site_node.features import layout, typical_point
from site_node.job import SiteJob, answer
from site_node.tables.table import Table

Cell = float | str | None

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
    shares = np.take_along_axis(shares, leading, axis=1)
    named = shares > np.where(np.arange(shares.shape[1]), _LEAST_SHARE, 0)
    found: list[list[Reason]] = [[] for _ in rows]
    for rank in range(shares.shape[1]):
        for place in set(leading[named[:, rank], rank].tolist()):
            column, name, features = columns[place]
            which = np.flatnonzero(named[:, rank] & (leading[:, rank] == place))
            values = _cells(table, name, rows[which])
            usuals = _in_own_units(column, usual_points[which, features])
            parts = shares[which, rank].round(2).tolist()
            for at, value, usual, share in zip(which.tolist(), values, usuals, parts, strict=True):
                if not _same(value, usual):  # neighbours that differ among themselves add distance too
                    found[at].append(Reason(column=column.name, value=value, usual=usual, share=share))
    return list(map(tuple, found))


def _cells(table: Table, name: str, rows: Ints) -> list[Cell]:
    if name in table.texts:
        return list(map(table.texts[name].cell, rows.tolist()))
    numbers = table.numbers[rows, table.number_names.index(name)].tolist()
    return [None if math.isnan(number) else number for number in numbers]


def _same(value: Cell, usual: Cell) -> bool:
    if isinstance(value, str) and isinstance(usual, str):
        return match_key(value) == match_key(usual)
    return value == usual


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


def _in_own_units(column: NumberColumn | CategoryColumn, features: Floats) -> list[Cell]:
    if isinstance(column, CategoryColumn):
        return [column.levels[shares.argmax()] if shares.any() else None for shares in features[:, :-1]]
    with np.errstate(over="ignore"):
        values = np.clip(features[:, 0] * column.scale + column.centre, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    sizes = np.abs(values)
    values[sizes <= 1e-9 * column.deviation] = 0  # what rounding left of a zero
    # Three significant digits, or more where the column varies only in later ones.
    digits = 2 - np.floor(np.log10(np.clip(sizes, 1e-320, 10 * column.deviation or np.inf)))
    return list(map(round, values.tolist(), digits.astype(int).tolist()))
