"""Keeps users' text as text in the CSV files that farflung writes."""

from typing import Any


def csv_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and (
        value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r")
    ):
        return f"'{value}"
    return value


def plain_cell(text: str | None) -> str | None:
    """What `csv_cell` was given."""
    return text[1:] if text and csv_cell(text[1:]) == text else text
