"""Reads Arrow tables, and so Parquet files and polars frames.

Arrow's own `to_numpy`, `array` and `scalar` import pandas where it is installed, which takes longer
than reading most files, so the buffers are read directly.
"""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import BATCH_CELLS, Batch, Cells, Column, Wanted, column_names

_PANDAS_INDEX = "__index_level_0__"


def parquet_batches(stream: BinaryIO, wanted: Wanted) -> Iterator[Batch]:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
        parts = file.iter_batches(BATCH_CELLS // max(file.metadata.num_columns, 1) + 1)
        yield from _batches(file.schema_arrow, parts, wanted)
    except pa.ArrowException as error:
        raise InputError("this Parquet file is damaged or cut short. Export or copy it again.") from error


def table_batches(source: Any, wanted: Wanted) -> Iterator[Batch]:
    table = source.to_arrow() if hasattr(source, "to_arrow") else source
    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    return _batches(table.schema, table.to_batches(BATCH_CELLS // max(table.num_columns, 1) + 1), wanted)


def _batches(schema: pa.Schema, parts: Iterable[pa.RecordBatch], wanted: Wanted) -> Iterator[Batch]:
    start = 0
    for part in parts:
        yield _batch(pa.Table.from_batches([part]), start, wanted)
        start += len(part)
    if not start:
        yield _batch(pa.Table.from_batches([], schema), 0, wanted)


def _batch(table: pa.Table, start: int, wanted: Wanted) -> Batch:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    index = _PANDAS_INDEX if _PANDAS_INDEX in table.column_names else None
    columns: dict[str, Column | None] = {}
    for name, column in zip(column_names(table.column_names), table.columns, strict=True):
        if wanted.skips(name):
            columns[name] = None
        else:
            as_written = wanted.as_written(name) or name == index
            columns[name] = to_column(column, as_written, pa.types.is_dictionary(column.type))
    return Batch(columns, range(start, start + len(table)), index=index)


def to_column(column: pa.ChunkedArray, as_written: bool = False, is_category: bool = False) -> Column:
    kind, types = column.type, pa.types
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if (types.is_floating(kind) or types.is_integer(kind)) and not as_written:
        return np.concatenate([_values(chunk, np.nan) for chunk in column.chunks if len(chunk)])
    if types.is_decimal(kind) or (types.is_temporal(kind) and not types.is_duration(kind)):
        column = column.cast(pa.string())
        if types.is_decimal(kind) and not as_written:
            return to_column(column.cast(pa.float64()))
    elif types.is_duration(kind):
        return Cells.of(column.cast(pa.duration("us"), safe=False).to_pylist())
    elif types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return Cells.of(column.to_pylist())
    coded = (column if types.is_dictionary(kind) else column.dictionary_encode()).combine_chunks()
    return Cells.coded(_values(coded.indices, np.int64(-1)), coded.dictionary.to_pylist(), is_category)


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
