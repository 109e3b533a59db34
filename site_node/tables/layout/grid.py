"""Where the table lies in a grid of cells, as text files and spreadsheets both are."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import Batch, Cells, Column, Wanted, check_width, column_names, position_name
from site_node.tables.cells.spellings import Cell, as_text, is_blank, proven_marks
from site_node.tables.layout.header import Head, Row, is_remark

Record = tuple[int, Sequence[Cell]]  # a row and its first line


@dataclass(frozen=True)
class Layout:
    names: list[str]  # of every position in a usual row
    spare: frozenset[int]  # positions that are columns only if they hold something
    end: int  # from this position on, cells must be blank
    widths: frozenset[int]
    first_line: int  # of the data
    sample: list[tuple[str, ...]]  # the first cells of each column
    marks: frozenset[str]
    wanted: Wanted
    place_word: str
    point_in_doubt: bool
    is_comment: Callable[[Sequence[str]], bool]

    def batch_of(self, records: Iterable[Record]) -> Batch:
        """Checks the rows one by one, and leaves out the blank ones."""
        lines, rows = [], []
        for line, cells in records:
            if line < self.first_line or all(map(is_blank, cells)):
                continue
            if "#" in str(cells[0]) and self.is_comment(list(map(as_text, cells))):
                continue
            if len(cells) not in self.widths:
                if is_remark([as_text(cells[0])]):
                    continue
                raise InputError(
                    f"{self.place_word} {line} has {len(cells)} cells where the table has {len(self.names)}. "
                    "Mend the row, or put quotes around a cell that holds the separator. "
                    "Leave out a title with --skip-lines, and a footer with --footer-rows."
                )
            lines.append(line)
            lacking = len(self.names) - len(cells)  # the header may end in more separators than the rows
            rows.append([*cells, *[""] * lacking] if lacking else cells)
        columns = zip(*rows, strict=True) if rows else [()] * len(self.names)
        return self.batch([Cells.of_text(column) for column in columns], lines)

    def batch(self, columns: Sequence[Column], lines: Sequence[int] | NDArray[np.intp]) -> Batch:
        named: dict[str, Column | None] = {}
        unread = {}
        for i, (name, column) in enumerate(zip(self.names, columns, strict=True)):
            if i in self.spare and isinstance(column, Cells):
                filled = [code for code, level in enumerate(column.levels) if not is_blank(level)]
                if not filled:
                    continue
                if i >= self.end and name not in self.wanted.ignored:  # its row's cells may have shifted
                    line = lines[int((column.codes == filled[0]).argmax())]
                    raise InputError(
                        f"{self.place_word} {line} has a value in column {i + 1}, past the header's last "
                        f"name. Mend the row, name the column, or leave it out with --ignore {name}."
                    )
            named[name] = None if self.wanted.skips(name) else column
            if named[name] is None and isinstance(column, Cells):
                unread[name] = column
        return Batch(
            named,
            lines,
            self.place_word,
            by_hand=True,
            marks=self.marks,
            point_in_doubt=self.point_in_doubt,
            unread=unread,
        )


def first_rows(records: Iterable[Record]) -> list[Row]:
    """Enough rows to tell the layout by."""
    rows: list[Row] = []
    for line, cells in records:
        check_width(len(cells))
        if not all(map(is_blank, cells)):
            rows.append(Row(line, list(map(as_text, cells))))
        if len(rows) >= 20 + 1500 // max(len(cells), 10):
            break
    return rows


def find_layout(rows: Sequence[Row], wanted: Wanted, place_word: str, separator: str = "") -> Layout:
    head = Head(rows, wanted, spaced=separator == " ")
    header, data = head.split()
    body = [row.cells for row in data if len(row.cells) == head.width and not head.is_comment(row.cells)]
    sample = list(zip(*body, strict=True))
    if header:
        end = _used_width(header.cells)
        # Rows that are narrower than the names, or hold more than blanks past them, are ragged.
        fits = end <= head.width and not any(map(any, sample[len(header.cells) :]))
        widths = {len(header.cells), head.width} if fits else {len(header.cells)}
        labels = [*header.cells, *[""] * (max(widths) - len(header.cells))]
        spare = {i for i, label in enumerate(labels) if not label}
    else:
        end, widths, labels = head.width, {head.width}, [""] * head.width
        used = max(map(_used_width, body), default=0)
        spare = {i for i in range(used, end) if position_name(i) not in wanted.known}
    names = column_names(labels, wanted)
    measured = (
        column
        for name, column in zip(names, sample, strict=False)
        if not wanted.skips(name) and not wanted.as_written(name)
    )
    return Layout(
        names,
        frozenset(spare),
        end,
        frozenset(widths),
        data[0].line if data else rows[-1].line + 1,
        sample,
        proven_marks(measured),
        wanted,
        place_word,
        separator == ";" or wanted.usual.decimal == ",",
        head.is_comment,
    )


def _used_width(cells: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)
