"""Reads NumPy arrays, .npy files and nested lists."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import Batch, Cells, Column, Wanted, batch_rows, column_names


def as_array(source: object) -> NDArray[Any]:
    """Two dimensions, or one of records."""
    if isinstance(source, np.ma.MaskedArray):
        source = np.where(np.ma.getmaskarray(source), np.nan, source.data)
    expected = "expected a path, a data frame or a dense array of rows and columns"
    try:
        array = np.asarray(source)
    except ValueError:
        if not isinstance(source, Sequence):
            raise InputError(f"{expected}, not a {type(source).__name__}.") from None
        raise InputError("the rows differ in length. Give every row the same number of cells.") from None
    if array.ndim not in (1, 2):
        found = f"{array.ndim} dimensions" if array.ndim else f"a {type(source).__name__}"
        raise InputError(f"{expected}, not {found}.")
    if array.dtype.kind in "US" and not isinstance(source, np.ndarray):
        array = np.array(source, dtype=object)  # or NumPy turns the numbers beside a word into text
    if array.dtype.names:
        return array.reshape(-1)
    return array[:, None] if array.ndim == 1 else array


def array_batches(array: NDArray[Any], wanted: Wanted) -> Iterator[Batch]:
    fields = array.dtype.names
    names = column_names(fields or wanted.position_names(array.shape[1]))
    for rows in spans(len(array), len(names)):
        part = array[rows.start : rows.stop]
        columns = [part[field] for field in fields] if fields else part.T
        named = {
            name: None if wanted.skips(name) else array_column(name, column, wanted.as_written(name))
            for name, column in zip(names, columns, strict=True)
        }
        yield Batch(named, rows, from_array=not fields)


def npy_batches(stream: io.BufferedReader, wanted: Wanted) -> Iterator[Batch]:
    try:
        on_disk = isinstance(stream, io.BufferedReader) and stream.seekable()
        array = np.load(stream.name, mmap_mode="r") if on_disk else np.load(io.BytesIO(stream.read()))
    except ValueError as error:
        raise InputError("this .npy file is damaged or holds Python objects. Save plain numbers.") from error
    return array_batches(as_array(array), wanted)


def array_column(name: str, values: NDArray[Any], as_written: bool) -> Column:
    if values.dtype.kind == "c" or values.ndim > 1:
        raise InputError(f"column {name} holds complex numbers or arrays. Give each part its own column.")
    if values.dtype.kind in "fiu":
        return values
    return Cells.of(values.astype(str) if values.dtype.kind == "M" else values.tolist(), as_written)


def spans(rows: int, width: int) -> Iterator[range]:
    step = batch_rows(width)
    return (range(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))
