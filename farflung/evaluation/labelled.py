"""Reads a table whose anomalies are known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from protocol.listing import some_of
from protocol.messages.columns import TableOptions, match_key
from site_node.tables.read import read_table
from site_node.tables.split import Split
from site_node.tables.table import Table, Text

_LABELS_LISTED = 50
_MOST_CLASSES = 50  # a column with more values is a measurement, as in table.amount > 1000


@dataclass(frozen=True)
class Labelled:
    table: Table  # without the label column
    anomalous: NDArray[np.bool_]
    marks: list[str]  # the labels that mean an anomaly
    sites: Text | None = None  # each row's, if a column names it


def read_labelled(source: Any, label: Any, anomaly: Any, options: TableOptions) -> Labelled:
    """`label` names a column, or is one label a row. `anomaly` is a label, several, or None (the rarer)."""
    if isinstance(label, str):
        table = read_table(source, options.model_copy(update={"text": (*options.text, label)}))
        table, labels = _take_column(table, label)
    else:
        table, column = read_table(source, options), np.asarray(label)
        if column.shape != (len(table),):
            raise InputError(f"label must name a column, or hold one value for each of {len(table):,} rows.")
        labels = _take_column(read_table(column, TableOptions(text=("c1",)), "label"), "c1")[1]
        _check_order(source, label)
        table = _without_labels(table, labels, getattr(label, "name", None))
    if (labels.codes < 0).any():
        raise InputError(f"Row {labels.codes.argmin()} has no label. Give it one, or remove it.")
    keys = np.array([_key(level) for level in labels.levels], object)
    marks = _marks(labels, keys, anomaly)
    anomalous = np.isin(keys, marks)[labels.codes]
    if min(anomalous.sum(), (~anomalous).sum()) < 2:
        raise InputError("The labels must mark at least two rows as anomalies, and leave at least two.")
    return Labelled(table, anomalous, marks)


def with_sites(data: Labelled, source: Any, column: str, options: TableOptions) -> Labelled:
    """The same table, with each row's site as `--site` finds it."""
    sites, codes = Split(source, column).sites(options), np.empty(len(data.table), np.int32)
    for code, rows in enumerate(sites.values()):
        codes[rows.numbers(options)] = code
    return replace(data, sites=Text(codes, list(sites)))


def _take_column(table: Table, label: str) -> tuple[Table, Text]:
    for name, text in table.texts.items():
        if match_key(name) == match_key(label):
            return table.narrowed(other for other in table.names if other != name), text
    raise InputError(
        f"{table.source} has no column {label!r} for --label. It has {', '.join(table.names[:50])}."
    )


def _check_order(source: Any, label: Any) -> None:
    """Labels go by position, where pandas would go by index."""
    rows: Any = getattr(source, "index", None)
    labelled = getattr(label, "index", None)
    both_pandas = hasattr(rows, "equals") and hasattr(labelled, "equals")
    if both_pandas and not rows.equals(labelled) and rows.isin(labelled).all():
        raise InputError(
            "The labels' index is in another order than the table's. To match them by index, pass "
            "label.loc[table.index]; by position, label.to_numpy()."
        )


def _without_labels(table: Table, labels: Text, label_name: object) -> Table:
    """Ignores a column that the labels were taken from, or the model would be handed the answer."""
    columns: dict[str, NDArray[Any]] = {name: text.codes for name, text in table.texts.items()}
    columns |= dict(zip(table.number_names, table.numbers.T, strict=True))
    _, firsts, classes = np.unique(labels.codes, return_index=True, return_inverse=True)

    def holds_labels(name: str) -> bool:
        values = columns[name]
        namesake = match_key(name) == match_key(str(label_name))  # as in table.kind != "normal"
        return _same_classes(values, firsts, classes) or (
            namesake and len(np.unique(values)) <= _MOST_CLASSES
        )

    found = list(filter(holds_labels, table.names))
    kept = table.narrowed(name for name in table.names if name not in found)
    return replace(kept, ignored=(*table.ignored, *found))


def _same_classes(values: NDArray[Any], firsts: NDArray[Any], classes: NDArray[Any]) -> bool:
    return len(np.unique(values[firsts])) == len(firsts) and np.array_equal(values, values[firsts][classes])


def _marks(labels: Text, keys: NDArray[Any], anomaly: Any) -> list[str]:
    counts = dict.fromkeys(sorted(keys), 0)
    for key, count in zip(keys, np.bincount(labels.codes, minlength=len(keys)).tolist(), strict=True):
        counts[key] += count
    found = some_of(list(counts), _LABELS_LISTED)
    if anomaly is None:
        if len(counts) != 2 or len(set(counts.values())) == 1:
            raise InputError(f"Say with --anomaly which of these labels mark anomalies: {found}.")
        return [min(counts, key=counts.__getitem__)]
    marks = [_key(str(each)) for each in np.atleast_1d(anomaly)]
    if unknown := [mark for mark in marks if mark not in counts]:
        raise InputError(f"No row has the label {unknown[0]!r}. The labels are {found}.")
    return marks


def _key(label: str) -> str:
    """1, 1.0 and '1' are one label."""
    return match_key(label).strip("'\"").removesuffix(".0")
