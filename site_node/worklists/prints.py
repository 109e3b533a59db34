"""What a flagged row is recognised by next month, wherever it then stands in the table."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats, Ints
from protocol.messages.columns import FeatureSpace, match_key
from site_node.tables.table import Table, Text


@dataclass(frozen=True)
class Prints:
    rows: Sequence[int]  # as the worklist numbers them
    ids: Sequence[str | None]
    named: Sequence[bool]  # it has an id, which no other row of the table has
    dates: Sequence[str]
    columns: Sequence[str]
    cells: NDArray[np.uint64]  # (rows, columns): a number's bits, or a text's hash

    @classmethod
    def of(cls, table: Table, space: FeatureSpace, rows: Ints) -> "Prints":
        """Of the measured cells and the texts. An unmeasured number may only count the rows."""
        measured = {match_key(column.name) for column in space.columns}
        columns = {}
        for name, cells in zip(table.number_names, table.numbers[rows].T, strict=True):
            if match_key(name) in measured:
                columns[f"number {match_key(name)}"] = _leading_bits(cells)
        for name, text in table.texts.items():
            if match_key(name) in measured or len(text.levels) > 1:  # an export's date says nothing of a row
                columns[f"text {match_key(name)}"] = _hashes(text, rows)
        ids = table.ids or Text(np.full(len(table), -1, np.int32), ())
        codes = ids.codes[rows]
        named = (codes >= 0) & (np.bincount(ids.codes + 1, minlength=1)[codes + 1] == 1)
        cells = np.array(list(columns.values()), "<u8").reshape(len(columns), len(rows)).T
        numbers, places = table.row_numbers(), rows.tolist()
        dated = [text for _, text in sorted(table.texts.items()) if text.is_date]
        dates = ["|".join(text.cell(at) or "" for text in dated) for at in places]
        row_ids = list(map(ids.cell, places))
        return cls([numbers[at] for at in places], row_ids, named.tolist(), dates, list(columns), cells)


def _leading_bits(numbers: Floats) -> NDArray[np.uint64]:
    """About twelve digits, since a database's sum or a new export may change the last ones."""
    bits = np.nan_to_num(numbers + 0.0, nan=np.inf).view(np.uint64)
    return (bits + np.uint64(1 << 11)) >> np.uint64(12)


def _hashes(text: Text, rows: Ints) -> NDArray[np.uint64]:
    codes, places = np.unique(text.codes[rows], return_inverse=True)
    cells = ("" if code < 0 else text.levels[code] for code in codes.tolist())
    digests = b"".join(
        hashlib.blake2b(each.encode(errors="replace"), digest_size=8).digest() for each in cells
    )
    return np.frombuffer(digests, "<u8")[places]
