"""Reads a file, an array or a data frame into a table.

The readers in `formats` and `frames` yield batches of untyped columns (`batch`). `cells` makes numbers or
text of them, the same way for every source, and `assemble` builds the tables.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Any

import numpy as np

from protocol.errors import InputError
from protocol.limits import MAX_MAGNITUDE
from protocol.messages.columns import TableOptions
from site_node.tables.assemble import joined, tables
from site_node.tables.batch import Batch, BatchSource, CellError, Wanted, column_names
from site_node.tables.cells.census import may_be_numbers, verdicts
from site_node.tables.cells.kinds import magnitude
from site_node.tables.frames.arrays import array_batches, as_array
from site_node.tables.frames.pandas_frames import pandas_batches
from site_node.tables.frames.records import record_batches
from site_node.tables.remarks import tell_owner, told_at_end
from site_node.tables.table import Table

_COMPRESSIONS = {".gz", ".bz2", ".xz"}
_FORMATS = {".csv", ".tsv", ".tab", ".psv", ".txt", ".data", ".dat", ".json", ".jsonl", ".ndjson", ".npy"}
_FORMATS |= {".release"}
_FORMATS |= {".parquet", ".pq", ".arrow", ".feather", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_FORMATS |= {".db", ".sqlite", ".sqlite3", ".sas7bdat", ".xpt", ".sav", ".zsav", ".dta", ".arff"}


def site_name(path: str | os.PathLike[str]) -> str:
    """The file's name without its format and compression extensions."""
    name = PurePath(path)
    for extensions in (_COMPRESSIONS, _FORMATS):
        if name.suffix.lower() in extensions:
            name = PurePath(name.stem)
    return name.name


def read_table(
    source: object, options: TableOptions, name: str = "table", *, only: Collection[str] | None = None
) -> Table:
    """`source` is a path, an array, a list of rows or of dicts, or a pandas, polars or Arrow table.

    `name` stands in messages for a source that has no path. With `only`, every column but those and the
    id is ignored, so nothing in it can cause an error.
    """
    if isinstance(source, Table):
        return source
    wanted, name = Wanted(options, only=only), source_name(source, name)
    with errors_named(name):
        table = _whole(source, wanted, name)
    tell_owner(name, table.remarks)
    return table


def read_chunks(
    source: object,
    options: TableOptions,
    name: str = "table",
    *,
    numbers: Collection[str] = (),
    texts: Collection[str] = (),
    usual: TableOptions | None = None,
) -> Iterator[Table]:
    """The rows of `read_table`, in order, as one or more tables. A file is never held whole.

    `numbers` and `texts` are a model's columns. They keep their kind however few the rows, and a fault in
    any other column is then no error. `usual` is how its training tables were read: their id column serves
    if `options` name none, and after a decimal comma a point needs proof. Other columns take their kind
    from their first rows. An error may come after some chunks.
    """
    if isinstance(source, Table):
        yield source.with_columns(options.optional)
        return
    name = source_name(source, name)
    with errors_named(name):
        for table in told_at_end(_tables(source, Wanted(options, numbers, texts, usual), name), name):
            yield table.with_columns(options.optional)


def source_name(source: object, otherwise: str) -> str:
    if isinstance(source, BatchSource):
        return str(source)
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else otherwise


def source_batches(source: object, wanted: Wanted) -> Iterator[Batch]:
    return map(Batch.dense, _batches(source, wanted) or array_batches(as_array(source), wanted))


def _whole(source: object, wanted: Wanted, name: str) -> Table:
    wanted.whole = True
    if isinstance(source, str | os.PathLike) and not os.path.isfile(os.path.expanduser(source)):
        return joined(list(_tables(source, wanted, name)))  # a pipe can be read only once
    # The first rows nearly always tell each column's kind. Where they may not, all the rows decide.
    with suppress(CellError):
        parts = list(_tables(source, wanted, name))
        several, table = len(parts) > 1, joined(parts)
        if not (several and may_be_numbers(table, wanted)):
            return table
        del table
    wanted.whole = False
    wanted.verdicts = verdicts(source_batches(source, wanted), wanted)
    return joined(list(_tables(source, wanted, name)))


def _tables(source: object, wanted: Wanted, name: str) -> Iterable[Table]:
    batches = _batches(source, wanted)
    if batches is None:
        array = as_array(source)
        if (table := _in_place(array, wanted, name)) is not None:
            return [table]
        batches = array_batches(array, wanted)
    return tables(batches, wanted, name)


def _batches(source: Any, wanted: Wanted) -> Iterator[Batch] | None:
    """None for an array. A library is imported only by a source that needs it."""
    if isinstance(source, BatchSource):
        return source.batches(wanted)
    if isinstance(source, str | os.PathLike):
        from site_node.tables.formats.files import file_batches

        return file_batches(os.path.expanduser(source), wanted)
    if isinstance(source, list | tuple) and source and isinstance(source[0], Mapping):
        return record_batches(source, wanted)
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
    if kinds & {("pandas", "Series"), ("polars", "Series")}:
        return _batches(source.to_frame(), wanted)
    if ("polars", "LazyFrame") in kinds:
        return _batches(source.collect(), wanted)
    if ("pandas", "DataFrame") in kinds:
        return pandas_batches(source, wanted)
    if kinds & {("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")}:
        from site_node.tables.formats.arrow import table_batches

        return table_batches(source, wanted)
    if ("pyspark", "DataFrame") in kinds:
        raise InputError(
            "a Spark DataFrame serves only farflung.top, farflung.fit and farflung.score. "
            "Use one of them, or collect it with toPandas()."
        )
    return None


def _in_place(array: np.ndarray[Any, Any], wanted: Wanted, name: str) -> Table | None:
    """An array of sound numbers that no option touches is used as it is."""
    if array.dtype.kind not in "fiub" or wanted.id is not None or wanted.options.missing:
        return None
    names = tuple(column_names(wanted.position_names(array.shape[1])))
    if any(map(wanted.skips, names)) or wanted.texts.intersection(names) or magnitude(array) > MAX_MAGNITUDE:
        return None
    return Table(name, names, names, np.ascontiguousarray(array, np.float64), from_array=True)


@contextmanager
def errors_named(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}", public=f"in the table, {error.public}") from error.__cause__
