"""Judges each column by all of its rows, so that their order does not matter."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from protocol.messages.columns import match_key
from site_node.tables.batch import Batch, CellError, Cells, Column, ColumnKind, Wanted
from site_node.tables.cells.amounts import as_amount
from site_node.tables.cells.kinds import ColumnReader, marks_of
from site_node.tables.cells.spellings import BOOLEANS, Cell, as_number, as_text
from site_node.tables.table import Table, Text

_ENOUGH = 32  # different numbers, which is more than any rule of `parsing.is_text` counts
_SAMPLE = 200


def may_be_numbers(table: Table, wanted: Wanted) -> bool:
    """Whether a column that its first rows made text holds numbers too, or nothing but booleans."""
    for name, text in table.texts.items():
        if not wanted.as_written(name):
            rows = range(0, len(table), len(table) // _SAMPLE + 1)
            cells = {*text.levels[:: len(text.levels) // _SAMPLE + 1], *filter(None, map(text.cell, rows))}
            if any(as_amount(cell).number for cell in cells) or cells >= BOOLEANS.keys():
                return True
    return False


def verdicts(batches: Iterable[Batch], wanted: Wanted) -> dict[str, ColumnKind]:
    """For the columns whose kind neither the user nor the format states."""
    tallies: defaultdict[str, _Tally] = defaultdict(lambda: _Tally(wanted))
    model = Batch({}, ())
    for batch in batches:
        model = replace(
            model, marks=model.marks or marks_of(batch, wanted), point_in_doubt=batch.point_in_doubt
        )
        for name, column in batch.columns.items():
            stated = wanted.as_written(name) or (isinstance(column, Cells) and column.is_category)
            stated = stated or match_key(name) in wanted.numbers
            if column is not None and not stated and name != batch.index:
                tallies[name].add(column)
    return {name: tally.verdict(ColumnReader(name, wanted), model) for name, tally in tallies.items()}


class _Tally:
    """How many rows hold each word. A few numbers of each unit and decimal mark stand for all the others."""

    def __init__(self, wanted: Wanted) -> None:
        self.tokens = set(map(match_key, wanted.options.missing_in(None)))
        self.rows: Counter[Cell] = Counter()
        self.numbers: defaultdict[tuple[str, str], dict[float | None, Cell]] = defaultdict(dict)

    def add(self, column: Column) -> None:
        levels: Iterable[Cell]
        if isinstance(column, Cells):
            levels, counts = column.levels, np.bincount(column.codes, minlength=len(column.levels))
        else:
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            levels, counts = (
                values[: _ENOUGH + 1].tolist(),
                np.append(counts[:_ENOUGH], counts[_ENOUGH:].sum()),
            )
        for level, count in zip(levels, counts.tolist(), strict=False):
            if count:
                self.rows[self._stand_in(level)] += count

    def _stand_in(self, cell: Cell) -> Cell:
        number = as_number(cell.strip() if isinstance(cell, str) else cell)
        if not number or (self.tokens and match_key(as_text(cell)) in self.tokens):
            return cell
        kept = self.numbers[number.unit, number.mark]
        if len(kept) < _ENOUGH:
            return kept.setdefault(number.value(number.mark), cell)
        return next(reversed(kept.values()))

    def verdict(self, reader: ColumnReader, model: Batch) -> ColumnKind:
        """What the reader makes of the column in one piece."""
        codes = np.repeat(np.arange(len(self.rows), dtype=np.int32), np.fromiter(self.rows.values(), int))
        with suppress(CellError):  # numbers with a fault, which the next reading finds in its place
            found = reader.read(Cells(codes, list(self.rows)), replace(model, places=range(len(codes))))
            if isinstance(found, Text):
                return ColumnKind("text", found.is_date, has_choices=reader.has_choices)
        marks = {mark for _, mark in self.numbers if mark}
        return ColumnKind("number", mark=min(marks) if len(marks) == 1 and not reader.has_choices else None)
