"""Reads pandas frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from site_node.tables.batch import Batch, Cells, Column, Wanted, column_names, listed
from site_node.tables.frames.arrays import array_column, spans
from site_node.tables.frames.frame_index import with_index


def pandas_batches(frame: Any, wanted: Wanted) -> Iterator[Batch]:
    labels = [" ".join(map(str, label)) if isinstance(label, tuple) else label for label in frame.columns]
    unlabelled = set(map(str, labels)) == set(map(str, range(len(labels))))
    if unlabelled and wanted.known:  # the model may come from an array
        labels = list(map(wanted.position_names(len(labels)).__getitem__, map(int, labels)))
    names = column_names(labels, wanted)
    index_labels = [] if _counts_rows(frame.index) else frame.index.names
    for rows in spans(len(frame), len(names)):
        part = frame.iloc[rows.start : rows.stop]
        columns = {
            name: None if wanted.skips(name) else _series(name, series, wanted.as_written(name))
            for name, (_, series) in zip(names, part.items(), strict=True)
        }
        levels = [
            (label, _series("index", _level(part.index, place), True))
            for place, label in enumerate(index_labels)
        ]
        yield with_index(Batch(columns, rows, from_array=unlabelled), levels, wanted)


def _counts_rows(index: Any) -> bool:
    return index.name is None and index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _level(index: Any, place: int) -> Any:
    """Without the names, since pandas would take a level's number for another level's name."""
    return index.set_names([None] * index.nlevels).get_level_values(place)


def _series(name: str, series: Any, as_written: bool) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiuc":
        return array_column(name, series.to_numpy(), as_written)
    if dtype.kind == "f" or (dtype.kind in "iu" and not as_written):
        floats = getattr(dtype, "numpy_dtype", float) if dtype.kind == "f" else float
        return array_column(name, series.to_numpy(floats, na_value=np.nan), as_written)
    if dtype == np.dtype(object):  # its cells need not be hashable
        return Cells.of(np.where(series.isna(), np.array(None), series.to_numpy()), as_written)
    codes, levels = series.factorize()
    if dtype.name == "category":
        values = listed(np.asarray(levels)) if dtype.categories.dtype.kind == "f" else levels.tolist()
        return Cells.coded(codes, values, as_written=True, is_category=True)
    return Cells.coded(codes, levels.tolist(), as_written)
