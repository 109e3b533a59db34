"""Reads Arrow tables, and so Parquet and Feather files and polars frames.

Arrow's own `to_numpy`, `array` and `scalar` import pandas where it is installed, which takes longer
than reading most files, so the buffers are read directly.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import (
    Batch,
    Cells,
    Column,
    Wanted,
    as_duration,
    batch_rows,
    check_width,
    column_names,
    listed,
)
from site_node.tables.frames.frame_index import Level, with_index
from site_node.tables.frames.saved_frame import SavedFrame


def parquet_batches(stream: BinaryIO, wanted: Wanted) -> Iterator[Batch]:
    from pyarrow import parquet

    with _errors_of("Parquet"):
        file = parquet.ParquetFile(
            stream, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True
        )
        check_width(file.metadata.num_columns)
        parts = file.iter_batches(batch_rows(file.metadata.num_columns))
        yield from _batches(file.schema_arrow, file.metadata.num_rows, parts, wanted)


def feather_batches(stream: io.BufferedReader, wanted: Wanted) -> Iterator[Batch]:
    """An Arrow file, or the stream form, which has no footer."""
    is_stream = not stream.peek(6).startswith(b"ARROW1")
    with _errors_of("Arrow"):
        file = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(stream)
        check_width(len(file.schema))
        yield from table_batches(file.read_all(), wanted)


def table_batches(source: Any, wanted: Wanted) -> Iterator[Batch]:
    table = _from_polars(source) if hasattr(source, "to_arrow") else source
    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    return _batches(table.schema, len(table), table.to_batches(batch_rows(table.num_columns)), wanted)


@contextmanager
def _errors_of(form: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise InputError(
            f"this {form} file has a column type that Arrow cannot read, such as a 128-bit integer. "
            "Save that column as text."
        ) from error
    except (pa.ArrowException, OSError) as error:  # a wrong checksum is the latter
        raise InputError(f"this {form} file is damaged or cut short. Export or copy it again.") from error


def _from_polars(frame: Any) -> pa.Table:
    """Arrow has no 128-bit integers, so they come as their digits."""
    return frame.cast(
        {name: str for name, kind in frame.schema.items() if str(kind) in ("Int128", "UInt128")}
    ).to_arrow()


def _batches(
    schema: pa.Schema, rows: int, parts: Iterable[pa.RecordBatch], wanted: Wanted
) -> Iterator[Batch]:
    start, frame = 0, SavedFrame.of(schema, rows)
    for part in parts:
        yield _batch(pa.Table.from_batches([part]), start, frame, wanted)
        start += len(part)
    if not start:
        yield _batch(pa.Table.from_batches([], schema), 0, frame, wanted)


def _batch(table: pa.Table, start: int, frame: SavedFrame, wanted: Wanted) -> Batch:
    rows = range(start, start + len(table))
    levels: list[Level] = [(label, to_column(table[field], True)) for field, label in frame.index.items()]
    if frame.counter:
        label, counted = frame.counter
        part = counted[rows.start : rows.stop]
        levels.append((label, np.arange(part.start, part.stop, part.step)))
    table = table.drop_columns(list(frame.index))
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns: dict[str, Column | None] = {}
    for name, field, column in zip(
        column_names(table.column_names, wanted), table.schema, table.columns, strict=True
    ):
        is_category = pa.types.is_dictionary(field.type) or field.name in frame.categories
        as_written = is_category or wanted.as_written(name)
        try:
            columns[name] = None if wanted.skips(name) else to_column(column, as_written, is_category)
        except (ValueError, OverflowError) as error:  # such as a list of times in a zone that only Java knows
            problem = f"column {name} holds values that cannot be read. Save it as text, or --ignore it."
            raise InputError(problem) from error
    return with_index(Batch(columns, rows), levels, wanted)


def to_column(column: pa.ChunkedArray, as_written: bool = False, is_category: bool = False) -> Column:
    kind, types = column.type, pa.types
    if types.is_dictionary(kind) and types.is_timestamp(kind.value_type):
        return to_column(column.cast(kind.value_type))
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if (types.is_floating(kind) or types.is_integer(kind)) and not as_written:
        return np.concatenate([_values(chunk, np.nan) for chunk in column.chunks if len(chunk)])
    if types.is_decimal(kind) or (types.is_temporal(kind) and not types.is_duration(kind)):
        column = _as_strings(column)
        if types.is_decimal(kind) and not as_written:
            return to_column(column.cast(pa.float64()))
    elif types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        ticks = column.cast(pa.int64()).to_pylist()
        return Cells.of_text(["" if each is None else as_duration(each / per_second) for each in ticks])
    elif types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return Cells.of(column.to_pylist())
    coded = (column if types.is_dictionary(kind) else column.dictionary_encode()).combine_chunks()
    levels = coded.dictionary
    values = listed(_values(levels, np.nan)) if types.is_floating(levels.type) else levels.to_pylist()
    return Cells.coded(_values(coded.indices, np.int64(-1)), values, as_written, is_category)


def _as_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Java names time zones that Arrow does not know, such as Z and GMT+8. The instant is the same in UTC."""
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        if not pa.types.is_timestamp(column.type):
            raise
        return column.cast(pa.timestamp(column.type.unit)).cast(pa.string())


def _values(array: pa.Array, gap: Any) -> NDArray[Any]:
    letter = (
        "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    )
    validity, data = array.buffers()
    start, stop = array.offset, array.offset + len(array)
    values = np.frombuffer(data, f"{letter}{array.type.byte_width}", stop)[start:]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=stop, bitorder="little")[start:]
    return np.where(valid, values, gap)
