"""Turns whatever a caller passes as SOURCES into sites."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from coordinator.sites import Sites
from farflung.api.table_arguments import ReadingArguments, Several, TableArguments
from farflung.backends.embedded import EmbeddedSites
from farflung.backends.owned import Output
from farflung.backends.spark import is_frame
from protocol.errors import InputError
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.columns import TableOptions
from site_node.tables.formats.database import Query, queried
from site_node.tables.read import site_name
from site_node.tables.split import Split
from site_node.tables.table import Table

_OF_SOURCES = ("site", "query", "password_file")  # they say where the rows are, and never go to a site


@dataclass(frozen=True)
class Unopened:
    """A command's files, which its job opens together with the table options."""

    sources: list[Any]
    min_group: int
    spark: str | None


@contextmanager
def as_sites(
    sources: Any,
    min_group: int = DEFAULT_MIN_GROUP,
    spark: str | None = None,
    table: TableArguments | None = None,
    output: Output = None,
) -> Iterator[Sites]:
    """`sources` is one table, a list of tables, a dict of them by site name, or connected sites.

    Spark checks the folder `output` before it asks a cluster for executors.
    """
    table = table or {}
    if isinstance(sources, Sites):
        if given := [name.replace("_", "-") for name in _OF_SOURCES if table.get(name) is not None]:
            raise InputError(f"--{given[0]} is not for a cluster: each site's operator says what it reads.")
        yield sources
        return
    if isinstance(sources, Unopened):
        sources, min_group, spark = sources.sources, sources.min_group, sources.spark
    if not isinstance(min_group, int) or min_group < 1:
        raise InputError(f"min_group must be a whole number, 1 or more, not {min_group!r}.")
    named, options = name_sources(sources, table), table_options(**table)
    site = site_column(table, len(named))
    if spark or any(map(is_frame, named.values())):
        from farflung.backends.spark.sites import spark_sites

        with spark_sites(named, spark, min_group, site, options, output) as sites:
            yield sites
        return
    if site is not None:
        (source,) = named.values()
        named = Split(source, site).sites(options)
    yield EmbeddedSites(named, min_group)


def site_column(table: TableArguments, tables: int) -> str | None:
    if (site := table.get("site")) is None:
        return None
    if tables != 1:
        raise InputError(f"--site splits one table, and {tables} were given. Without it, each is a site.")
    return str(site)


def with_query(tables: Iterable[Any], table: ReadingArguments) -> list[Any]:
    """Each database among the tables becomes the query's rows."""
    query, password_file = table.get("query"), table.get("password_file")
    tables = [queried(each, query, password_file) for each in tables]
    if (query or password_file) and not any(isinstance(each, Query) for each in tables):
        raise InputError(
            f"--{'query' if query else 'password-file'} needs a database: a URL such as "
            "postgresql://user@host/name, or a SQLite file that exists."
        )
    return tables


def name_sources(sources: Any, table: ReadingArguments) -> dict[str, Any]:
    if isinstance(sources, Mapping):
        names, tables = [str(name) for name in sources], with_query(sources.values(), table)
    else:
        several = isinstance(sources, list | tuple) and all(map(_is_table, sources))
        tables = with_query(sources if several else [sources], table)
        shapes: set[tuple[int, ...]] = {getattr(each, "shape", ()) for each in tables}
        if len(shapes) == 1 and len(shape := shapes.pop()) == 1 and 1 < shape[0] < len(tables):
            raise InputError(
                f"Are these {len(tables)} arrays rows, or sites of one column? "
                "Pass rows as one array (np.stack), or sites as a dict."
            )
        paths = [each.path if isinstance(each, Query) else _is_path(each) and each for each in tables]
        names = [site_name(path) if path else f"site{place}" for place, path in enumerate(paths, 1)]
        if len(set(names)) < len(names):  # north/export.csv and south/export.csv
            names = [
                f"{Path(path).absolute().parent.name}/{name}" if path else name
                for name, path in zip(names, paths, strict=True)
            ]
    if not tables:
        raise InputError("No table was given.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"Two tables would both be site {name!r}. Give each file once, under a name of its own."
        )
    return dict(zip(names, tables, strict=True))


def named_by_place(sources: Any, table: TableArguments) -> set[str]:
    """The names, such as site1, that only number tables which came without one."""
    sources = sources.sources if isinstance(sources, Unopened) else sources
    if isinstance(sources, Mapping | Sites) or table.get("site") is not None:
        return set()
    tables = sources if isinstance(sources, list | tuple) and all(map(_is_table, sources)) else [sources]
    names = [site_name(each) if _is_path(each) else None for each in tables]
    return {f"site{place}" for place in range(1, len(names) + 1)} - set(names)


def table_options(**given: Any) -> TableOptions:
    """Options as people pass them: None for the default, and one name where a list is due."""
    options = {name: value for name, value in given.items() if value is not None and name not in _OF_SOURCES}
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
