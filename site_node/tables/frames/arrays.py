"""Reads NumPy arrays and nested lists."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import Batch, Cells, Column, Wanted, batch_rows, check_width, column_names


def as_array(source: object) -> NDArray[Any]:
    """Two dimensions, or one of records."""
    source = unmasked(source)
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
    for rows in spans(len(array), len(array.dtype.names or range(array.shape[1]))):
        yield array_batch(array[rows.start : rows.stop], rows, wanted)


def array_batch(part: NDArray[Any], rows: range, wanted: Wanted) -> Batch:
    fields = part.dtype.names
    check_width(len(fields) if fields else part.shape[1])
    names = column_names(fields or wanted.position_names(part.shape[1]), wanted)
    columns = [part[field] for field in fields] if fields else part.T
    named = {
        name: None if wanted.skips(name) else array_column(name, column, wanted.as_written(name))
        for name, column in zip(names, columns, strict=True)
    }
    return Batch(named, rows, from_array=not fields)


def unmasked(source: Any) -> Any:
    """A masked cell is missing, whatever it hides. Anything without a mask is returned as it is."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], np.ma.MaskedArray):
        return list(map(unmasked, source))
    if not isinstance(source, np.ma.MaskedArray):
        return source
    if fields := source.dtype.names:
        return np.rec.fromarrays([unmasked(source[field]) for field in fields], names=fields)
    data = source.data if source.dtype.kind in "fiubc" else source.data.astype(object)
    return np.where(np.ma.getmaskarray(source), np.nan, data)


def array_column(name: str, values: NDArray[Any], as_written: bool) -> Column:
    if values.dtype.kind == "c" or values.ndim > 1:
        raise InputError(f"column {name} holds complex numbers or arrays. Give each part its own column.")
    if values.dtype.kind in "fiu":
        return values
    return Cells.of(values.astype(str) if values.dtype.kind == "M" else values.tolist(), as_written)


def spans(rows: int, width: int) -> Iterator[range]:
    step = batch_rows(width)
    return (range(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))
