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
    columns, bases = list(layout(table, space)), np.broadcast_to(basis, usual_points.shape)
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
                    kind = bases[at, features.start].item()
                    found[at].append(
                        Reason(column=column.name, value=value, usual=usual, share=share, basis=kind)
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
