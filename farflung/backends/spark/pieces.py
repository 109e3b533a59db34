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
from site_node.tables.footer import Sums, added_sums, column_sums, find_footer
from site_node.tables.table import Table

_NO_ROWS = np.empty(0, np.int64)


class PieceSummary(NamedTuple):
    """A piece without its rows."""

    stretch: Stretch
    place: tuple[int, int]  # its partition, and its place there
    rows: int = 0
    checksum: int = 0
    moments: Moments | None = None
    sums: Sums = {}  # noqa: RUF012 (never written to)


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
        yield (
            PieceSummary(
                shape, place, len(table), checksum, column_moments(table.numbers), column_sums(table)
            ),
            table,
        )


def refuse_footers(pieces: Any, filled: list[PieceSummary], source: str) -> None:
    """A split knows only its own sums, so it cannot tell a row that adds up the whole file."""
    endings = {}
    for _, group in groupby(filled, lambda each: each.stretch.origin.file):
        *earlier, last = group
        if last.stretch.head:  # only a later split of a text file is read behind a head
            endings[last.place] = reduce(added_sums, (each.sums for each in earlier), last.sums)
    if endings:
        holders = sorted({partition for partition, _ in endings})
        for file, row, fault in pieces.context.runJob(pieces, partial(_footers, endings), holders):
            raise InputError(f"{source}: row {-row} from the end of {file} {fault}")


def _footers(endings: dict[tuple[int, int], Sums], pieces: Iterable[Piece]) -> Iterator[tuple[str, int, str]]:
    for summary, table in pieces:
        if (
            table
            and summary.place in endings
            and (found := find_footer(table, endings[summary.place], len(table)))
        ):
            yield summary.stretch.origin.file, *found
