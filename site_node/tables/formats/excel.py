"""Reads one sheet of an Excel or OpenDocument workbook."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from protocol.errors import InputError
from protocol.messages.columns import match_key
from site_node.tables.batch import Batch, Wanted, batch_rows, to_cell
from site_node.tables.cells.spellings import Cell, is_blank
from site_node.tables.layout.grid import Record, find_layout, first_rows


class Sheet(NamedTuple):
    cells: Any
    merged: list[tuple[tuple[int, int], tuple[int, int]]]  # the row and column of each range's two corners


def batches(stream: BinaryIO, wanted: Wanted) -> Iterator[Batch]:
    import python_calamine as calamine

    try:
        with calamine.CalamineWorkbook.from_filelike(stream) as book:
            visible = {
                sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible
                for sheet in book.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            }
            sheet = _choose(book, visible, wanted.options.sheet)
    except calamine.CalamineError as error:
        raise InputError(
            "this is a zip archive, or a workbook that is damaged, too large or has a password. "
            "Unpack it, or save it again."
        ) from error
    if sheet is None or not (rows := first_rows(_within_margins(sheet, wanted))):
        return
    # A numeric cell shows no decimal mark, so it proves nothing about the cells typed as text.
    layout = replace(find_layout(rows, wanted, "sheet row"), marks=frozenset())
    records = _within_margins(sheet, wanted)
    while part := list(islice(records, batch_rows(sheet.cells.width))):
        yield layout.batch_of(part)


def _choose(book: Any, visible: dict[str, bool], choice: str | None) -> Sheet | None:
    names = list(visible)
    load = partial(_load, book)
    if choice is None:
        sheets = [sheet for name in names if visible[name] and (sheet := load(name)).cells.height]
        tables = [sheet for sheet in sheets if min(sheet.cells.height, sheet.cells.width) > 1] or sheets
        if len(tables) <= 1:
            return tables[0] if tables else None
        problem = "several sheets hold a table"
    else:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        if name := (numbered | {match_key(name): name for name in names}).get(match_key(choice)):
            return load(name)
        problem = f"there is no sheet {choice!r}"
    remedy = f"{problem}. Choose one with --sheet"
    raise InputError(f"{remedy}: {', '.join(names)}.", public=f"{remedy}.")


def _load(book: Any, name: str) -> Sheet:
    from python_calamine import MergedCellsNotSupported

    try:
        cells = book.get_sheet_by_name(name, load_merged_cells=True)
        return Sheet(cells, cells.merged_cell_ranges)
    except MergedCellsNotSupported:  # OpenDocument
        return Sheet(book.get_sheet_by_name(name, load_merged_cells=False), [])


def _within_margins(sheet: Sheet, wanted: Wanted) -> Iterator[Record]:
    held: deque[Record] = deque()
    for line, cells in _records(sheet):
        if line > (wanted.options.skip_lines or 0) and not all(map(is_blank, cells)):
            held.append((line, cells))
            if len(held) > (wanted.options.footer_rows or 0):
                yield held.popleft()


def _records(sheet: Sheet) -> Iterator[Record]:
    """A cell that is merged down over several rows holds its value in each of them."""
    starts = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged:
        if 0 <= (column := left - sheet.cells.start[1]) < sheet.cells.width:
            starts[top].append((column, bottom))
    carried: list[tuple[int, int, Cell]] = []
    for at, row in enumerate(_rows(sheet)):
        cells = [
            cell if type(cell) in (float, str) else to_cell(getattr(cell, "value", cell)) for cell in row
        ]
        carried = [each for each in carried if each[1] >= at]
        if carried and any(cell != "" for cell in cells):  # or it is only the lower half of a tall row
            for column, _, value in carried:
                cells[column] = value
        carried += [(column, bottom, cells[column]) for column, bottom in starts.get(at, ())]
        yield at + 1, cells


def _rows(sheet: Sheet) -> Iterator[list[Any]]:
    line = 1
    try:
        for row in sheet.cells.iter_rows(preserve_errors=True):  # or #DIV/0! would pass for an empty cell
            yield row
            line += 1
    except OverflowError:
        raise InputError(
            f"sheet row {line} has a duration of over 2 million years. Correct it, or format it as a number."
        ) from None
