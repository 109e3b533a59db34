"""Splits one table into sites, by the column that names each row's site.

The rows are dealt out before their columns are typed, so each site reads as a file of its own would:
one may write kg and another lb.
"""

import copy
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from protocol.limits import MAX_SPLIT_SITES
from protocol.messages.columns import TableOptions, match_key
from site_node.tables.assemble import column_for, tables
from site_node.tables.batch import Batch, BatchSource, CellError, Cells, Column, Wanted
from site_node.tables.cells.kinds import ColumnReader
from site_node.tables.read import errors_named, source_batches, source_name
from site_node.tables.table import Text


def labelled_batches(source: object, column: str, wanted: Wanted) -> Iterator[tuple[Batch, Text]]:
    """Each batch, and its rows' sites. The column is ignored from then on, unless a model measures it."""
    key, written = match_key(column), copy.copy(wanted)
    written.texts, written.ignored = wanted.texts | {key}, wanted.ignored - {key}
    written.only = wanted.only and wanted.only | {key}
    reader = ColumnReader(column, Wanted(TableOptions(text=(column,))))
    for batch in source_batches(source, written):
        name = column_for("--site", column, batch)
        cells = batch.columns[name]
        assert cells is not None
        sites = reader.read(cells, batch)
        assert isinstance(sites, Text)
        if (sites.codes < 0).any():
            place = batch.place(int(sites.codes.argmin()))
            raise InputError(f"{place} names no site in column {name}. Fill it in, or remove the row.")
        needed = key in wanted.known or key == wanted.id
        yield batch if needed else replace(batch, columns=batch.columns | {name: None}), sites


def check_site_count(count: int, column: str) -> None:
    if count > MAX_SPLIT_SITES:
        raise InputError(
            f"column {column} has over {MAX_SPLIT_SITES} values, which is the limit for --site. "
            "Name the column that says where each row is from."
        )


def in_site_order(spellings: set[str]) -> list[str]:
    """Each site once, whatever the order of the rows: site 2 comes before site 10."""
    names = {match_key(name): name for name in sorted(spellings, reverse=True)}
    return [
        names[key] for key in sorted(names, key=lambda key: re.sub(r"\d+", lambda n: n[0].zfill(20), key))
    ]


class Split:
    """One reading serves all the sites, for as long as they ask with the same options."""

    def __init__(self, source: object, column: str) -> None:
        self.source, self.column, self.name = source, column, source_name(source, "the table")
        self._asked: object = None
        self._spellings: set[str] = set()
        self._batches: dict[str, list[Batch]] = {}

    def sites(self, options: TableOptions) -> dict[str, "SiteRows"]:
        with errors_named(self.name):
            self._read(Wanted(options))
            if not self._spellings:
                raise InputError("there are no rows to split into sites.")
        return {site: SiteRows(self, site) for site in in_site_order(self._spellings)}

    def batches_of(self, site: str, wanted: Wanted) -> list[Batch]:
        self._read(wanted)
        return self._batches.get(match_key(site)) or self._batches[""]

    def _read(self, wanted: Wanted) -> None:
        asked = wanted.options, wanted.usual, wanted.known, wanted.only
        if asked == self._asked:
            return
        self._asked, self._spellings, self._batches = None, set(), defaultdict(list, {"": []})
        start, last_site = 0, ""
        for batch, sites in labelled_batches(self.source, self.column, wanted):
            self._spellings.update(sites.levels)
            check_site_count(len(set(map(match_key, self._spellings))), self.column)
            self._batches[""] = [_some_rows(batch, np.arange(0), 0)]  # for a site that has no rows
            for last_site, rows in rows_by_site(sites).items():
                self._batches[last_site].append(_some_rows(batch, rows, start))
            start += len(sites.codes)
        ending = self._batches[last_site]
        if len(ending) == 1 and len(ending[0].places) == 1 and ending[0].by_hand:
            with suppress(CellError):  # a last row that is a site of its own may be the total
                deque(tables(source_batches(self.source, wanted), wanted, self.name), maxlen=0)
        self._asked = asked


@dataclass(frozen=True)
class SiteRows(BatchSource):
    """One site's rows, as a source for `read_table`. They keep their numbers in the whole table."""

    split: Split
    site: str

    def __str__(self) -> str:
        return f"{self.split.name}, site {self.site}"

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return iter(self.split.batches_of(self.site, wanted))

    def numbers(self, options: TableOptions) -> NDArray[np.int64]:
        found = (batch.source_rows for batch in self.batches(Wanted(options)))
        return np.concatenate([rows for rows in found if rows is not None])


def rows_by_site(sites: Text) -> dict[str, NDArray[np.int64]]:
    """By each site's match key, in the order of their last rows."""
    keys, of_level = np.unique(list(map(match_key, sites.levels)), return_inverse=True)
    codes = of_level[sites.codes]
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(keys)).cumsum())
    found = [(key, rows) for key, rows in zip(keys.tolist(), groups, strict=False) if len(rows)]
    return dict(sorted(found, key=lambda each: each[1][-1]))


def _some_rows(batch: Batch, rows: NDArray[np.int64], start: int) -> Batch:
    def of_column(column: Column | None) -> Column | None:
        if not isinstance(column, Cells):
            return None if column is None else column[rows]
        held, codes = np.unique(column.codes[rows], return_inverse=True)
        return replace(column, codes=codes.astype(np.int32), levels=[column.levels[i] for i in held.tolist()])

    columns = {name: of_column(column) for name, column in batch.columns.items()}
    places = batch.places
    chosen = places.start + rows * places.step if isinstance(places, range) else np.asarray(places)[rows]
    return replace(batch, columns=columns, places=chosen, source_rows=start + rows)
