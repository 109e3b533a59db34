"""Numbers that say more than their digits: a laboratory's <1.9, and a ledger's 12.50 DR."""

import re
from typing import Literal, NamedTuple

from site_node.tables.cells.spellings import LONGEST, Cell, Number, as_number

Qualifier = Literal["", "limit", "DR", "CR"]

_LIMIT = re.compile(r"(?:[<>]=?|[≤≥]) ?(.+)")
# Without its cents or a space, 4DR or CR 12 is a code.
_AFTER = re.compile(r"(?P<amount>.+(?= )|.*[.,]\d\d) ?(?P<side>[DC]R)\.?", re.IGNORECASE)
_BEFORE = re.compile(r"(?P<side>[DC]R)\.? (?P<amount>.*[.,]\d\d)", re.IGNORECASE)


class Amount(NamedTuple):
    number: Number | None
    qualifier: Qualifier = ""


def as_amount(cell: Cell) -> Amount:
    """A limit is read as the limit itself. Which side is negative is for the column to say."""
    if isinstance(cell, str) and len(cell) <= LONGEST:
        if cell[:1] in "<>≤≥" and (limit := _LIMIT.fullmatch(cell)) and (number := as_number(limit[1])):
            return Amount(number, "limit")
        if ("R" in cell or "r" in cell) and (entry := _AFTER.fullmatch(cell) or _BEFORE.fullmatch(cell)):
            number = as_number(entry["amount"].strip())
            if number and (number.value(number.mark) or 0) >= 0:
                return Amount(number, "DR" if entry["side"][0] in "Dd" else "CR")
            return Amount(None)
    return Amount(as_number(cell))
