"""Catches a row of totals or a note under a table, which would otherwise be its top anomaly."""

import re
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import Batch
from site_node.tables.table import Table

_LAST_ROWS = 4
_TOTAL = re.compile(r"\b(totals?|totaal|totale|sum|summe|suma|gesamt)\b", re.IGNORECASE)
_AVERAGE = re.compile(r"(overall |grand )?(average|mean|avg)\W*", re.IGNORECASE)
_NOTE = re.compile(r"([*©] ?|# )\w+ |```|(sources?|notes?):|(exported|generated|printed)[: ]", re.IGNORECASE)

Sums = dict[str, NDArray[np.float64]]  # by column: the total, the filled cells, those that are not zero


class Footer:
    """Keeps each column's sum as the chunks pass."""

    def __init__(self) -> None:
        self.sums: Sums = {}
        self.recent: deque[Table] = deque(maxlen=2)  # the last chunk may be a single row
        self.batch: Batch | None = None

    def add(self, table: Table, batch: Batch) -> None:
        if not batch.by_hand or not len(table):
            return
        self.sums = added_sums(self.sums, column_sums(table))
        self.recent.append(table)
        self.batch = batch

    def check(self, joined: Callable[[list[Table]], Table]) -> None:
        if self.batch is None:
            return
        if found := find_footer(joined(list(self.recent)), self.sums, len(self.recent[-1])):
            raise InputError(f"{self.batch.place(found[0])} {found[1]}")


def column_sums(table: Table) -> Sums:
    return dict(zip(table.number_names, _sums(table.numbers), strict=True))


def added_sums(one: Sums, other: Sums) -> Sums:
    return {name: one.get(name, 0) + other.get(name, np.zeros(3)) for name in one | other}


def find_footer(table: Table, whole: Sums, within: int) -> tuple[int, str] | None:
    """`table` ends a file whose sums are `whole`. Returns a row, counted from -1 back, and its fault."""
    sums = np.array([whole[name] for name in table.number_names]).reshape(-1, 3)
    start = len(table) - min(_LAST_ROWS, within)
    peaks = np.fmax.reduce(np.abs(table.numbers[:start]), axis=0, initial=0)
    texts = (*table.texts.values(), *([table.ids] if table.ids else []))
    for row in range(start, len(table)):
        cells = [(text, cell) for text in texts if (cell := text.cell(row))]
        # A word that recurs down its column is a category.
        labels = [cell for text, cell in cells if (text.codes == text.codes[row]).sum() == 1]
        values = table.numbers[row]
        is_note = len(cells) == 1 and len(values) and np.isnan(values).all() and any(map(_NOTE.match, labels))
        if is_note or _is_total(values, sums - _sums(table.numbers[row:]), peaks, labels):
            what = "a note" if is_note else "the total or average of the rows above"
            return row - len(table), f"is {what}, not a row of data. Remove it."
        peaks = np.fmax(peaks, np.abs(values))
    return None


def _sums(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    # einsum adds up columns several times quicker than sum does, and most chunks have no gap and no zero.
    total = np.einsum("ij->j", numbers)
    filled = nonzero = np.full(len(total), len(numbers))
    if np.isnan(total).any():
        gaps = np.isnan(numbers)
        numbers = np.where(gaps, 0, numbers)
        total, filled = np.einsum("ij->j", numbers), filled - np.einsum("ij->j", gaps, dtype=int)
    if (zeros := numbers == 0).any():
        nonzero = nonzero - np.einsum("ij->j", zeros, dtype=int)
    return np.stack([total, filled, nonzero], axis=1)


def _is_total(
    values: NDArray[np.float64], above: NDArray[np.float64], peaks: NDArray[np.float64], labels: list[str]
) -> bool:
    total, filled, nonzero = above.T
    telling = ~np.isnan(values) & (values != 0)
    is_sum = telling & np.isclose(values, total, rtol=1e-3, atol=0) & (nonzero >= 2)
    # Where signs are mixed, an ordinary cell can equal the sum by chance.
    stands_out = is_sum & (np.abs(values) > peaks)
    if any(map(_AVERAGE.fullmatch, labels)):
        fits = telling & _is_rounded(values, total / np.maximum(filled, 1)) & (nonzero >= 2)
        return bool(fits.sum() * 2 > telling.sum())
    if any(map(_TOTAL.search, labels)) and stands_out.any():
        fits = is_sum | _is_rounded(values, total / np.maximum(filled, 1))
        return bool((fits & telling).sum() * 2 >= telling.sum())
    return bool((is_sum & (nonzero >= 5)).sum() >= 2 and (is_sum == telling).all() and stands_out.sum() >= 2)


def _is_rounded(values: NDArray[np.float64], exact: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each value is the exact one to as many decimals as it has, and within a hundredth of it."""
    decimals = np.array([len(np.format_float_positional(value).partition(".")[2]) for value in values])
    slack = np.minimum(0.5 * 0.1**decimals, np.abs(exact) / 100)
    return np.asarray(np.abs(values - exact) <= slack + np.abs(exact) * 1e-9)
