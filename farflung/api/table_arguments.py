"""The options that say how to read a table: `**table` in Python, and the Table options of every command."""

import os
from collections.abc import Iterable
from typing import Annotated, Literal, TypedDict

Several = str | float | Iterable[str | float] | None  # one value serves for a list of one
File = str | os.PathLike[str] | None


class ReadingArguments(TypedDict, total=False):
    """Each has its help, and a word for its value. Most set the `TableOptions` field of their name."""

    id: Annotated[str | None, "The column that names rows.", "COLUMN"]
    ignore: Annotated[Several, "Leave a column out. Repeatable.", "COLUMN"]
    keep: Annotated[Several, "Measure a column that looks like an id, a date or a constant.", "COLUMN"]
    text: Annotated[Several, "Read a column of numbers as categories.", "COLUMN"]
    number: Annotated[Several, "Read a column as numbers, though it looks like categories.", "COLUMN"]
    missing: Annotated[Several, "A value that means missing. Repeatable.", "[COLUMN=]TOKEN"]
    optional: Annotated[Several, "Keep a column that some sites lack, as missing there.", "COLUMN"]
    sheet: Annotated[str | None, "The Excel sheet.", "NAME"]
    header: Annotated[bool | None, "Whether files have a header, if that is unclear.", None]
    decimal: Annotated[Literal[".", ","] | None, "The decimal mark, if that is unclear.", None]
    negative: Annotated[Literal["DR", "CR"] | None, "Which amounts are negative; DR by default.", None]
    separator: Annotated[str | None, "What separates cells: one character, tab or space.", "CHAR"]
    encoding: Annotated[str | None, "The text encoding, such as cp1250 or shift_jis.", "NAME"]
    skip_lines: Annotated[int | None, "Lines to skip above the header.", "N"]
    header_rows: Annotated[int | None, "Rows in the header. The first names the columns.", "N"]
    footer_rows: Annotated[int | None, "Rows to leave out at the end. 0 keeps an apparent total.", "N"]
    query: Annotated[str | None, "What to read from a database URL or a SQLite file.", "SQL"]
    password_file: Annotated[File, "Holds the database's password. Or set FARFLUNG_DB_PASSWORD.", "FILE"]


class TableArguments(ReadingArguments, total=False):
    site: Annotated[str | None, "Split one table into sites by this column.", "COLUMN"]
