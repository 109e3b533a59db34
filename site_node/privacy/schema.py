"""Drafts a schema from a table, for its operator to check."""

import math

import numpy as np

from anomaly_math.runtime.kernel import Floats
from protocol.limits import MAX_MAGNITUDE
from protocol.messages.schema import Declared, DeclaredCategory, DeclaredLabel, DeclaredNumber, Schema
from site_node.tables.table import Table

_SAMPLE = 50_000


def draft_schema(table: Table, min_group: int) -> Schema:
    return Schema(columns=tuple(_column(table, name, min_group) for name in table.names))


def _column(table: Table, name: str, min_group: int) -> Declared:
    if name not in table.texts:
        cells = table.numbers[:: max(len(table) // _SAMPLE, 1), table.number_names.index(name)]
        return _number(name, cells[~np.isnan(cells)], min_group)
    text = table.texts[name]
    counts = np.bincount(text.codes + 1, minlength=len(text.levels) + 1)[1:]
    common = sorted(text.levels[code] for code in np.flatnonzero(counts >= min_group))
    return DeclaredCategory(name=name, values=tuple(common) if len(common) <= 24 else ())


def _number(name: str, cells: Floats, min_group: int) -> DeclaredNumber | DeclaredLabel:
    """The mean distance from the median, with the farthest cells pulled in, as a power of two."""
    if len(cells) < min_group:
        return DeclaredLabel(name=name, note="too few values")
    median = float(np.median(cells))
    distances = np.abs(cells - median)
    rank = min(min_group, (len(cells) + 1) // 2)
    spread = float(np.mean(np.minimum(distances, np.partition(distances, -rank)[-rank]) / MAX_MAGNITUDE**0.1))
    spread = spread * MAX_MAGNITUDE**0.1 or abs(median) / 16 or 1.0
    scale = 2.0 ** min(max(round(math.log2(spread)), -990), 990)
    return DeclaredNumber(name=name, centre=median - math.remainder(median, scale / 2), scale=scale)
