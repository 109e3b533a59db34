"""Reads text whose cells are separated by commas, semicolons, tabs, bars or spaces.

The standard library's reader defines what a file means, and knows each row's line. A large block in
which every line is a well-formed row goes through Arrow's reader instead, for speed.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

from protocol.errors import InputError
from protocol.limits import MAX_CELL_BYTES
from site_node.tables.batch import MAX_ROW_BYTES, Batch, Wanted
from site_node.tables.cells.spellings import MISSING, as_number, is_blank, is_date
from site_node.tables.layout.grid import Layout, Record, find_layout, first_rows
from site_node.tables.layout.header import is_remark, usual_width
from site_node.tables.layout.margins import (
    SEPARATORS,
    padding_of,
    without_first_lines,
    without_last_rows,
    without_padding,
)

if TYPE_CHECKING:
    from site_node.tables.formats.arrow_csv import ParsedLines

ARROW_FROM_CHARS = 1 << 18  # a smaller file is read before Arrow is imported
_BLOCKS_AHEAD = 2
_NAMED = {"tab": "\t", "space": " "}
_NO_SEPARATOR = "\x1f"


class _Records:
    """The rows in a block of whole lines. `rest` is then a last row whose quote is still open."""

    def __init__(self, text: str, separator: str, first_line: int) -> None:
        self.text, self.separator, self.first_line = text, separator, first_line
        self.rest = ""

    def __iter__(self) -> Iterator[Record]:
        lines: list[str] = []  # of the current row

        def feed() -> Iterator[str]:
            for text in chain(io.StringIO(self.text, newline="\n"), [""]):  # only an open quote takes the ""
                lines.append(text)
                yield text.replace("\t", " ").strip(" \n") + "\n" if self.separator == " " else text

        line = self.first_line
        try:
            for cells in csv.reader(feed(), delimiter=self.separator, skipinitialspace=True):
                if not lines[-1]:
                    self.rest = "".join(lines)
                    return
                if len(lines) > 1:  # two stray quotes must not swallow the rows between them
                    list(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))
                yield line, cells
                line += len(lines)
                lines.clear()
        except csv.Error:
            raise _open_quote(line) if len(lines) > 1 else _long_cell(line) from None


def batches(blocks: Iterator[str], wanted: Wanted) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    options = wanted.options
    blocks = without_last_rows(without_first_lines(blocks, options.skip_lines or 0), options.footer_rows or 0)
    text, line = _start(blocks)
    if stated := re.match(r'"?sep=([^\w"\n])"?\n', text):
        separator, text, line = stated[1], text[stated.end() :], line + 1
    elif not options.separator:
        separator = _find_separator(text, wanted)
    if options.separator:
        separator = _NAMED.get(options.separator, options.separator)
    elif padding := padding_of(text, separator):
        text, blocks = without_padding(text, padding), (without_padding(block, padding) for block in blocks)
    records = _Records(text, separator, line)
    if rows := first_rows(records):
        layout = find_layout(rows, wanted, "line", separator)
        text = text.split("\n", layout.first_line - line)[-1]
        yield from _data_batches(chain([text], blocks), separator, layout)
    elif records.rest:
        raise _open_quote(line)


def _start(blocks: Iterator[str]) -> tuple[str, int]:
    """Enough text to tell the layout by, and its first line."""
    text, line = "", 1
    for block in blocks:
        text += block
        if not text.strip(SEPARATORS + "\n"):
            text, line = "", line + text.count("\n")
        if len(text) > MAX_ROW_BYTES or len(text.lstrip("\n").split("\n", 200)) > 200:
            break
    return text, line


def _data_batches(blocks: Iterator[str], separator: str, layout: Layout) -> Iterator[Batch]:
    line, rest = layout.first_line, ""
    for text, block in _parsed_ahead(blocks, separator, layout):
        if block and not rest:
            batch = layout.batch(block.columns, line + block.lines)
            line += block.line_count
        else:
            text = rest + text
            records = _Records(text, separator, line)
            batch, rest = layout.batch_of(records), records.rest
            line += text.count("\n") - rest.count("\n")
        yield batch
        if len(rest) > MAX_ROW_BYTES:
            break
    if rest:
        raise _open_quote(line)


def _parsed_ahead(
    texts: Iterator[str], separator: str, layout: Layout
) -> Iterator[tuple[str, "ParsedLines | None"]]:
    """Arrow parses the next blocks while this thread decodes and types the others."""
    pending: deque[tuple[str, Future[ParsedLines | None] | None]] = deque()
    pool, large = ThreadPoolExecutor(_BLOCKS_AHEAD), False
    try:
        for text in chain(texts, [None]):
            if text is not None:
                large = large or len(text) >= ARROW_FROM_CHARS
                pending.append((text, pool.submit(_quick_block, text, separator, layout) if large else None))
            while len(pending) > (0 if text is None else _BLOCKS_AHEAD):
                earliest, parsing = pending.popleft()
                yield earliest, parsing.result() if parsing else None
    finally:
        pool.shutdown(wait=False)  # the garbage collector may run this, and a wait there can deadlock


def _find_separator(text: str, wanted: Wanted) -> str:
    lines = text.lstrip("\n").split("\n", 200)[:-1]
    text = "\n".join(lines[: 12 + (1 << 16) // max(map(len, [" ", *lines]))]) + "\n"
    lines = [line.strip() for line in lines if line.strip()]
    values = [line in MISSING or is_date(line) or as_number(line) is not None for line in lines]
    if lines and all(values[1:]):  # one column, even of 1,5 or 12 kg
        has_name = not values[0] and not any(separator in lines[0] for separator in "\t;|,")
        spaced = all(len(line.split()) == len(lines[0].split()) > 1 for line in lines)
        if (has_name and not spaced) or (values[0] and wanted.options.decimal == ","):
            return _NO_SEPARATOR
    fits = {separator: _fit(text, separator) for separator in SEPARATORS if separator in text}
    best = max(fits, key=fits.__getitem__, default=_NO_SEPARATOR)
    return best if fits.get(best) else _NO_SEPARATOR


def _fit(text: str, separator: str) -> float:
    """The share of the first rows that this separator cuts into the same number of cells."""
    rows: list[list[str]] = []
    with suppress(InputError):  # reported once the separator is known
        for _, cells in _Records(text, separator, 1):
            if not all(map(is_blank, cells)):
                rows.append([str(cell).strip() for cell in cells])
            if len(rows) == 100:
                break
    rows = [row for row in rows if not is_remark(row)] or rows
    if not rows or (width := usual_width(rows)) == 1:
        return 0
    full = [row for row in rows if len(row) == width]
    if separator == " " and not _is_spaced(full[-5:]):
        return 0
    only_pads = not any(any(row[1:]) for row in full)  # as after a,b,c;;; so it loses a tie
    return (len(full) - only_pads / 1000) / len(rows) if len(full) > 1 or len(rows) <= 3 else 0


def _is_spaced(rows: list[list[str]]) -> bool:
    """Spaces also stand inside names and after commas, so they separate only where they set numbers apart."""
    cells = [cell for row in rows for cell in row]
    return any(map(as_number, cells)) and not any(cell[-1:] in (",", ";", "|") for cell in cells)


def _quick_block(text: str, separator: str, layout: Layout) -> "ParsedLines | None":
    from site_node.tables.formats.arrow_csv import read_block

    end = _end_of_rows(text, separator)
    block = read_block(text[:end], separator, layout)
    return block and block._replace(line_count=block.line_count + text.count("\n", end))


def _end_of_rows(text: str, separator: str) -> int:
    """Where the blank rows that often end a file begin."""
    tail = text[-(1 << 16) :]
    return text.find("\n", len(text) - len(tail) + len(tail.rstrip(separator + " \n"))) + 1


def _open_quote(line: int) -> InputError:
    return InputError(
        f'line {line} opens a quote that is not closed. Close it, and write a quote in a cell as "".'
    )


def _long_cell(line: int) -> InputError:
    return InputError(f"line {line} has a cell past the limit of {MAX_CELL_BYTES >> 20} MiB. Shorten it.")
