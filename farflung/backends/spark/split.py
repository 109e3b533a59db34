"""One table on Spark as several sites. A job reads it once, and each site takes its own rows."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from farflung.backends.spark.parts import Part, take
from farflung.backends.spark.reading import Origin, Reader, Stretch, stretches
from farflung.backends.spark.spread_table import SpreadTable, spread, spread_stretches
from protocol.errors import InputError
from protocol.messages.columns import TableOptions, match_key
from site_node.tables.batch import Batch, BatchSource, Wanted
from site_node.tables.read import errors_named, read_chunks, source_name
from site_node.tables.split import check_site_count, in_site_order, labelled_batches
from site_node.tables.table import Table, Text

Chunks = Callable[..., Iterator[Table]]

_SITE = "\0site"  # the column that carries each row's site from the reader to the split


@dataclass(frozen=True)
class SpreadSplit:
    source: Any
    column: str

    def reader(self, chunks: Chunks) -> Reader:
        return Reader(source_name(self.source, "the table"), partial(_with_sites, chunks, self.column))

    def sites(self, session: Any, options: TableOptions) -> dict[str, "SpreadSite"]:
        reader = self.reader(partial(_no_columns, options))
        found = stretches(session, self.source, reader).flatMap(_spellings).distinct().collect()
        if any(isinstance(each, InputError) for each in found):
            spread(session, self.source, reader, [])  # raises the first, with its place in the whole file
        if not found:
            raise InputError(f"{reader.name}: there are no rows to split into sites.")
        names = in_site_order(set(found))
        with errors_named(reader.name):
            check_site_count(len(names), self.column)
        return {name: SpreadSite(self, name) for name in names}


@dataclass(frozen=True)
class SpreadSite:
    split: SpreadSplit
    site: str


class SplitReading:
    """A job's one reading of the table, which its sites ask for from several threads."""

    def __init__(self, session: Any, cached: list[Any]) -> None:
        self._session, self._cached, self._lock = session, cached, threading.Lock()
        self._whole: SpreadTable | None = None

    def of(self, site: SpreadSite, chunks: Chunks) -> SpreadTable:
        reader = site.split.reader(chunks)
        with self._lock:
            self._whole = self._whole or spread(self._session, site.split.source, reader, self._cached)
        own = self._whole.parts.map(partial(_rows_of, match_key(site.site)))
        return spread_stretches(own, reader.name, self._cached)


@dataclass(frozen=True)
class _Labelled(BatchSource):
    """Passes a piece's batches on, and keeps the sites of the last. Each batch becomes one chunk."""

    source: Any
    column: str
    name: str
    sites: list[Text] = field(default_factory=list)

    def __str__(self) -> str:
        return self.name

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        for batch, sites in labelled_batches(self.source, self.column, wanted):
            check_site_count(len(set(map(match_key, sites.levels))), self.column)
            self.sites[:] = [sites]
            yield batch


def _with_sites(chunks: Chunks, column: str, source: Any, name: str) -> Iterator[Table]:
    labelled = _Labelled(source, column, name)
    for table in chunks(labelled, name=name):
        sites = labelled.sites[0] if len(table) else Text(np.empty(0, np.int32), ())
        yield replace(table, names=(*table.names, _SITE), texts=table.texts | {_SITE: sites})


def _no_columns(options: TableOptions, source: Any, name: str) -> Iterator[Table]:
    """As for a model that needs none of the columns, so that only the sites can be at fault."""
    return (table.narrowed(()) for table in read_chunks(source, options, name, texts=[_SITE]))


def _spellings(stretch: Stretch) -> list[Any]:
    found = stretch.content
    return [InputError(str(found))] if isinstance(found, InputError) else list(found.texts[_SITE].levels)


def _rows_of(key: str, part: Part) -> Stretch:
    sites = part.table.texts[_SITE]
    codes = [code for code, level in enumerate(sites.levels) if match_key(level) == key]
    table = replace(part.table, source_rows=part.rows)
    table = table.narrowed(name for name in table.names if name != _SITE)
    return Stretch(
        Origin("", int(part.rows[0])), 0, 0, take(table, np.flatnonzero(np.isin(sites.codes, codes)))
    )
