"""The quick way through a block of delimited text in which every line is a well-formed row."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from protocol.limits import MAX_CELL_BYTES
from site_node.tables.batch import Cells, Column
from site_node.tables.cells.spellings import MISSING_AMONG_NUMBERS, is_blank
from site_node.tables.formats.arrow import to_column
from site_node.tables.layout.grid import Layout
from site_node.tables.layout.header import COMMENT_START

_TEXT = pa.dictionary(pa.int32(), pa.string())
_COMMENT = re.compile(rf'\n[ \t"]*{COMMENT_START}')


class ParsedLines(NamedTuple):
    columns: list[Column]
    lines: NDArray[np.intp]  # of each row, counted from 0
    line_count: int


def read_block(text: str, separator: str, layout: Layout) -> ParsedLines | None:
    """None where the careful reader might read the block otherwise."""
    if "#" in text and _COMMENT.search("\n" + text):
        return None
    if '"' in text:
        last_line = text[text.rfind("\n", 0, -1) + 1 :]
        spaced = text.startswith(' "') or '\n "' in text or f'{separator} "' in text
        if spaced or last_line.count('"') % 2:
            return None
    if separator == " ":
        single = _single_spaced(text)
        if '"' in text and single != text:
            return None
        text = single
    data = text.encode()
    mark = _decimal_mark(layout)
    floats = _float_columns(layout, mark) if mark else set()
    table = _parse(data, separator, layout, mark or ".", floats)
    if table is None and floats:
        table = _parse(data, separator, layout, ".", set())
    if table is None:
        return None
    is_end = np.frombuffer(data, np.uint8) == ord("\n")
    lines = np.arange(count := int(np.count_nonzero(is_end)))
    if count != len(table):  # some lines are empty, or a row spans several
        lines = np.flatnonzero(np.diff(np.flatnonzero(is_end), prepend=-1) > 1)
    if not len(table) == len(lines) > 0:
        return None
    columns = [to_column(column) for column in table.columns]
    blank = np.ones(len(table), bool)
    for column in sorted(columns, key=lambda column: isinstance(column, Cells)):
        blank &= _blanks(column)
        if not blank.any():
            return ParsedLines(columns, lines, count)
    return None


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").lstrip(" ")


def _decimal_mark(layout: Layout) -> str | None:
    if layout.wanted.options.decimal:
        return layout.wanted.options.decimal
    if len(layout.marks) == 1:
        return min(layout.marks)
    return None if layout.marks or layout.point_in_doubt else "."


def _float_columns(layout: Layout, mark: str) -> set[int]:
    plain = re.compile(rf"[-+]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
    gaps = MISSING_AMONG_NUMBERS.union(layout.wanted.options.missing)
    return {
        i
        for i, (name, sample) in enumerate(zip(layout.names, layout.sample, strict=False))
        if i not in layout.spare and not layout.wanted.as_written(name)
        if (cells := set(sample) - gaps) and all(map(plain.fullmatch, cells))
    }


def _parse(data: bytes, separator: str, layout: Layout, mark: str, floats: set[int]) -> pa.Table | None:
    types = {str(i): pa.float64() if i in floats else _TEXT for i in range(len(layout.names))}
    gaps = [
        space + gap for gap in (*MISSING_AMONG_NUMBERS, *layout.wanted.options.missing) for space in ("", " ")
    ]
    try:
        return csv.read_csv(
            pa.BufferReader(data),
            # Several blocks are parsed at once already.
            csv.ReadOptions(column_names=list(types), block_size=MAX_CELL_BYTES, use_threads=False),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(column_types=types, null_values=gaps, decimal_point=mark, check_utf8=False),
        )
    except ValueError:
        return None


def _blanks(column: Column) -> NDArray[np.bool_]:
    if isinstance(column, Cells):
        return np.array(list(map(is_blank, column.levels)))[column.codes]
    return np.isnan(column)
