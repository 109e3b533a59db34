"""One site's table, spread over the executors in pieces. The driver knows only their sizes and moments."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from anomaly_math.columns.moments import Moments, pooled
from anomaly_math.runtime.kernel import Ints
from farflung.backends.spark.parts import Part, union
from farflung.backends.spark.pieces import Piece, PieceSummary, refuse_footers, summarised
from farflung.backends.spark.reading import Reader, stretches, with_quote_advice
from farflung.backends.spark.site_tasks import persisted
from protocol.errors import InputError, SiteFailed
from protocol.messages.columns import match_key
from site_node.tables.assemble import joined
from site_node.tables.remarks import tell_owner
from site_node.tables.table import Table


@dataclass(frozen=True)
class SpreadTable:
    parts: Any  # an RDD of `Part`
    columns: Table  # with no rows
    rows: int
    moments: Moments
    starts: Ints  # each piece's first row, ascending
    partitions: Ints  # where each piece is

    def gather(self, rows: Ints) -> Part:
        """Bring these rows, which ascend, to the driver."""
        holders = np.unique(self.partitions[np.searchsorted(self.starts, rows, "right") - 1]).tolist()
        return union(self.parts.context.runJob(self.parts, partial(pick, rows), holders))


def pick(rows: Ints, parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        first, last = np.searchsorted(rows, [part.rows[0], part.rows[-1] + 1])
        if first < last:
            yield part.take(rows[first:last] - part.rows[0])


def spread(session: Any, source: Any, reader: Reader, cached: list[Any]) -> SpreadTable:
    """Read a source, and number its rows. `cached` receives what to unpersist when the job ends."""
    table = spread_stretches(stretches(session, source, reader), reader.name, cached)
    tell_owner(reader.name, table.columns.remarks)
    return table


def spread_stretches(found: Any, name: str, cached: list[Any]) -> SpreadTable:
    pieces = persisted(found.mapPartitionsWithIndex(summarised), cached)
    summaries = sorted(pieces.keys().collect(), key=lambda each: (each.stretch.origin, each.place))
    shapes = [(each.stretch.origin.file, _shape(each, summaries)) for each in summaries]
    filled = [each for each in summaries if each.rows]
    shapes = [shape for shape, each in zip(shapes, summaries, strict=True) if each.rows] or shapes[:1]
    columns = _columns(shapes, filled) if shapes else Table(name, (), (), np.empty((0, 0)))
    refuse_footers(pieces, filled, name)
    starts = np.cumsum([0, *(each.rows for each in filled)])
    numbering = {each.place: (int(start), each.checksum) for each, start in zip(filled, starts, strict=False)}
    return SpreadTable(
        pieces.flatMap(partial(_numbered, numbering, columns)),
        columns,
        int(starts[-1]),
        _moments(columns, [shape for _, shape in shapes], filled),
        starts[:-1],
        np.array([each.place[0] for each in filled], np.int64),
    )


def _numbered(
    numbering: dict[tuple[int, int], tuple[int, int]], columns: Table, piece: Piece
) -> Iterator[Part]:
    summary, table = piece
    start, checksum = numbering.get(summary.place, (0, None))
    if table is not None and not len(table) and checksum is None:
        return
    if table is None or checksum != summary.checksum:  # Spark reads a lost piece again
        raise SiteFailed(f"{columns.source} changed during the job. Save it to Parquet, and run on that.")
    if (table.names, table.number_names) != (columns.names, columns.number_names):
        table = joined([columns, _respelt(table, columns)])
    yield Part(np.arange(start, start + len(table)), table)


def _shape(summary: PieceSummary, summaries: list[PieceSummary]) -> Table:
    """Raises the piece's error, with its line or row counted from the start of its file."""
    origin, span, head, content, _ = summary.stretch
    if isinstance(content, Table):
        return content
    earlier = {each.stretch.origin: each.stretch.span for each in summaries if each.stretch.origin < origin}
    shift = sum(count for other, count in earlier.items() if other.file == origin.file) - head
    error = InputError(
        re.sub(r"(?<=: )(line|row) (\d+)", lambda at: f"{at[1]} {int(at[2]) + shift}", str(content))
    )
    raise with_quote_advice(error) if span else error


def _columns(shapes: list[tuple[str, Table]], summaries: list[PieceSummary]) -> Table:
    """The pieces' columns as one. Files must agree on their names, and pieces on their kinds."""
    first = shapes[0][1]
    names: dict[str, set[str]] = {}
    for file, shape in shapes:
        names.setdefault(file, set()).update(map(match_key, shape.names))
    for name, files in Counter(name for each in names.values() for name in each).items():
        if files < len(names):
            lacking = next(file for file, each in names.items() if name not in each)
            raise InputError(
                f"{first.source}: {lacking} lacks the column {name!r} that other files have. "
                f"Give all the files the same header, or pass --ignore {name!r}."
            )
    columns = joined([*(_respelt(shape, first) for _, shape in shapes), replace(first, remarks=Counter())])
    for (_, shape), summary in zip(shapes, summaries, strict=False):
        assert summary.moments is not None
        piece = _respelt(shape, first)
        for name, present in zip(piece.number_names, summary.moments.present, strict=True):
            if (unit := piece.units.get(name)) and unit != (other := columns.units.get(name, unit)):
                raise InputError(
                    f"{first.source}: column {name!r} is in {unit} in some files and in {other} in others. "
                    "Convert one of them."
                )
            if present and name in columns.texts:
                raise InputError(
                    f"{first.source}: column {name!r} holds numbers in some parts and text in others. "
                    f"Name its odd values with --missing, or pass --text {name!r} or --ignore {name!r}."
                )
    return columns


def _respelt(table: Table, columns: Table) -> Table:
    spellings = {match_key(name): name for name in columns.names}
    new = {name: spellings.get(match_key(name), name) for name in table.names}
    return replace(
        table,
        names=tuple(new.values()),
        number_names=tuple(new[name] for name in table.number_names),
        texts={new[name]: text for name, text in table.texts.items()},
        units={new[name]: unit for name, unit in table.units.items()},
    )


def _moments(columns: Table, shapes: list[Table], summaries: list[PieceSummary]) -> Moments:
    places = {match_key(name): place for place, name in enumerate(columns.number_names)}
    parts = np.zeros((3, len(summaries) + 1, len(places)))
    for piece, (shape, summary) in enumerate(zip(shapes, summaries, strict=False)):
        for name, figures in zip(shape.number_names, np.array(summary.moments).T, strict=True):
            if match_key(name) in places:
                parts[:, piece, places[match_key(name)]] = figures
    return pooled(Moments(*parts))
