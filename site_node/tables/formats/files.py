"""Opens a file, tells its format from its first bytes, and turns bytes into text."""

import bz2
import codecs
import copy
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, BinaryIO

from protocol.errors import InputError
from protocol.limits import MAX_CELL_BYTES
from site_node.tables.batch import MAX_ROW_BYTES, Batch, BatchSource, Wanted
from site_node.tables.formats import arff, delimited, excel, json_lines, npy, sas_spss_stata
from site_node.tables.formats.database import SQLITE_START

BLOCK_BYTES = 1 << 22

_COMPRESSIONS: dict[tuple[bytes, ...], Any] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ",): lzma.open,
}
_NOT_TEXT = (
    "this is not text in UTF-8, UTF-16 or Windows-1252, nor Parquet, Arrow, Excel or .npy. "
    "Save it as CSV in UTF-8, or name its --encoding."
)


@dataclass(frozen=True)
class Excerpt(BatchSource):
    """Some lines of the text file `name`, saved at `path`. The last `footer_rows` belong to its footer."""

    path: str
    name: str
    footer_rows: int = 0

    def __str__(self) -> str:
        return self.name

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        wanted = copy.copy(wanted)
        wanted.options = wanted.options.model_copy(update={"footer_rows": self.footer_rows})
        return (replace(batch, is_excerpt=True) for batch in file_batches(self.path, wanted))


def file_batches(path: str, wanted: Wanted) -> Iterator[Batch]:
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(open(path, "rb"))
            for magic, unpack in _COMPRESSIONS.items():
                if stream.peek(8).startswith(magic):
                    stream = stack.enter_context(unpack(stream))
            yield from _format_batches(stream, wanted)
    except FileNotFoundError:
        remedy = "A path such as hdfs:// or file:// needs --spark." if "://" in path else "Check the path."
        raise InputError(f"there is no such file. {remedy}") from None
    except IsADirectoryError:
        raise InputError("this is a folder. Name the files in it.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        problem = getattr(error, "strerror", None) or "it is damaged or cut short; copy it again"
        raise InputError(f"the file cannot be read: {problem}.") from error


def _format_batches(stream: io.BufferedReader, wanted: Wanted) -> Iterator[Batch]:
    start = stream.peek(8)
    if start.startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        from site_node.tables.formats.arrow import feather_batches, parquet_batches

        return (parquet_batches if start.startswith(b"PAR1") else feather_batches)(stream, wanted)
    if stream.peek(17).startswith(b"farflung release\n"):
        raise InputError("a release holds no rows. It serves `fit` and `compare`, without --spark.")
    if stream.peek(16).startswith(SQLITE_START):
        raise InputError('this is a SQLite database. Say what to read with --query "SELECT ...".')
    if sas_spss_stata.recognises(stream.peek(sas_spss_stata.START_BYTES)):
        return sas_spss_stata.batches(stream, wanted)
    if start.startswith(b"\x93NUMPY"):
        return npy.batches(stream, wanted)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return excel.batches(stream, wanted)
    blocks = _whole_lines(_decoded(stream, wanted.options.encoding, wanted.usual.encoding))
    first = next(blocks, "").removeprefix("\ufeff")
    if "\0" in first[:4] or first.startswith("%PDF"):
        raise InputError(_NOT_TEXT)
    if arff.recognises(first):
        return arff.batches(chain([first], blocks), wanted)
    reader = json_lines.batches if json_lines.recognises(first) else delimited.batches
    return reader(chain([first], blocks), wanted)


def _decoded(stream: BinaryIO, encoding: str | None, usual: str | None) -> Iterator[str]:
    """`usual` is the encoding of a model's training tables, which then stands in for Windows-1252."""
    try:
        b"\0\0\0\0".decode(encoding or "ascii", "ignore")
    except (LookupError, ValueError):
        raise InputError(
            f"there is no text encoding {encoding!r}. Try one such as cp1250 or shift_jis."
        ) from None
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    while block := _block(stream):
        if decoder is None and block.isascii():  # which says nothing yet about the bytes still to come
            yield newlines.decode(block.decode("ascii"))
            continue
        decoder = decoder or codecs.getincrementaldecoder(_encoding(block, usual))()
        try:
            yield newlines.decode(decoder.decode(block))
        except UnicodeError:
            problem = f"is not in {encoding}" if encoding else "mixes text encodings"
            raise InputError(f"the file {problem}. Save it again as UTF-8, or name its --encoding.") from None


def _encoding(block: bytes, usual: str | None) -> str:
    import charset_normalizer

    # A sample of one character switches off guessing by language, which tables mislead.
    match = charset_normalizer.from_bytes(
        block,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    if usual and (match is None or match.encoding == "cp1252") and "utf" not in usual.lower():
        return usual
    if match is None:
        raise InputError(_NOT_TEXT)
    return match.encoding


def _block(stream: BinaryIO) -> bytes:
    """Ends on a pair of ASCII bytes, so that no character is cut in two."""
    parts = [stream.read(BLOCK_BYTES)]
    while not parts[-1][-2:].isascii() and len(parts) < MAX_CELL_BYTES:
        parts.append(stream.read(2))
    return b"".join(parts)


def _whole_lines(texts: Iterator[str]) -> Iterator[str]:
    rest = ""
    for text in texts:
        end = text.rfind("\n") + 1
        if end:
            yield rest + text[:end]
            rest = ""
        rest += text[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise InputError(
                f"a line is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. Is this a table?"
            )
    if rest:
        yield rest + "\n"
