"""The options that say how to read a table: `**table` in Python, and the Table options of every command."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypedDict

Several = str | float | Iterable[str | float] | None  # one value serves for a list of one


class TableArguments(TypedDict, total=False):
    """Each has its help, and a word for its value. It sets the `TableOptions` field of the same name."""

    id: Annotated[str | None, "The column that names rows.", "COLUMN"]
    ignore: Annotated[Several, "Leave a column out. Repeatable.", "COLUMN"]
    keep: Annotated[Several, "Measure a column that looks like an id.", "COLUMN"]
    text: Annotated[Several, "Read a column of numbers as categories.", "COLUMN"]
    missing: Annotated[Several, "A value that means missing. Repeatable.", "TOKEN"]
    sheet: Annotated[str | None, "The Excel sheet.", "NAME"]
    header: Annotated[bool | None, "Whether files have a header, if that is unclear.", None]
    decimal: Annotated[Literal[".", ","] | None, "The decimal mark, if that is unclear.", None]
