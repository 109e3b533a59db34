"""Some of a site's rows, as a table that knows their row numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from anomaly_math.runtime.kernel import Ints
from site_node.tables.assemble import joined
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table, Text


@dataclass(frozen=True)
class Part:
    rows: Ints  # ascending
    table: Table

    def take(self, places: Ints) -> "Part":
        return Part(self.rows[places], take(self.table, places))


def take(table: Table, places: Ints) -> Table:
    """The rows, without the other rows' texts, since they are about to travel."""
    rows = take_rows(table, places)
    texts = {name: _held_only(text) for name, text in rows.texts.items()}
    return replace(rows, texts=texts, ids=rows.ids and _held_only(rows.ids))


def union(parts: Iterable[Part]) -> Part:
    """Each row once, in order."""
    parts = sorted(parts, key=lambda part: part.rows[:1].tolist())
    whole = Part(np.concatenate([part.rows for part in parts]), joined([part.table for part in parts]))
    if (np.diff(whole.rows) > 0).all():
        return whole
    return whole.take(np.unique(whole.rows, return_index=True)[1])


def _held_only(text: Text) -> Text:
    held, codes = np.unique(np.append(text.codes, -1), return_inverse=True)
    return Text((codes[:-1] - 1).astype(np.int32), [text.levels[code] for code in held[1:]], text.is_date)
