"""Reads a .npy file a batch at a time. Mapped into memory, it would kill the process if it shrank."""

import io
import math
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import Batch, Wanted, check_width
from site_node.tables.frames.arrays import array_batch, as_array, spans

_DAMAGED = "this .npy file is damaged, cut short or holds Python objects. Save plain numbers."


def batches(stream: BinaryIO, wanted: Wanted) -> Iterator[Batch]:
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
        )
        shape, by_column, dtype = read_header(stream)
    except (ValueError, SyntaxError, TokenError) as error:
        raise InputError(_DAMAGED) from error
    if dtype.hasobject or not dtype.itemsize or min(shape, default=0) < 0:
        raise InputError(_DAMAGED)
    if len(shape) not in (1, 2):
        raise InputError(f"expected an array of rows and columns, not {len(shape)} dimensions.")
    count, width = (math.prod(shape), 1) if dtype.names else (shape[0], math.prod(shape[1:]))
    check_width(width)
    if by_column and width > 1:
        yield from _by_column(stream, count, width, dtype, wanted)
        return
    for rows in spans(count, len(dtype.names or range(width))):
        part = _cells(stream, len(rows) * width, dtype).reshape(len(rows), width)
        yield array_batch(as_array(part), rows, wanted)


def _by_column(stream: BinaryIO, count: int, width: int, dtype: Any, wanted: Wanted) -> Iterator[Batch]:
    """Only a plain file can jump from column to column."""
    if not (isinstance(stream, io.BufferedReader) and stream.seekable()):
        stream = io.BytesIO(stream.read())
    start = stream.tell()
    for rows in spans(count, width):
        columns = []
        for column in range(width):
            stream.seek(start + (column * count + rows.start) * dtype.itemsize)
            columns.append(_cells(stream, len(rows), dtype))
        yield array_batch(np.array(columns).T, rows, wanted)


def _cells(stream: BinaryIO, count: int, dtype: Any) -> NDArray[Any]:
    data = stream.read(count * dtype.itemsize)
    if len(data) < count * dtype.itemsize:
        raise InputError(_DAMAGED)
    return np.frombuffer(data, dtype)
