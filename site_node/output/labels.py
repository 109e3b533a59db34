"""The dates and other unmeasured cells by which a listed row can be traced."""

import math
from collections.abc import Iterable

from protocol.messages.columns import FeatureSpace, match_key
from site_node.tables.table import Table

_MOST_LABELS = 6
_LONGEST = 200
_OWN_HEADINGS = {"rank", "site", "row", "id", "score", "weight", "local_weight", "flagged", "reasons"}
_OWN_HEADINGS |= {"new", "first_seen", "remarks"}


def label_columns(table: Table, space: FeatureSpace, but: Iterable[str] = ()) -> dict[str, str]:
    """Each label's heading in a list, and its name in the table. Dates come first."""
    left_out = {match_key(name) for name in (*but, *(column.name for column in space.columns))}
    names = [name for name in table.names if match_key(name) not in left_out]
    names.sort(key=lambda name: not (name in table.texts and table.texts[name].is_date))
    return {name + " (label)" * (name.lower() in _OWN_HEADINGS): name for name in names[:_MOST_LABELS]}


def labels_of(table: Table, columns: dict[str, str], row: int) -> dict[str, str | None]:
    return {heading: _text(table, name, row) for heading, name in columns.items()}


def _text(table: Table, name: str, row: int) -> str | None:
    if name in table.texts:
        text = table.texts[name].cell(row)
        return text and text[:_LONGEST]
    number = table.numbers[row, table.number_names.index(name)]
    return None if math.isnan(number) else f"{number:.16g}"
