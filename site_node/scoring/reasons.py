"""Why a row stands out: the columns with the largest part of its distance, in the table's own units."""

import math

import numpy as np
from numpy.typing import ArrayLike

from anomaly_math.runtime.kernel import Floats, Ints
from protocol.limits import MAX_MAGNITUDE
from protocol.messages.columns import CategoryColumn, FeatureSpace, NumberColumn, Reason, match_key
from site_node.scoring.features import layout
from site_node.tables.table import Table

Cell = float | str | None

_MOST_REASONS = 3
_LEAST_SHARE = 0.1  # of the distance, for any reason but the first


def reasons_for(
    table: Table,
    space: FeatureSpace,
    rows: Ints,
    points: Floats,
    usual_points: Floats,
    blame: Floats,
    basis: ArrayLike = "similar",
) -> list[tuple[Reason, ...]]:
    """`blame` holds each feature's part of the distance from a row to what is usual for it.

    `basis` says what the usual points are: one `Basis`, or one for each of their entries.
    """
    columns = list(layout(table, space))
    starts = [features.start for _, _, features in columns]
    usual = np.column_stack([_in_own_units(each, usual_points[:, features]) for each, _, features in columns])
    bases = np.broadcast_to(basis, usual_points.shape)[:, starts]
    return reasons_by_column(table, space, rows, usual, np.add.reduceat(blame, starts, axis=1), bases)


def reasons_by_column(
    table: Table, space: FeatureSpace, rows: Ints, usual: Floats, blame: Floats, basis: ArrayLike
) -> list[tuple[Reason, ...]]:
    """The arrays have an entry for each row and column of the space.

    A usual number is in the table's own units. A usual category is its place among the levels, or -1.
    """
    columns, bases = list(layout(table, space)), np.broadcast_to(basis, usual.shape)
    shares = blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-300)
    leading = np.argsort(-shares, axis=1, kind="stable")[:, :_MOST_REASONS]
    shares = np.take_along_axis(shares, leading, axis=1)
    named = shares > np.where(np.arange(shares.shape[1]), _LEAST_SHARE, 0)
    found: list[list[Reason]] = [[] for _ in rows]
    for rank in range(shares.shape[1]):
        for place in set(leading[named[:, rank], rank].tolist()):
            column, name, _ = columns[place]
            which = np.flatnonzero(named[:, rank] & (leading[:, rank] == place))
            values = _cells(table, name, rows[which])
            usuals = _as_cells(column, usual[which, place])
            parts = shares[which, rank].round(2).tolist()
            for at, value, typical, share in zip(which.tolist(), values, usuals, parts, strict=True):
                if not _same(value, typical):  # neighbours that differ among themselves add distance too
                    kind = bases[at, place].item()
                    found[at].append(
                        Reason(column=column.name, value=value, usual=typical, share=share, basis=kind)
                    )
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


def _in_own_units(column: NumberColumn | CategoryColumn, features: Floats) -> Floats:
    if isinstance(column, CategoryColumn):
        return np.where(features[:, :-1].any(axis=1), features[:, :-1].argmax(axis=1), -1.0)
    with np.errstate(over="ignore"):
        return features[:, 0] * column.scale + column.centre


def _as_cells(column: NumberColumn | CategoryColumn, usual: Floats) -> list[Cell]:
    if isinstance(column, CategoryColumn):
        return [None if place < 0 else column.levels[int(place)] for place in usual.tolist()]
    if not column.deviation:
        return [column.mean] * len(usual)
    values = np.clip(usual, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    sizes = np.abs(values)
    values[sizes <= 1e-9 * min(column.deviation, 1)] = 0  # what rounding left of a zero
    # Three significant digits, or more where the column varies only in later ones. A year keeps all four.
    digits = 2 - np.floor(np.log10(np.clip(sizes, 1e-320, 10 * column.deviation)))
    digits = np.where(sizes < 1e4, np.maximum(digits, 0), digits)
    return list(map(round, values.tolist(), digits.astype(int).tolist()))
