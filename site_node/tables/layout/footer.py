"""Catches a summary or a note under a table, which would otherwise be its top anomaly."""

import re
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import Batch
from site_node.tables.cells.kinds import recoded
from site_node.tables.cells.spellings import as_text
from site_node.tables.layout.figures import ColumnFigures, Figures, added_figures, column_figures
from site_node.tables.table import Floats, Table

_LAST_ROWS = 8
_KEPT_ROWS = 1_000  # which show how rare a column's extreme is
_TOTAL = re.compile(r"\b(totals?|totaal|totale|sum|summe|suma|gesamt)\b", re.IGNORECASE)
_AVERAGE = re.compile(r"(overall |grand )?(average|mean|avg)\W*", re.IGNORECASE)
_DEVIATION = re.compile(r"(sd|std|st\.? ?dev|std\.? ?dev\w*|standard deviation)\W*", re.IGNORECASE)
_COUNT = re.compile(r"(n|count)\W*", re.IGNORECASE)
_EXTREME = re.compile(r"(max|min)(im(um|a))?\W*|highest|lowest", re.IGNORECASE)
_NOTE = re.compile(r"([*©] ?|# )\w+ |```|(sources?|notes?):|(exported|generated|printed)[: ]", re.IGNORECASE)


class Footer:
    """Keeps each column's figures as the chunks pass."""

    def __init__(self) -> None:
        self.earlier: ColumnFigures = {}
        self.recent: deque[tuple[Table, Batch]] = deque()

    def add(self, table: Table, batch: Batch) -> None:
        if not batch.by_hand or batch.is_excerpt or not len(table) or table.footer_rows is not None:
            return
        self.recent.append((table, batch))
        while sum(len(each) for each, _ in self.recent) - len(self.recent[0][0]) >= _KEPT_ROWS:
            self.earlier = added_figures(self.earlier, column_figures(self.recent.popleft()[0]))

    def check(self, joined: Callable[[list[Table]], Table]) -> None:
        if not self.recent:
            return
        table = joined([_with_unread(*each) for each in self.recent])
        places = [
            (batch, row) for _, batch in self.recent for row in range(len(batch.places))[-_LAST_ROWS - 1 :]
        ]
        lines = [batch.places[row] for batch, row in places]
        gaps = [row for row in range(1 - len(lines), 0) if lines[row] > lines[row - 1] + 1]
        # A gap sets a row apart only where the other rows have none.
        apart = range(gaps[0], 0) if len(gaps) == 1 and table.source_rows is None else ()
        if found := find_footer(table, self.earlier, apart):
            batch, row = places[found[0]]
            raise InputError(f"{batch.place(row)} {found[1]}")


def _with_unread(table: Table, batch: Batch) -> Table:
    """The word Total may stand in a column that is ignored."""
    if not batch.unread or batch.source_rows is not None:
        return table
    texts = {
        name: recoded(each.codes, list(map(as_text, each.levels))) for name, each in batch.unread.items()
    }
    return replace(table, names=(*table.names, *texts), texts=table.texts | texts)


def find_footer(table: Table, earlier: ColumnFigures, apart: Collection[int] = ()) -> tuple[int, str] | None:
    """`table` ends a file, after rows with the `earlier` figures. Rows count from -1 back.

    Returns a row and its fault. `apart` are the rows under a blank line.
    """
    start = max(len(table) - _LAST_ROWS, 0)
    above = Figures.of(table.numbers[:start]).plus(Figures.stacked(earlier, table.number_names))
    texts = (*table.texts.values(), *([table.ids] if table.ids else []))
    always_labelled = any((text.codes[: max(start, 1)] >= 0).mean() > 0.95 for text in texts)
    for row in range(start, len(table)):
        cells = [(text, cell) for text in texts if (cell := text.cell(row))]
        # A word that recurs down its column is a category.
        labels = [cell for text, cell in cells if (text.codes == text.codes[row]).sum() == 1]
        values, what = table.numbers[row], None
        signs = (row - len(table) in apart) + (always_labelled and not cells)
        if np.isnan(values).all():
            what = "a note" if len(cells) == 1 and len(values) and any(map(_NOTE.match, labels)) else None
        elif _is_total(table.numbers[: row + 1], above, labels, set_apart=signs > 0):
            what = "the total or average of the rows above"
        elif len(labels) == len(cells):
            what = _other_summary(table.numbers[: row + 1], above, labels, signs)
        if what:
            return row - len(table), (
                f"is {what}, not a row of data. Remove it, or pass --footer-rows {len(table) - row}. "
                "If it is data, pass --footer-rows 0."
            )
        above = above.plus(Figures.of(table.numbers[row : row + 1]))
    return None


def _is_total(rows: Floats, above: Figures, labels: list[str], set_apart: bool) -> bool:
    values = rows[-1]
    telling = ~np.isnan(values) & (values != 0)
    is_sum = telling & np.isclose(values, above.total, rtol=1e-3, atol=0) & (above.nonzero >= 2)
    # Where signs are mixed, an ordinary cell can equal the sum by chance.
    stands_out = is_sum & (np.abs(values) > np.fmax(-above.low, above.high))
    if any(map(_AVERAGE.fullmatch, labels)):
        fits = telling & _is_rounded(values, above.mean) & (above.nonzero >= 2)
        return bool(fits.sum() * 2 > telling.sum())
    if any(map(_TOTAL.search, labels)) and stands_out.any():
        fits = is_sum | _is_rounded(values, above.mean)
        return bool((fits & telling).sum() * 2 >= telling.sum())
    # In 1, 2, 4, 8 every row is the sum of those above it.
    doubles = len(rows) > 3 and np.allclose(rows[-3:, is_sum], 2 * rows[-4:-1, is_sum], rtol=0.1, atol=0)
    least = 1 if set_apart else 2
    adds_up = (is_sum & (above.nonzero >= 5)).sum() >= least and (is_sum == telling).all()
    return bool(adds_up and stands_out.sum() >= least and not doubles)


def _other_summary(rows: Floats, above: Figures, labels: list[str], signs: int) -> str | None:
    """`signs` counts what sets the row apart: a blank line above it, and no label where others have one."""
    telling = ~np.isnan(rows[-1]) & (above.low < above.high)
    values = rows[-1, telling]
    if not len(values):
        return None

    def announced(word: re.Pattern[str]) -> bool:
        return any(map(word.fullmatch, labels)) or signs >= (1 if len(values) > 1 else 2)

    if announced(_AVERAGE) and _is_rounded(values, above.mean[telling]).all():
        return "the average of the rows above"
    if announced(_DEVIATION) and np.allclose(values, above.deviation[telling], rtol=0.02, atol=0):
        return "the standard deviation of the rows above"
    if announced(_COUNT) and values.max() >= _LAST_ROWS and (values == above.filled[telling]).all():
        return "the count of the rows above"
    for word, extreme in (("maximum", above.high), ("minimum", above.low)):
        equal = rows[:-1, telling] == values
        if (values == extreme[telling]).all() and _is_no_chance(equal, announced(_EXTREME)):
            return f"the {word} of the rows above"
    return None


def _is_no_chance(equal: NDArray[np.bool_], announced: bool) -> bool:
    """`equal` says which cells above hold their column's extreme, as this row does in every column."""
    counts = equal.sum(axis=0)
    shares = (counts + 1) / (len(equal) + 1)
    if announced:
        return bool(shares.prod() <= 0.05)
    # The top of a scale from 1 to 5 is common, and a row may repeat another.
    rare = counts <= max(2, len(equal) / 100)
    return bool(shares[rare].prod() <= 1e-3 and rare.sum() > 1 and not equal.all(axis=1).any())


def _is_rounded(values: Floats, exact: Floats) -> NDArray[np.bool_]:
    """Whether each value is the exact one to as many decimals as it has, and within a hundredth of it."""
    decimals = np.array([len(np.format_float_positional(value).partition(".")[2]) for value in values])
    slack = np.minimum(0.5 * 0.1**decimals, np.abs(exact) / 100)
    return np.asarray(np.abs(values - exact) <= slack + np.abs(exact) * 1e-9)
