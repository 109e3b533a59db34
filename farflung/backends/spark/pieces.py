"""The pieces that the executors read, and what the driver is told of each."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.columns.moments import Moments, column_moments
from farflung.backends.spark.parts import take
from farflung.backends.spark.reading import Stretch
from protocol.errors import InputError
from site_node.tables.layout.figures import ColumnFigures, added_figures, column_figures
from site_node.tables.layout.footer import find_footer
from site_node.tables.table import Table

_NO_ROWS = np.empty(0, np.int64)


class PieceSummary(NamedTuple):
    """A piece without its rows."""

    stretch: Stretch
    place: tuple[int, int]  # its partition, and its place there
    rows: int = 0
    checksum: int = 0
    moments: Moments | None = None
    figures: ColumnFigures = {}  # noqa: RUF012 (never written to)


Piece = tuple[PieceSummary, Table | None]


def summarised(partition: int, found: Iterable[Stretch]) -> Iterator[Piece]:
    for number, stretch in enumerate(found):
        table, place = stretch.content, (partition, number)
        if isinstance(table, InputError):
            yield PieceSummary(stretch, place), None
            continue
        checksum = zlib.crc32(table.numbers.tobytes())
        for text in filter(None, [*table.texts.values(), table.ids]):
            checksum = zlib.crc32(text.codes.tobytes() + repr(text.levels).encode(), checksum)
        shape = stretch._replace(content=take(table, _NO_ROWS))
        figures = column_figures(table) if stretch.is_text else {}
        yield PieceSummary(shape, place, len(table), checksum, column_moments(table.numbers), figures), table


def refuse_footers(pieces: Any, filled: list[PieceSummary], source: str) -> None:
    """A split knows only its own sums, so it cannot tell a row that adds up the whole file."""
    endings: dict[tuple[int, int], ColumnFigures] = {}
    for _, group in groupby(filled, lambda each: each.stretch.origin.file):
        *earlier, last = group
        if last.stretch.is_text:
            endings[last.place] = reduce(added_figures, (each.figures for each in earlier), ColumnFigures())
    if endings:
        holders = sorted({partition for partition, _ in endings})
        for file, row, fault in pieces.context.runJob(pieces, partial(_footers, endings), holders):
            raise InputError(f"{source}: row {-row} from the end of {file} {fault}")


def _footers(
    endings: dict[tuple[int, int], ColumnFigures], pieces: Iterable[Piece]
) -> Iterator[tuple[str, int, str]]:
    for summary, table in pieces:
        unstated = table and table.footer_rows is None and summary.place in endings
        if table and unstated and (found := find_footer(table, endings[summary.place])):
            yield summary.stretch.origin.file, *found
