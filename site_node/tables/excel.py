"""Reads one sheet of an Excel or OpenDocument workbook."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from protocol.errors import InputError
from protocol.messages.columns import match_key
from site_node.tables.batch import BATCH_CELLS, Batch, Wanted, to_cell
from site_node.tables.layout import Record, find_layout, first_rows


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
    if sheet is None or not (rows := first_rows(_records(sheet))):
        return
    # A numeric cell shows no decimal mark, so it proves nothing about the cells typed as text.
    layout = replace(find_layout(rows, wanted, "sheet row"), marks=frozenset())
    records = _records(sheet)
    while part := list(islice(records, BATCH_CELLS // sheet.width + 1)):
        yield layout.batch_of(part)


def _choose(book: Any, visible: dict[str, bool], choice: str | None) -> Any:
    names = list(visible)
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if choice is None:
        sheets = [sheet for name in names if visible[name] and (sheet := load(name)).height]
        tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets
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


def _records(sheet: Any) -> Iterator[Record]:
    # An error such as #DIV/0! must not pass for an empty cell.
    for line, row in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        yield (
            line,
            [cell if type(cell) in (float, str) else to_cell(getattr(cell, "value", cell)) for cell in row],
        )
