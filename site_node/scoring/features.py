"""Turns a table's rows into points of an agreed feature space."""

from collections import Counter
from collections.abc import Iterator
from itertools import count

import numpy as np

from anomaly_math.columns.scaling import scale_into
from anomaly_math.neighbours.metric import FIRST_LEVEL, MISSING, OTHER, Metric, new_metric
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
        remedy = "Add them, count them as missing with --optional, or fit again with --ignore"
        problem = f"lacks columns that are needed: {_some(lacking)}. {remedy}"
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


def coded_rows(table: Table, space: FeatureSpace, out: Floats | None = None) -> Floats:
    """The points of `top`: a coordinate for each number, then a code for each category."""
    points = np.empty((len(table), len(space.columns))) if out is None else out
    if not len(table) and not table.names:
        return points
    routes = list(zip(number_places(table, space), count()))
    if routes and len(table):
        terms = [(column.mean, column.centre, column.scale) for column in space.numbers]
        scale_into(points, table.numbers, np.array(routes), np.array(terms))
    named = [(column, name) for column, name, _ in layout(table, space) if column.kind == "category"]
    for place, (column, name) in enumerate(named, start=len(space.numbers)):
        codes = np.append(FIRST_LEVEL + np.arange(len(column.levels)), [OTHER, MISSING])
        points[:, place] = codes[category_codes(table, name, column)]
    return points


def metric_of(space: FeatureSpace) -> Metric:
    return new_metric(space.spreads)


def coordinates(space: FeatureSpace) -> Ints:
    """Where each column of the space is in a coded point."""
    return np.argsort(np.argsort([column.kind == "category" for column in space.columns], kind="stable"))


def expanded(points: Floats, space: FeatureSpace) -> Floats:
    """Coded points with each category spread over its features, so that their distances are Euclidean."""
    if not space.categories:
        return points
    features, start = np.zeros((len(points), space.width)), 0
    for column, place in zip(space.columns, coordinates(space), strict=True):
        if column.kind == "category":
            _spread(points[:, place].astype(np.int64), column, features[:, start : start + column.width])
        else:
            features[:, start] = points[:, place]
        start += column.width
    return features


def encode_rows(table: Table, space: FeatureSpace) -> Floats:
    return expanded(coded_rows(table, space), space)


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


def blank_point(space: FeatureSpace) -> Floats:
    """The coded point of a row whose cells are all missing, which is the mean over all sites."""
    means = [(column.mean - column.centre) / column.scale for column in space.numbers]
    return np.array(means + [MISSING] * len(space.categories), float)


def typical_point(space: FeatureSpace) -> Floats:
    """The mean over all sites, as features."""
    point: Floats = expanded(blank_point(space)[None], space)[0]
    return point


def _text(table: Table, name: str) -> Text:
    if name in table.texts:
        return table.texts[name]
    if np.isnan(table.numbers[:, table.number_names.index(name)]).all():
        return Text(np.full(len(table), -1, np.int32), ())
    raise _wrong_kind(table, name, "numbers", "categories")


def _spread(codes: Ints, column: CategoryColumn, features: Floats) -> None:
    named = np.flatnonzero(codes >= FIRST_LEVEL)
    features[named, codes[named] - FIRST_LEVEL] = 1
    features[codes == OTHER, -1] = column.rare
    features[codes == MISSING, :-1] = column.shares


def _wrong_kind(table: Table, name: str, found: str, wanted: str) -> InputError:
    problem = f"column {name!r} holds {found}, but {wanted} are needed."
    return InputError(f"{table.source}: {problem}", public=f"The {problem}")


def _some(names: list[str]) -> str:
    return some_of(list(map(repr, names)), 8)
