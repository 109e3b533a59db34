"""Catches a row of totals or a note under a table, which would otherwise be its top anomaly."""

import re

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import Batch
from site_node.tables.table import Table

_LAST_ROWS = 4
_TOTAL = re.compile(r"\b(totals?|totaal|totale|sum|summe|suma|gesamt|average|mean|avg)\b", re.IGNORECASE)
_NOTE = re.compile(r"[*©#] ?\w+ |```|(sources?|notes?):|(exported|generated|printed)[: ]", re.IGNORECASE)


class Footer:
    """Keeps each column's sum as the chunks pass."""

    def __init__(self) -> None:
        self.sums: dict[
            str, NDArray[np.float64]
        ] = {}  # the total, the filled cells, the cells that are not zero
        self.last: tuple[Table, Batch] | None = None

    def add(self, table: Table, batch: Batch) -> None:
        if not batch.by_hand or not len(table):
            return
        for name, sums in zip(table.number_names, _sums(table.numbers), strict=True):
            self.sums[name] = self.sums.get(name, 0) + sums
        self.last = table, batch

    def check(self) -> None:
        if self.last is None:
            return
        table, batch = self.last
        sums = np.array([self.sums[name] for name in table.number_names]).reshape(-1, 3)
        for row in range(max(len(table) - _LAST_ROWS, 0), len(table)):
            texts = (*table.texts.values(), *([table.ids] if table.ids else []))
            words = [cell for text in texts if (cell := text.cell(row))]
            values = table.numbers[row]
            is_note = len(words) == 1 and len(values) > 0 and np.isnan(values).all() and _NOTE.match(words[0])
            if is_note or _is_total(values, sums - _sums(table.numbers[row:]), words):
                what = "a note" if is_note else "the total or average of the rows above"
                raise InputError(f"{batch.place(row)} is {what}, not a row of data. Remove it.")


def _sums(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    filled = ~np.isnan(numbers)
    known = numbers if filled.all() else np.where(filled, numbers, 0)
    # einsum adds up columns several times quicker than sum does.
    return np.stack([np.einsum("ij->j", part, dtype=float) for part in (known, filled, known != 0)], axis=1)


def _is_total(values: NDArray[np.float64], above: NDArray[np.float64], words: list[str]) -> bool:
    total, filled, nonzero = above.T
    telling = ~np.isnan(values) & (values != 0)
    is_sum = telling & np.isclose(values, total, rtol=1e-3, atol=0)
    if any(_TOTAL.search(word) for word in words):
        is_mean = telling & np.isclose(values, total / np.maximum(filled, 1), rtol=1e-2, atol=0)
        return bool(((is_sum | is_mean) & (nonzero >= 2)).sum() * 2 >= max(telling.sum(), 1))
    return bool((is_sum & (nonzero >= 5)).sum() >= 2 and (is_sum == telling).all())
