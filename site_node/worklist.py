"""Scored rows as CSV, for `score -o` and for a site's own worklist."""

import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from anomaly_math.kernel import Floats
from site_node.csv_cells import csv_cell
from site_node.scorer import FlaggedRow
from site_node.tables.table import Table
from site_node.wording import reasons_text

HEADER = ("site", "row", "id", "score", "flagged", "reasons")
HEADER_LINE = ",".join(HEADER) + "\r\n"

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def flagged_lines(flagged: Iterable[FlaggedRow]) -> Iterator[tuple[Any, ...]]:
    for each in flagged:
        yield tuple(map(csv_cell, (each.site, each.row, each.id, each.score, 1, reasons_text(each.reasons))))


def all_lines(
    table: Table, scores: Floats, flagged: Iterable[FlaggedRow], site: str, first_row: int = 0
) -> str:
    """Every row of a chunk, in order. Only flagged rows have reasons."""
    ends, name = ["0,"] * len(table), _field(site)
    for each in flagged:
        ends[each.row - first_row] = f"1,{_field(reasons_text(each.reasons))}"
    rows = range(first_row, first_row + len(table))
    ids = map(_field, map(table.ids.cell, range(len(table)))) if table.ids else repeat("")
    cells = zip(rows, ids, scores.tolist(), ends, strict=False)
    # Twice as fast as `csv.writer`, which was half the time of a whole `score`.
    return "".join([f"{name},{row},{id_},{score!r},{end}\r\n" for row, id_, score, end in cells])


def _field(text: str | None) -> str:
    text = str(csv_cell(text or ""))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
