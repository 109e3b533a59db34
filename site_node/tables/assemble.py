"""Builds a table from each batch, and one table from many."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from protocol.messages.columns import column_and_token, match_key
from site_node.tables.batch import Batch, Column, Wanted
from site_node.tables.cells.kinds import ColumnReader, as_cells, marks_of, recoded, trimmed
from site_node.tables.layout.footer import Footer
from site_node.tables.table import Mark, Table, Text

_WIDE = 32


def tables(batches: Iterable[Batch], wanted: Wanted, source: str) -> Iterator[Table]:
    """At least one table, and an empty one only if there are no rows at all."""
    readers: dict[str, ColumnReader] = {}
    footer = Footer()
    empty: Table | None = Table(source, (), (), np.empty((0, 0)))
    marks: frozenset[str] = frozenset()
    for batch in batches:
        marks = marks or marks_of(batch, wanted)
        table = _table(replace(batch, marks=marks), wanted, readers, source)
        footer.add(table, batch)
        if len(table):
            empty = None
            yield table
        elif empty is not None:
            empty = table
    footer.check(joined)
    if empty is not None:
        yield empty


def _table(batch: Batch, wanted: Wanted, readers: dict[str, ColumnReader], source: str) -> Table:
    id_name = _id_name(batch, wanted)
    if not readers:
        _check_named(batch, wanted)
    ids, texts, numbers, ignored = None, {}, {}, []
    for name, column in batch.columns.items():
        if column is None or name == batch.index != id_name:
            ignored.append(name)
            continue
        if name == id_name:
            cells = as_cells(column)
            ids = recoded(cells.codes, trimmed(cells, batch, name))
            continue
        if name not in readers:
            readers[name] = ColumnReader(name, wanted)
        values = _read(readers[name], column, batch)
        if isinstance(values, Text):
            texts[name] = values
        else:
            numbers[name] = values
    matrix = (
        _scattered(numbers, batch) if batch.sparse else _side_by_side([*numbers.values()], len(batch.places))
    )
    names = tuple(name for name in batch.columns if name in numbers or name in texts)
    table = Table(
        source, names, tuple(numbers), matrix, texts, ids, id_name, tuple(ignored), batch.from_array
    )
    units = {name: unit for name in numbers if (unit := readers[name].unit)}
    decimal = wanted.options.decimal or _only_mark(batch.marks or [readers[name].mark for name in numbers])
    remarks = Counter(
        {
            (name, kind): cells
            for name in names
            if not readers[name].unused
            for kind, cells in readers[name].remarks.items()
            if cells
        }
    )
    return replace(
        table,
        units=units,
        decimal=decimal,
        source_rows=batch.source_rows,
        remarks=remarks,
        footer_rows=wanted.options.footer_rows,
    )


def _read(reader: ColumnReader, column: Column, batch: Batch) -> NDArray[Any] | Text:
    if (rows := batch.sparse.get(reader.name)) is None:
        return reader.read(column, batch)
    values = reader.read(column, replace(batch, places=np.asarray(batch.places)[rows]))
    if not isinstance(values, Text):
        return values
    codes = np.full(len(batch.places), -1, np.int32)
    codes[rows] = values.codes
    return replace(values, codes=codes)


def _scattered(columns: dict[str, NDArray[Any]], batch: Batch) -> NDArray[np.float64]:
    matrix = np.full((len(batch.places), len(columns)), np.nan)
    for place, (name, values) in enumerate(columns.items()):
        matrix[batch.sparse.get(name, slice(None)), place] = values
    return matrix


def _side_by_side(columns: Sequence[NDArray[Any]], rows: int) -> NDArray[np.float64]:
    """In a wide table, one column at a time would miss the cache at every cell."""
    matrix = np.empty((rows, len(columns)))
    step = 1 if len(columns) < _WIDE else _WIDE
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        matrix[:, start : start + step] = some[0][:, None] if step == 1 else np.array(some, np.float64).T
    return matrix


def _check_named(batch: Batch, wanted: Wanted) -> None:
    """An option for a misspelt column would do nothing, unseen."""
    options = wanted.options
    named = [("--text", name) for name in options.text if not wanted.known]
    named += [("--number", name) for name in options.number if not wanted.known]
    named += [("--missing", name) for name, _ in map(column_and_token, options.missing) if name]
    for flag, name in named:
        if not wanted.skips(name) and match_key(name) not in map(match_key, options.optional):
            column_for(flag, name, batch)


def _only_mark(marks: Iterable[str | None]) -> Mark | None:
    found = set(marks) - {None}
    return "." if found == {"."} else "," if found == {","} else None


def _id_name(batch: Batch, wanted: Wanted) -> str | None:
    if wanted.options.id is None:
        index = batch.index if batch.index and not wanted.skips(batch.index) else None
        return next((name for name in batch.columns if match_key(name) == wanted.id), index)
    return column_for("--id", wanted.options.id, batch)


def column_for(flag: str, asked: str, batch: Batch) -> str:
    for name in batch.columns:
        if match_key(name) == match_key(asked):
            return name
    problem = f"there is no column {asked!r} for {flag}."
    listed = ", ".join(list(batch.columns)[:30]) + ", ..." * (len(batch.columns) > 30)
    raise InputError(f"{problem} The columns are {listed}.", public=problem)


def joined(parts: list[Table]) -> Table:
    """Empties `parts` as it goes, so that the rows are not held twice."""
    if len(parts) == 1:
        return parts[0]
    last = parts[-1]
    # A column without a name appears only in the parts where it holds something.
    widest = max(parts, key=lambda part: len(part.names))
    names = tuple(dict.fromkeys(name for part in (widest, *parts) for name in part.names))
    lengths = [len(part) for part in parts]
    texts = {
        name: _joined_text([part.texts.get(name) for part in parts], lengths)
        for name in names
        if any(name in part.texts for part in parts)
    }
    ids = _joined_text([part.ids for part in parts], lengths) if last.ids else None
    places = {name: i for i, name in enumerate(name for name in names if name not in texts)}
    ignored = tuple(dict.fromkeys(name for part in parts for name in part.ignored))
    units = {name: unit for part in parts for name, unit in part.units.items() if name in places}
    remarks = reduce(add, (part.remarks for part in parts))
    last = replace(last, units=units, decimal=_only_mark(part.decimal for part in parts), remarks=remarks)
    if numbered := [part.source_rows for part in parts if part.source_rows is not None]:
        last = replace(last, source_rows=np.concatenate(numbered))
    numbers = np.empty((sum(lengths), len(places)))
    stop = len(numbers)
    while parts:
        part = parts.pop()
        rows, stop = numbers[stop - len(part) : stop], stop - len(part)
        if part.number_names == tuple(places)[: (width := len(part.number_names))]:
            rows[:, :width], rows[:, width:] = part.numbers, np.nan
            continue
        rows[:] = np.nan
        for name, column in zip(part.number_names, part.numbers.T, strict=True):
            if name in places:
                rows[:, places[name]] = column
    return replace(
        last, names=names, number_names=tuple(places), numbers=numbers, texts=texts, ids=ids, ignored=ignored
    )


def _joined_text(parts: Sequence[Text | None], lengths: Sequence[int]) -> Text:
    places: dict[str, int] = {}
    codes = []
    for part, length in zip(parts, lengths, strict=True):
        new = [places.setdefault(level, len(places)) for level in (part.levels if part else ())]
        codes.append(np.array([*new, -1], np.int32)[part.codes if part else np.full(length, -1)])
    return Text(np.concatenate(codes), list(places), any(part and part.is_date for part in parts))
