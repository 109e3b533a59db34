"""Tells a table's owner how unusual cells were read. It goes to a log, so it never crosses the wire.

A daemon's log takes it in. Anywhere else, Python prints it on standard error.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from site_node.tables.table import Remarks, Table

log = logging.getLogger("farflung.site.tables")

_WORDINGS = {
    "limit": "with < or > read as the limit itself. --missing blanks them, and --text makes categories",
    "DR": "with DR read as negative. --negative CR turns the signs",
    "comma": "read with a decimal comma, though other columns have points. --text makes categories",
    "choices": "like 1,3 read as lists of choices, and so as categories. --number reads decimal commas",
}
_MOST = 10
_silent = ContextVar("silent", default=False)


def tell_owner(source: str, remarks: Remarks) -> None:
    if _silent.get():
        return
    for (column, kind), cells in list(remarks.items())[:_MOST]:
        count = f"{cells:,} cell" + "s" * (cells > 1)
        log.warning("%s: column %r has %s %s.", source, column, count, _WORDINGS[kind])
    if len(remarks) > _MOST:
        log.warning("%s: %d more columns have such cells.", source, len(remarks) - _MOST)


def told_at_end(chunks: Iterable[Table], source: str) -> Iterator[Table]:
    remarks: Remarks = Counter()
    for chunk in chunks:
        remarks += chunk.remarks
        yield chunk
    tell_owner(source, remarks)


@contextmanager
def silenced() -> Iterator[None]:
    """For the reader of a piece, whose remarks are added up elsewhere."""
    before = _silent.get()
    _silent.set(True)
    try:
        yield
    finally:
        _silent.set(before)
