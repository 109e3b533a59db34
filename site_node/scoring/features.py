"""Turns a table's rows into points of an agreed feature space."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from anomaly_math.columns.scaling import scale_into
from anomaly_math.runtime.kernel import Floats
from protocol.errors import InputError
from protocol.listing import some_of
from protocol.messages.columns import CategoryColumn, FeatureSpace, NumberColumn, match_key
from site_node.tables.table import Table, Text


def layout(table: Table, space: FeatureSpace) -> Iterator[tuple[NumberColumn | CategoryColumn, str, slice]]:
    """Each column of the space, with the table's name for it and its features."""
    names = {match_key(name): name for name in table.names}
    lacking = [column.name for column in space.columns if match_key(column.name) not in names]
    if ignored := [name for name in lacking if match_key(name) in map(match_key, table.ignored)]:
        raise InputError(f"The model needs {_some(ignored)}. Leave out --ignore, or fit again with it.")
    if lacking:
        problem = f"lacks columns that are needed: {_some(lacking)}. Add them, or fit again with --ignore"
        raise InputError(
            f"{table.source} {problem}. It has {_some(list(table.names))}.", public=f"The table {problem}."
        )
    start = 0
    for column in space.columns:
        yield column, names[match_key(column.name)], slice(start, start + column.width)
        start += column.width


def missing_cells(table: Table, space: FeatureSpace) -> Counter[str]:
    """How many cells take the mean, in each column of the space that has any."""
    gaps: Counter[str] = Counter()
    if len(table):
        blank = dict(zip(table.number_names, np.isnan(table.numbers).T, strict=True))
        for column, name, _ in layout(table, space):
            gaps[column.name] = int(
                np.count_nonzero(blank[name] if name in blank else table.texts[name].codes < 0)
            )
    return +gaps


def encode_rows(table: Table, space: FeatureSpace, out: Floats | None = None) -> Floats:
    points = np.empty((len(table), space.width)) if out is None else out
    if not len(table) and not table.names:
        return points
    number_places = {name: place for place, name in enumerate(table.number_names)}
    routes, terms = [], []
    for column, name, features in layout(table, space):
        if isinstance(column, CategoryColumn):
            _encode_category(_text(table, name), column, points[:, features])
        elif name in number_places:
            routes.append((number_places[name], features.start))
            terms.append((column.mean, column.centre, column.scale))
        elif len(table):
            raise _wrong_kind(table, name, "text", "numbers")
    if routes:
        scale_into(points, table.numbers, np.array(routes), np.array(terms))
    return points


def typical_point(space: FeatureSpace) -> Floats:
    """The mean over all sites."""
    parts = [
        [(column.mean - column.centre) / column.scale] if column.kind == "number" else [*column.shares, 0.0]
        for column in space.columns
    ]
    return np.concatenate(parts)


def _text(table: Table, name: str) -> Text:
    if name in table.texts:
        return table.texts[name]
    if np.isnan(table.numbers[:, table.number_names.index(name)]).all():
        return Text(np.full(len(table), -1, np.int32), ())
    raise _wrong_kind(table, name, "numbers", "categories")


def _encode_category(text: Text, column: CategoryColumn, features: Floats) -> None:
    rare = len(column.levels)
    places = {match_key(level): place for place, level in enumerate(column.levels)}
    # The last entry serves code -1, a missing cell.
    feature_of_row = np.array([*(places.get(match_key(level), rare) for level in text.levels), 0])[text.codes]
    features[:] = 0
    features[np.arange(len(features)), feature_of_row] = np.where(feature_of_row == rare, column.rare, 1)
    features[text.codes < 0] = [*column.shares, 0]


def _wrong_kind(table: Table, name: str, found: str, wanted: str) -> InputError:
    problem = f"column {name!r} holds {found}, but {wanted} are needed."
    return InputError(f"{table.source}: {problem}", public=f"The {problem}")


def _some(names: list[str]) -> str:
    return some_of(list(map(repr, names)), 8)
