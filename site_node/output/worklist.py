"""Listed rows as records and as CSV: for `-o`, for a page's download and for a site's own worklist."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from pydantic_core import to_json

from anomaly_math.runtime.kernel import Floats
from site_node.output.csv_cells import csv_cell, spreadsheet_id
from site_node.output.wording import reasons_text
from site_node.scoring.scorer import FlaggedRow
from site_node.tables.table import Table

HEADINGS = ("site", "row", "id", "score", "flagged", "reasons")

_NEEDS_QUOTES = re.compile(r'[,"\r\n\t]')


def label_headings(rows: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.labels))


def list_records(rows: Sequence[Any]) -> list[dict[str, Any]]:
    """Outliers or flagged rows, flat. Each has every label that any of them has."""
    labels = dict.fromkeys(label_headings(rows))
    return [
        {name: value for name, value in vars(row).items() if name not in ("point", "labels")}
        | {"reasons": reasons_text(row.reasons)}
        | labels
        | row.labels
        for row in rows
    ]


def download_records(rows: Sequence[Any]) -> list[dict[str, Any]]:
    return [record | {"id": spreadsheet_id(record["id"])} for record in list_records(rows)]


def csv_line(cells: Iterable[Any]) -> str:
    return ",".join(map(_field, cells)) + "\r\n"


def flagged_cells(row: FlaggedRow) -> tuple[Any, ...]:
    """Under HEADINGS."""
    return row.site, row.row, row.id, row.score, int(row.score > 1), reasons_text(row.reasons)


def all_lines(
    table: Table,
    scores: Floats,
    flagged: Iterable[FlaggedRow],
    site: str,
    first_row: int,
    labels: Sequence[str],
) -> str:
    """Every row of a chunk, in order. Only flagged rows have reasons and labels."""
    name, rows, end = _field(site), table.row_numbers(first_row), "," * len(labels) + "\r\n"
    ids = map(_field, map(table.ids.cell, range(len(table)))) if table.ids else repeat("")
    # With `csv.writer` and `repr`, writing takes longer than reading and scoring together.
    figures = to_json(scores.tolist())[1:-1].decode().split(",")
    cells = zip(rows, ids, figures, strict=False)
    lines = [f"{name},{row},{id_},{score},0,{end}" for row, id_, score in cells]
    for each in flagged:
        lines[bisect_left(rows, each.row)] = csv_line([*flagged_cells(each), *map(each.labels.get, labels)])
    return "".join(lines)


def _field(cell: Any) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text: str = csv_cell(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
