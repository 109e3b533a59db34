"""Turns a table's rows into points of an agreed feature space."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from anomaly_math.columns.scaling import scale_into
from anomaly_math.runtime.kernel import Floats, Ints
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
    routes, terms = [], []
    places = iter(number_places(table, space))
    for column, name, features in layout(table, space):
        if isinstance(column, CategoryColumn):
            _encode_category(category_codes(table, name, column), column, points[:, features])
        elif len(table):
            routes.append((next(places), features.start))
            terms.append((column.mean, column.centre, column.scale))
    if routes:
        scale_into(points, table.numbers, np.array(routes), np.array(terms))
    return points


def number_places(table: Table, space: FeatureSpace) -> list[int]:
    """Where each number column of the space is in `table.numbers`. An empty table may lack some."""
    places = {name: place for place, name in enumerate(table.number_names)}
    names = [name for column, name, _ in layout(table, space) if column.kind == "number"]
    if len(table) and (wrong := [name for name in names if name not in places]):
        raise _wrong_kind(table, wrong[0], "text", "numbers")
    return [places[name] for name in names if name in places]


def category_codes(table: Table, name: str, column: CategoryColumn) -> Ints:
    """Each cell's place among the levels, with one past the last for any other value, and -1 if missing."""
    text = _text(table, name)
    places = {match_key(level): place for place, level in enumerate(column.levels)}
    codes: Ints = np.array([*(places.get(match_key(each), len(places)) for each in text.levels), -1])
    return codes[text.codes]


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


def _encode_category(codes: Ints, column: CategoryColumn, features: Floats) -> None:
    features[:] = 0
    features[np.arange(len(features)), codes] = np.where(codes == len(column.levels), column.rare, 1)
    features[codes < 0] = [*column.shares, 0]


def _wrong_kind(table: Table, name: str, found: str, wanted: str) -> InputError:
    problem = f"column {name!r} holds {found}, but {wanted} are needed."
    return InputError(f"{table.source}: {problem}", public=f"The {problem}")


def _some(names: list[str]) -> str:
    return some_of(list(map(repr, names)), 8)
