"""Knows a row by a keyed hash of its content, so the cap outlives restarts and a reordered file."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from protocol.messages.columns import match_key
from site_node.tables.table import Table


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
