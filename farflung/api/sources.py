"""Turns whatever a caller passes as SOURCES into sites."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from coordinator.sites import Sites
from farflung.api.table_arguments import Several, TableArguments
from farflung.backends.embedded import EmbeddedSites
from farflung.backends.spark import is_frame, spark_sites
from protocol.errors import InputError
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.columns import TableOptions
from site_node.tables.read import site_name
from site_node.tables.table import Table


@contextmanager
def as_sites(sources: Any, min_group: int = DEFAULT_MIN_GROUP, spark: str | None = None) -> Iterator[Sites]:
    """`sources` is one table, a list of tables, a dict of them by site name, or connected sites."""
    if isinstance(sources, Sites):
        yield sources
        return
    if not isinstance(min_group, int) or min_group < 1:
        raise InputError(f"min_group must be a whole number, 1 or more, not {min_group!r}.")
    named = name_sources(sources)
    if spark or any(map(is_frame, named.values())):
        with spark_sites(named, spark, min_group) as sites:
            yield sites
    else:
        yield EmbeddedSites(named, min_group)


def name_sources(sources: Any) -> dict[str, Any]:
    if isinstance(sources, Mapping):
        names, tables = [str(name) for name in sources], list(sources.values())
    else:
        several = isinstance(sources, list | tuple) and all(map(_is_table, sources))
        tables = list(sources) if several else [sources]
        shapes: set[tuple[int, ...]] = {getattr(each, "shape", ()) for each in tables}
        if len(shapes) == 1 and len(shape := shapes.pop()) == 1 and 1 < shape[0] < len(tables):
            raise InputError(
                f"Are these {len(tables)} arrays rows, or sites of one column? "
                "Pass rows as one array (np.stack), or sites as a dict."
            )
        names = [
            site_name(each) if _is_path(each) else f"site{place}" for place, each in enumerate(tables, 1)
        ]
        if len(set(names)) < len(names):  # north/export.csv and south/export.csv
            names = [
                f"{Path(each).absolute().parent.name}/{name}" if _is_path(each) else name
                for name, each in zip(names, tables, strict=True)
            ]
    if not tables:
        raise InputError("No table was given.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"Two tables would both be site {name!r}. Give each file once, under a name of its own."
        )
    return dict(zip(names, tables, strict=True))


def table_options(**given: Any) -> TableOptions:
    """Options as people pass them: None for the default, and one name where a list is due."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() & TableArguments.__annotations__.keys():
        kind, value = get_args(TableArguments.__annotations__[name])[0], options[name]
        if kind == Several:
            options[name] = tuple(map(str, [value] if isinstance(value, str | int | float) else value))
        elif kind == str | None:
            options[name] = str(value)
    try:
        return TableOptions(**options)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such option" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"{first['loc'][0]}: {problem}.") from None


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_table(source: Any) -> bool:
    """Tells a list of tables from a list of rows."""
    if isinstance(source, Sequence) and not isinstance(source, str):
        return not source or isinstance(source[0], list | tuple | Mapping)
    return (
        _is_path(source) or isinstance(source, Table) or hasattr(source, "shape") or hasattr(source, "schema")
    )
