"""Reads a table whose columns were declared beforehand. Each cell is judged alone, and none is an error.

A cell that does not fit is missing. So no cell can change how another is read, or whether reading succeeds.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from protocol.limits import MAX_MAGNITUDE
from protocol.messages.columns import TableOptions, match_key
from site_node.tables.assemble import joined, tables
from site_node.tables.batch import Batch, Cells, Column, Wanted
from site_node.tables.cells.amounts import as_amount
from site_node.tables.cells.kinds import ColumnReader, as_cells, recoded
from site_node.tables.cells.spellings import BOOLEANS, MISSING_AMONG_NUMBERS, Cell, as_text
from site_node.tables.read import errors_named, source_batches, source_name
from site_node.tables.table import Table, Text

Misfits = dict[str, dict[int, str]]  # by column and row: the cells that were taken as missing


def read_declared(
    source: object, options: TableOptions, numbers: Mapping[str, str | None], texts: Collection[str]
) -> tuple[Table, Misfits]:
    """Only these columns and the id. `numbers` gives each one's unit, which a cell may leave out.

    With no decimal mark in `options`, a cell is read by the point unless it can only be read by the comma,
    and 1,234 does not fit.
    """
    # Stated, so that the quick reader does not take the mark from other rows.
    stated = options.model_copy(update={"decimal": options.decimal or "."})
    wanted, name = Wanted(stated, numbers, texts, only=[*numbers, *texts]), source_name(source, "table")
    units = {match_key(column): unit for column, unit in numbers.items()}
    misfits: Misfits = {}

    def fitted(batches: Iterable[Batch]) -> Iterator[Batch]:
        first_row = 0
        for batch in batches:
            columns = dict(batch.columns)
            for column, cells in columns.items():
                if cells is not None and (key := match_key(column)) in units:
                    reader = ColumnReader(column, wanted)
                    columns[column], wrong = _numbers(cells, reader, units[key], options.decimal)
                    for row, cell in wrong.items():
                        misfits.setdefault(column, {})[first_row + row] = cell
            first_row += len(batch.places)
            yield replace(batch, columns=columns, by_hand=False)  # a row of totals is told by other rows

    with errors_named(name):
        table = joined(list(tables(fitted(source_batches(source, wanted)), wanted, name)))
    found = {column: unit for column in table.number_names if (unit := units.get(match_key(column)))}
    return replace(table, units=found), misfits


def with_missing(table: Table, options: TableOptions) -> Table:
    """The table without the cells that `options.missing` names."""
    wanted, batch = Wanted(options, table.number_names, table.texts), Batch({}, range(len(table)))
    numbers, texts = table.numbers.copy(), {}
    for cells, name in zip(numbers.T, table.number_names, strict=True):
        cells[np.isin(cells, ColumnReader(name, wanted).missing_values)] = np.nan
    for name, text in table.texts.items():
        codes = np.where(text.codes < 0, len(text.levels), text.codes)
        texts[name] = ColumnReader(name, wanted).read(Cells(codes, [*text.levels, ""]), batch)
    return replace(table, numbers=numbers, texts=cast(dict[str, Text], texts))


def column_as_text(table: Table, name: str) -> Text | None:
    """Any column, the id too."""
    key = match_key(name)
    for each, cells in zip(table.number_names, table.numbers.T, strict=True):
        if match_key(each) == key:
            levels = as_cells(cells)
            return recoded(levels.codes, ["" if cell != cell else as_text(cell) for cell in levels.levels])
    texts = {**table.texts, table.id_name or "": table.ids}
    return next((text for each, text in texts.items() if match_key(each) == key), None)


def _numbers(
    column: Column, reader: ColumnReader, unit: str | None, mark: str | None
) -> tuple[NDArray[Any], dict[int, str]]:
    if not isinstance(column, Cells):
        wrong = np.abs(column) > np.float64(MAX_MAGNITUDE)
        cells = {row: str(column[row]) for row in np.flatnonzero(wrong).tolist()}
        return np.where(wrong, np.nan, column) if cells else column, cells
    negative = reader.negative or "DR"
    values = np.array([number_in(cell, unit, mark, negative) for cell in column.levels], np.float64)
    wrong = np.zeros(len(values), bool)
    for place in range(len(values)) if reader.tokens else np.flatnonzero(np.isnan(values)).tolist():
        text = as_text(column.levels[place])
        if text in MISSING_AMONG_NUMBERS or match_key(text) in reader.tokens:
            values[place] = np.nan
        else:
            wrong[place] = np.isnan(values[place])
    rows = np.flatnonzero(wrong[column.codes]).tolist()
    return values[column.codes], {row: as_text(column.levels[column.codes[row]]) for row in rows}


def number_in(cell: Cell, unit: str | None, mark: str | None, negative: str) -> float:
    """NaN unless the cell is a number of sound size, in this unit or in none."""
    value = _written(cell.strip().strip("\0"), unit, mark, negative) if isinstance(cell, str) else float(cell)
    return value if value is not None and abs(value) <= MAX_MAGNITUDE else np.nan


def _written(text: str, unit: str | None, mark: str | None, negative: str) -> float | None:
    if "_" not in text and not (mark == "," and "." in text):
        with suppress(ValueError):  # all that the quick reader takes for a number
            return float(text.replace(",", ".") if mark == "," else text)
    number, qualifier = as_amount(text)
    if number and number.unit in ("", unit):
        in_doubt = not (mark or number.mark) and number.by_point != number.by_comma
        value = None if in_doubt else number.value(mark or number.mark)
        return value and value * (-1 if qualifier == negative else 1)
    return BOOLEANS.get(text.lower())
