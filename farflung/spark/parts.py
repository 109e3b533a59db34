"""Some of a site's rows, as a table that knows their row numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from anomaly_math.kernel import Ints
from site_node.tables.assemble import joined
from site_node.tables.table import Table, Text


@dataclass(frozen=True)
class Part:
    rows: Ints  # ascending
    table: Table

    def take(self, places: Ints) -> "Part":
        return Part(self.rows[places], take(self.table, places))


def take(table: Table, places: Ints) -> Table:
    texts = {name: _take_text(text, places) for name, text in table.texts.items()}
    ids = _take_text(table.ids, places) if table.ids else None
    return replace(table, numbers=table.numbers[places], texts=texts, ids=ids)


def union(parts: Iterable[Part]) -> Part:
    """Each row once, in order."""
    parts = sorted(parts, key=lambda part: part.rows[:1].tolist())
    whole = Part(np.concatenate([part.rows for part in parts]), joined([part.table for part in parts]))
    if (np.diff(whole.rows) > 0).all():
        return whole
    return whole.take(np.unique(whole.rows, return_index=True)[1])


def _take_text(text: Text, places: Ints) -> Text:
    held, codes = np.unique(np.append(text.codes[places], -1), return_inverse=True)
    return Text((codes[:-1] - 1).astype(np.int32), [text.levels[code] for code in held[1:]], text.is_date)
