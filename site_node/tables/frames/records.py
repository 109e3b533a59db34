"""Reads records: one mapping a row, whose keys are the columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from protocol.errors import InputError
from site_node.tables.batch import (
    BATCH_CELLS,
    Batch,
    Cells,
    Column,
    Wanted,
    check_width,
    column_names,
    column_of,
)

Record = Mapping[Any, Any]

_CHUNK_CELLS = 1 << 23  # absent cells cost little, and each column of a batch costs much


class Records:
    """Gathers each key's values. The work grows with the cells that are there, not with rows times keys."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.places: list[int] = []
        self.cells = 0
        self.by_key: dict[Any, tuple[list[int], list[Any]]] = {}
        self._names: list[str] = []

    @property
    def is_full(self) -> bool:
        if self.wanted.whole:
            return self.cells >= BATCH_CELLS
        return len(self.places) * len(self.by_key) >= _CHUNK_CELLS

    def add(self, record: Record, place: int) -> None:
        row, by_key = len(self.places), self.by_key
        self.places.append(place)
        self.cells += len(record)
        for key, value in record.items():
            try:
                rows, values = by_key[key]
            except KeyError:
                rows, values = by_key[key] = [], []
                check_width(len(by_key))
            rows.append(row)
            values.append(value)

    def take(self, place_word: str) -> Batch:
        """The rows since the last batch, under every key so far. An absent key is a missing cell."""
        if len(self._names) != len(self.by_key):
            self._names = column_names(list(self.by_key), self.wanted)
        columns: dict[str, Column | None] = dict.fromkeys(self._names)
        sparse, count = {}, len(self.places)
        for name, (rows, values) in zip(self._names, self.by_key.values(), strict=True):
            if not self.wanted.skips(name):
                columns[name] = held = column_of(values, self.wanted.as_written(name))
                if len(rows) < count and isinstance(held, Cells):
                    codes = np.full(count, len(held.levels), np.int32)
                    codes[rows] = held.codes
                    columns[name] = Cells(codes, [*held.levels, ""])
                elif len(rows) < count:
                    sparse[name] = np.array(rows, np.intp)
        batch = Batch(columns, np.array(self.places, np.intp), place_word, sparse=sparse)
        self.places, self.cells, self.by_key = [], 0, {key: ([], []) for key in self.by_key}
        return batch


def record_batches(source: Sequence[object], wanted: Wanted) -> Iterator[Batch]:
    records = Records(wanted)
    for row, record in enumerate(source):
        if not isinstance(record, Mapping):
            raise InputError(f"row {row} is not a dict like the first. Give every row the same form.")
        records.add(flat(record), row)
    yield records.take("row")


def flat(record: Record, prefix: str = "") -> dict[str, Any]:
    cells = {}
    for key, value in record.items():
        cells.update(flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value})
    return cells
