"""Reads Weka's ARFF files through SciPy."""

import html
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from protocol.errors import InputError
from site_node.tables.arrays import array_batches
from site_node.tables.batch import Batch, Cells, Column, Wanted

_START = re.compile(r"(?:\s|%.*\n)*+@relation\s", re.IGNORECASE)


def recognises(text: str) -> bool:
    return bool(_START.match(text))


def batches(blocks: Iterable[str], wanted: Wanted) -> Iterator[Batch]:
    from scipy.io import arff

    # SciPy holds categories as ASCII, so other characters pass through it as references.
    text = "".join(blocks).replace("&", "&amp;").encode("ascii", "xmlcharrefreplace").decode()
    try:
        rows, about = arff.loadarff(io.StringIO(text))
    except (arff.ArffError, ValueError, NotImplementedError, IndexError, StopIteration) as error:
        problem = (
            "this ARFF file cannot be read{}. Its rows must be whole, not sparse, and its attributes "
            "numeric, nominal or dates. Mend it, or save it as CSV."
        )
        detail = f" ({html.unescape(str(error))[:200]})" if str(error) else ""
        raise InputError(problem.format(detail), public=problem.format("")) from None
    rows.dtype.names = tuple(html.unescape(name).strip("'\"") for name in rows.dtype.names)
    for batch in array_batches(rows, wanted):
        kinds = zip(batch.columns.items(), about.types(), strict=True)
        yield replace(batch, columns={name: _declared(column, kind) for (name, column), kind in kinds})


def _declared(column: Column | None, kind: str) -> Column | None:
    """A nominal attribute is categories, even where its values are 0 and 1."""
    if kind != "nominal" or not isinstance(column, Cells):
        return column
    levels = [html.unescape(str(level)).strip("'\"") for level in column.levels]
    return Cells(column.codes, levels, is_category=True)
