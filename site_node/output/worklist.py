"""Scored rows as CSV, for `score -o` and for a site's own worklist."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import repeat

from pydantic_core import to_json

from anomaly_math.runtime.kernel import Floats
from site_node.output.csv_cells import csv_cell
from site_node.output.wording import reasons_text
from site_node.scoring.scorer import FlaggedRow
from site_node.tables.table import Table

HEADER_LINE = "site,row,id,score,flagged,reasons\r\n"

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def flagged_line(row: FlaggedRow) -> str:
    cells = (_field(row.site), row.row, _field(row.id), row.score, 1, _field(reasons_text(row.reasons)))
    return ",".join(map(str, cells)) + "\r\n"


def all_lines(
    table: Table, scores: Floats, flagged: Iterable[FlaggedRow], site: str, first_row: int = 0
) -> str:
    """Every row of a chunk, in order. Only flagged rows have reasons."""
    name, rows = _field(site), table.row_numbers(first_row)
    ids = map(_field, map(table.ids.cell, range(len(table)))) if table.ids else repeat("")
    # With `csv.writer` and `repr`, writing takes longer than reading and scoring together.
    figures = to_json(scores.tolist())[1:-1].decode().split(",")
    cells = zip(rows, ids, figures, strict=False)
    lines = [f"{name},{row},{id_},{score},0,\r\n" for row, id_, score in cells]
    for each in flagged:
        lines[bisect_left(rows, each.row)] = flagged_line(each)
    return "".join(lines)


def _field(text: str | None) -> str:
    text = str(csv_cell(text or ""))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
