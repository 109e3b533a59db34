"""Keeps users' text as text in the CSV files that farflung writes."""

import re
from typing import Any

# Where a semicolon is the separator, Excel starts a cell after each one, and after each line break.
_INNER_FORMULA = re.compile(r'(;|.\n)(?="*[-=+@])', re.DOTALL)
_APOSTROPHE = re.compile(r"(^|[;\n])'")
_DIGITS = re.compile(r"[0-9][-0-9/.:eE]+")
_KEPT_NUMBER = re.compile(r"[1-9][0-9]{,10}")


def csv_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    if ";" in value or "\n" in value:
        value = _INNER_FORMULA.sub(r"\1'", value)
    runs = value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r")
    return f"'{value}" if runs else value


def spreadsheet_id(text: str | None) -> str | None:
    """For a file that no program is waiting for. A spreadsheet would make 007 a number, and 3-12 a date."""
    changed = text and _DIGITS.fullmatch(text) and not _KEPT_NUMBER.fullmatch(text)
    return f"'{text}" if changed else text


def plain_cell(text: str | None) -> str | None:
    """What either of those was given."""
    plain = text and _APOSTROPHE.sub(r"\1", text)
    return plain if text in (csv_cell(plain), spreadsheet_id(plain)) else text
