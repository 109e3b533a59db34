"""Spark fetches a source's bytes or Arrow blocks, and the executors type them with the sites' own reader.

A small file is read whole. A large text file is split at line ends, and each split is read behind the
file's first block, from which the reader settles the dialect and the columns' kinds as it does embedded.
"""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from farflung.backends.spark import is_frame
from farflung.backends.spark.files import Files, literal, order_of
from farflung.backends.spark.parts import take
from protocol.errors import InputError
from site_node.tables.batch import BATCH_CELLS
from site_node.tables.formats.files import Excerpt
from site_node.tables.remarks import silenced
from site_node.tables.table import Remarks, Table

WHOLE_BYTES = 1 << 25  # a larger file is split
HEAD_BYTES = 1 << 22
_LARGEST_WHOLE = 1 << 30  # for formats that cannot be split

_ORIGIN = ("_metadata.file_path", "_metadata.file_block_start")


class Origin(NamedTuple):
    """Where a stretch of rows starts. Origins sort in the order of the site's rows."""

    file: str
    split: int = 0
    block: int = 0


class Stretch(NamedTuple):
    """What the reader made of `span` lines or rows. Its errors count `head` further lines before them."""

    origin: Origin
    span: int
    head: int
    content: Table | InputError
    is_text: bool = False  # a split of a text file, whose footer is yet to be looked for


class Head(NamedTuple):
    """The first block of a large text file, and what the reader made of it."""

    text: bytes
    rows: int
    remarks: Remarks


@dataclass(frozen=True)
class Reader:
    name: str  # the site's table, in messages
    chunks: Callable[..., Iterator[Table]]  # `read_chunks`, lacking only the source and its name

    def tables(self, source: Any, name: str) -> Iterator[Table | InputError]:
        """An error is a value, or Spark would try the task again and wrap it in a stack trace."""
        try:
            with silenced():
                for table in self.chunks(source, name=name):
                    yield replace(table, source=self.name)
        except InputError as error:
            yield InputError(str(error).replace(source, name) if isinstance(source, str) else str(error))

    def in_memory(self, source: Any) -> Iterator[Stretch]:
        return (Stretch(Origin(""), 0, 0, each) for each in self.tables(source, self.name))

    def whole_file(self, file: tuple[str, bytes]) -> Iterator[Stretch]:
        with _on_disk([file[1]]) as (path, _):
            yield from (Stretch(Origin(order_of(file[0])), 0, 0, each) for each in self.tables(path, file[0]))

    def text_splits(
        self, uri: str, head: Any, footers: dict[int, int], blocks: Iterable[Any]
    ) -> Iterator[Stretch]:
        for (_, start), split in groupby(blocks, itemgetter(0, 1)):
            text, surplus, remarks = head.value if start else Head(b"", 0, Counter())
            lines = (b"\n".join([*_unpacked(block[2]).column(0).to_pylist(), b""]) for block in split)
            with _on_disk(chain([text], lines)) as (path, count):
                before = text.count(b"\n")
                for each in self.tables(Excerpt(path, uri, footers.get(start, 0)), uri):
                    if isinstance(each, Table) and surplus:
                        own = replace(each, remarks=each.remarks - remarks)
                        own = take(own, np.arange(surplus, len(each)))
                        each, surplus, remarks = own, max(surplus - len(each), 0), remarks - each.remarks
                    yield Stretch(Origin(order_of(uri), start), count - before, before, each, is_text=True)

    def arrow_splits(self, metadata: Any, blocks: Iterable[Any]) -> Iterator[Stretch]:
        """`metadata` is the Arrow schema's, which Spark does not pass on."""
        for (file, start), split in groupby(blocks, itemgetter(0, 1)):
            for number, table in enumerate(_regrouped(_unpacked(block[2]) for block in split)):
                origin = Origin(order_of(unquote(file)), start, number)
                for each in self.tables(table.replace_schema_metadata(metadata), unquote(file) or self.name):
                    yield Stretch(origin, len(table), 0, each)


def stretches(session: Any, source: Any, reader: Reader) -> Any:
    """An RDD of `Stretch`."""
    context = session.sparkContext
    if is_frame(source):
        from pyspark.sql.functions import lit, spark_partition_id

        return _arrow_blocks(source.select(lit(""), spark_partition_id(), "*")).mapPartitions(
            partial(reader.arrow_splits, None)
        )
    if not isinstance(source, str | os.PathLike):
        return context.parallelize([source], 1).flatMap(reader.in_memory)
    files = Files.of(context)
    whole, parquet, rdds = [], [], []
    sizes = files.sizes(os.fsdecode(source))
    for uri, size in sizes.items():
        head = files.head(uri, HEAD_BYTES) if size > WHOLE_BYTES else b""
        if head.startswith(b"PAR1"):
            parquet.append(uri)
        elif b"\n" in head and b"\0" not in head:
            rdds.append(_text_file(session, uri, head, reader))
        elif size <= _LARGEST_WHOLE:
            whole.append(literal(uri))
        else:
            raise InputError(f"{uri}: it is over 1 GiB and cannot be split. Convert it to Parquet.")
    if whole:
        rdds.append(context.binaryFiles(",".join(whole)).flatMap(reader.whole_file))
    if parquet:
        metadata = _schema_metadata(files.parquet_footer(parquet[0], sizes[parquet[0]]))
        read = session.read.option("mergeSchema", True).option("recursiveFileLookup", True)
        frame = read.option("parquet.page.verify-checksum.enabled", True).parquet(*map(literal, parquet))
        rdds.append(
            _arrow_blocks(frame.select(*_ORIGIN, "*")).mapPartitions(partial(reader.arrow_splits, metadata))
        )
    return context.union(rdds) if len(rdds) > 1 else rdds[0]


def _schema_metadata(footer: bytes) -> Any:
    """It tells which columns were a pandas frame's index, and which were categorical."""
    import pyarrow as pa
    from pyarrow import parquet

    with suppress(pa.ArrowException):  # Spark then reads the file, or says why it cannot
        return parquet.read_schema(pa.BufferReader(footer)).metadata
    return None


def _text_file(session: Any, uri: str, text: bytes, reader: Reader) -> Any:
    head, footer_rows = Head(text[: text.rindex(b"\n") + 1], 0, Counter()), None
    with _on_disk([head.text]) as (path, _):
        for each in list(reader.tables(Excerpt(path, uri), uri)):
            if isinstance(each, InputError):
                raise with_quote_advice(each)
            head = Head(head.text, head.rows + len(each), head.remarks + each.remarks)
            footer_rows = each.footer_rows
    lines = session.read.option("recursiveFileLookup", True).text(literal(uri), lineSep="\n")
    footers = _footer_shares(lines, footer_rows) if footer_rows else {}
    blocks = _arrow_blocks(lines.select(*_ORIGIN, lines.value.cast("binary")))
    return blocks.mapPartitions(
        partial(reader.text_splits, uri, session.sparkContext.broadcast(head), footers)
    )


def _footer_shares(lines: Any, rows: int) -> dict[int, int]:
    """How many of a file's last rows each split holds. Blank lines are no rows."""
    shares = {}
    counts = lines.where(lines.value.rlike(r'[^\s;|,"]')).groupBy(_ORIGIN[1]).count().collect()
    for start, count in sorted(counts, reverse=True):
        shares[start], rows = min(count, rows), max(rows - count, 0)
    return shares


def with_quote_advice(error: InputError) -> InputError:
    if "opens a quote" not in str(error):
        return error
    return InputError(
        f"{error} A large file is split at line ends, so if cells hold line breaks, convert it to Parquet "
        "or pass a DataFrame that was read with multiLine=True."
    )


def _arrow_blocks(frame: Any) -> Any:
    """An RDD of (file, split, Arrow bytes), from a frame whose first two columns are the file and split."""
    names = frame.columns[2:]

    def pack(batches: Iterable[Any]) -> Iterator[Any]:  # nested, so that its workers import only Arrow
        import pyarrow as pa
        from pyarrow import compute

        for batch in filter(len, batches):
            file, split, *columns = batch.columns
            ends = {
                end for each in (file, split) for end in compute.run_end_encode(each).run_ends.to_pylist()
            }
            for start, stop in zip([0, *sorted(ends)], sorted(ends), strict=False):
                rows, sink = pa.record_batch(columns, names=names)[start:stop], pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, rows.schema) as stream:
                    stream.write(rows)
                packed = [[file[start].as_py()], [split[start].as_py()], [sink.getvalue().to_pybytes()]]
                yield pa.record_batch(packed, names=["file", "split", "rows"])

    plain = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))  # a name may hold a dot
    return plain.mapInArrow(pack, "file string, split long, rows binary").rdd


def _unpacked(block: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(block).read_all()


def _regrouped(tables: Iterable[Any]) -> Iterator[Any]:
    """Spark's Arrow batches are too short to be worth a piece each."""
    import pyarrow as pa

    waiting: list[Any] = []
    for table in chain(tables, [None]):
        if waiting and (table is None or sum(map(len, [*waiting, table])) * table.num_columns > BATCH_CELLS):
            yield pa.concat_tables(waiting).combine_chunks()
            waiting = []
        waiting.append(table)


@contextmanager
def _on_disk(blocks: Iterable[bytes]) -> Iterator[tuple[str, int]]:
    """A private file of these bytes, and its count of lines."""
    with tempfile.TemporaryDirectory(prefix="farflung-") as folder:
        path, lines = os.path.join(folder, "split"), 0
        with open(path, "wb") as file:
            for block in blocks:
                file.write(block)
                lines += block.count(b"\n")
        yield path, lines
