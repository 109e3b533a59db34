"""Reads a file, an array or a data frame into a table."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from protocol.errors import InputError
from protocol.messages.columns import TableOptions, match_key
from site_node.tables.table import Table, Text

_EXTENSIONS = {".csv", ".tsv", ".txt", ".data", ".dat", ".gz", ".parquet", ".xlsx", ".jsonl", ".npy"}


def site_name(path: str | os.PathLike[str]) -> str:
    """The file's name without its format and compression extensions."""
    name = Path(Path(path).name)
    while name.suffix.lower() in _EXTENSIONS:
        name = Path(name.stem)
    return str(name)


def read_table(source: object, options: TableOptions, name: str = "table") -> Table:
    if isinstance(source, Table):
        return source
    columns: dict[str, Any]
    is_path = isinstance(source, str | os.PathLike)
    if is_path:
        name = str(source)
        columns = _csv(name, options)
    elif hasattr(source, "columns"):
        columns = {str(c): np.asarray(source[c]) for c in source.columns}  # type: ignore[index]
    else:
        array = np.ascontiguousarray(source, dtype=np.float64)
        array = array[:, None] if array.ndim == 1 else array
        names = tuple(f"c{i + 1}" for i in range(array.shape[1]))
        if options == TableOptions():
            return Table(name, names, names, array, from_array=True)
        columns = dict(zip(names, array.T, strict=True))
    rows = len(next(iter(columns.values())))
    ignored = tuple(c for c in columns if match_key(c) in map(match_key, options.ignore))
    id_name = next((c for c in columns if options.id and match_key(c) == match_key(options.id)), None)
    if options.id and not id_name:
        raise InputError(f"There is no column {options.id}.")
    ids = _text(columns.pop(id_name)) if id_name else None
    columns = {c: v for c, v in columns.items() if c not in ignored}
    texts = {c: _text(v) for c, v in columns.items() if v.dtype.kind not in "fiub"}
    number_names = tuple(c for c in columns if c not in texts)
    numbers = np.empty((rows, len(number_names)))
    for i, column in enumerate(number_names):
        numbers[:, i] = columns[column]
    return Table(name, tuple(columns), number_names, numbers, texts, ids, id_name, ignored)


def read_chunks(
    source: object,
    options: TableOptions,
    name: str = "table",
    *,
    numbers: Collection[str] = (),
    texts: Collection[str] = (),
) -> Iterator[Table]:
    yield read_table(source, options, name)


def _text(values: Any) -> Text:
    seen: dict[str, int] = {}
    codes = [-1 if v is None else seen.setdefault(str(v).strip(), len(seen)) for v in values]
    return Text(np.array(codes, np.int32), list(seen))


def _csv(path: str, options: TableOptions) -> dict[str, Any]:
    import pyarrow as pa
    from pyarrow import csv

    first = pa.input_stream(path).read(1 << 16).split(b"\n")[0].split(b",")
    header = options.header
    if header is None:
        header = not any(cell.strip(b"-+.\r")[:1].isdigit() for cell in first)
    names = None if header else [f"c{i + 1}" for i in range(len(first))]
    convert = csv.ConvertOptions(null_values=["", "NA", "?", *options.missing], strings_can_be_null=True)
    table = csv.read_csv(path, csv.ReadOptions(column_names=names), convert_options=convert)
    return {c: table[c].to_numpy() for c in table.column_names}
