"""Knows a row by a keyed hash of its content, so the cap outlives restarts and a reordered file."""

from collections.abc import Sequence
from hashlib import blake2b
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from protocol.messages.columns import match_key
from site_node.tables.table import Table

_AT_ONCE = 1 << 16


class RowHashes:
    """Hashes all of a table's rows once, and keeps those of the latest table."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._latest: tuple[ref[Table], NDArray[np.bytes_]] | None = None

    def of(self, table: Table, rows: Sequence[int] | None = None) -> list[str]:
        if rows is not None and not len(rows):
            return []
        hashes = self.all(table) if rows is None else self.all(table)[np.asarray(rows)]
        return list(map(bytes.decode, hashes.tolist()))

    def all(self, table: Table) -> NDArray[np.bytes_]:
        latest = self._latest
        if latest is None or latest[0]() is not table:
            hashes = np.empty(len(table), "S24")
            for start in range(0, len(table), _AT_ONCE):
                rows = range(start, min(start + _AT_ONCE, len(table)))
                hashes[start : start + _AT_ONCE] = hash_rows(table, rows, self._secret)
            latest = self._latest = ref(table), hashes
        return latest[1]


def hash_rows(table: Table, rows: Sequence[int], secret: bytes) -> list[str]:
    """Every cell on offer counts, and so does the id: two people with equal values are two rows."""
    places = np.asarray(rows, np.int64)
    order = sorted(range(len(table.number_names)), key=lambda at: match_key(table.number_names[at]))
    numbers = table.numbers[np.ix_(places, np.array(order, np.int64))]
    numbers = np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype("<f8")  # one NaN, and one zero
    texts = [table.texts[name] for name in sorted(table.texts, key=match_key)]
    texts += [table.ids] if table.ids else []
    keyed = blake2b(key=secret, digest_size=12, person=b"farflung row 1")
    hashes = []
    for row, values in zip(rows, numbers, strict=True):
        state = keyed.copy()
        state.update(values.tobytes())
        if texts:
            state.update(ascii([text.cell(row) for text in texts]).encode())
        hashes.append(state.hexdigest())
    return hashes
