"""Some of a table's rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from site_node.tables.table import Table, Text


def take_rows(table: Table, rows: NDArray[np.int64] | slice) -> Table:
    def of_text(text: Text) -> Text:
        return replace(text, codes=text.codes[rows])

    texts = {name: of_text(text) for name, text in table.texts.items()}
    if table.source_rows is not None:
        table = replace(table, source_rows=table.source_rows[rows])
    numbers = table.numbers[rows] if isinstance(rows, slice) else table.numbers.take(rows, axis=0)  # faster
    return replace(table, numbers=numbers, texts=texts, ids=table.ids and of_text(table.ids))
