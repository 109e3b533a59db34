"""Scored rows as CSV, for `score -o` and for a site's own worklist."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from anomaly_math.kernel import Floats
from site_node.csv_cells import csv_cell
from site_node.scorer import FlaggedRow
from site_node.tables.table import Table
from site_node.wording import reasons_text

HEADER = ("site", "row", "id", "score", "flagged", "reasons")


def flagged_lines(flagged: Iterable[FlaggedRow]) -> Iterator[tuple[Any, ...]]:
    for each in flagged:
        yield tuple(map(csv_cell, (each.site, each.row, each.id, each.score, 1, reasons_text(each.reasons))))


def all_lines(
    table: Table, scores: Floats, flagged: Iterable[FlaggedRow], site: str, first_row: int = 0
) -> Iterable[tuple[Any, ...]]:
    """Every row of a chunk, in order. Only flagged rows have reasons."""
    reasons = [""] * len(table)
    for each in flagged:
        reasons[each.row - first_row] = csv_cell(reasons_text(each.reasons))
    rows = range(first_row, first_row + len(table))
    ids = map(csv_cell, map(table.ids.cell, range(len(table)))) if table.ids else repeat(None)
    return zip(repeat(csv_cell(site)), rows, ids, scores.tolist(), (scores > 1).astype(int).tolist(), reasons)
