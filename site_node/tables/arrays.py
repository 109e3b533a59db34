"""Reads NumPy arrays, .npy files, nested lists and pandas frames."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from site_node.tables.batch import BATCH_CELLS, Batch, Cells, Column, Wanted, column_names


def as_array(source: object) -> NDArray[Any]:
    """Two dimensions, or one of records."""
    if isinstance(source, np.ma.MaskedArray):
        source = np.where(np.ma.getmaskarray(source), np.nan, source.data)
    try:
        array = np.asarray(source)
    except ValueError:
        raise InputError("the rows differ in length. Give every row the same number of cells.") from None
    if array.ndim not in (1, 2):
        found = f"{array.ndim} dimensions" if array.ndim else f"a {type(source).__name__}"
        raise InputError(f"expected a path, a data frame or a dense array of rows and columns, not {found}.")
    if array.dtype.kind in "US" and not isinstance(source, np.ndarray):
        array = np.array(source, dtype=object)  # or NumPy turns the numbers beside a word into text
    if array.dtype.names:
        return array.reshape(-1)
    return array[:, None] if array.ndim == 1 else array


def array_batches(array: NDArray[Any], wanted: Wanted) -> Iterator[Batch]:
    fields = array.dtype.names
    names = column_names(fields or [""] * array.shape[1])
    for rows in _spans(len(array), len(names)):
        part = array[rows.start : rows.stop]
        columns = [part[field] for field in fields] if fields else part.T
        named = {
            name: None if wanted.skips(name) else _column(name, column)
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


def pandas_batches(frame: Any, wanted: Wanted) -> Iterator[Batch]:
    labels = [" ".join(map(str, label)) if isinstance(label, tuple) else label for label in frame.columns]
    unlabelled = labels == list(range(len(labels)))
    names = column_names([""] * len(labels) if unlabelled else labels)
    index = _index_name(frame, names)
    for rows in _spans(len(frame), len(names)):
        part = frame.iloc[rows.start : rows.stop]
        columns = {
            name: None if wanted.skips(name) else _series(name, series, wanted.as_written(name))
            for name, (_, series) in zip(names, part.items(), strict=True)
        }
        if index:
            columns[index] = None if wanted.skips(index) else _series(index, part.index.to_flat_index(), True)
        yield Batch(columns, rows, index=index, from_array=unlabelled)


def _index_name(frame: Any, names: list[str]) -> str | None:
    """None where the index only counts the rows."""
    index = frame.index
    if index.name is None and index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))):
        return None
    taken = {name.casefold() for name in names}
    choices = [str(index.name or "index").strip(), "index", "frame index"]
    return next((name for name in choices if name.casefold() not in taken), None)


def _series(name: str, series: Any, as_written: bool) -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiuc":
        return _column(name, series.to_numpy())
    if series.dtype.kind in "fiu" and not as_written:
        return _column(name, series.to_numpy(np.float64, na_value=np.nan))
    if series.dtype == object:  # its cells need not be hashable
        return Cells.of(np.where(series.isna(), np.array(None), series.to_numpy()))
    codes, levels = series.factorize()
    return Cells.coded(codes, levels.tolist(), is_category=series.dtype.name == "category")


def _column(name: str, values: NDArray[Any]) -> Column:
    if values.dtype.kind == "c" or values.ndim > 1:
        raise InputError(f"column {name} holds complex numbers or arrays. Give each part its own column.")
    if values.dtype.kind in "fiu":
        return values
    return Cells.of(values.astype(str) if values.dtype.kind == "M" else values.tolist())


def _spans(rows: int, width: int) -> Iterator[range]:
    step = BATCH_CELLS // max(width, 1) + 1
    return (range(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))
