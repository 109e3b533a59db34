"""Reads records: one mapping a row, whose keys are the columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from protocol.errors import InputError
from site_node.tables.batch import Batch, Column, Wanted, check_width, column_names, column_of

Record = Mapping[Any, Any]


def record_batches(source: Sequence[object], wanted: Wanted) -> Iterator[Batch]:
    keys: dict[Any, None] = {}
    records = []
    for row, record in enumerate(source):
        if not isinstance(record, Mapping):
            raise InputError(f"row {row} is not a dict like the first. Give every row the same form.")
        records.append(flat(record))
        keys.update(dict.fromkeys(records[-1]))
        check_width(len(keys))
    yield Batch(record_columns(records, keys, wanted), range(len(records)))


def record_columns(
    records: Sequence[Record], keys: Collection[Any], wanted: Wanted
) -> dict[str, Column | None]:
    """An absent key is a missing cell."""
    columns: dict[str, Column | None] = {}
    for key, name in zip(keys, column_names(list(keys)), strict=True):
        values = [record.get(key) for record in records]
        columns[name] = None if wanted.skips(name) else column_of(values, wanted.as_written(name))
    return columns


def flat(record: Record, prefix: str = "") -> dict[str, Any]:
    cells = {}
    for key, value in record.items():
        cells.update(flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value})
    return cells
