"""Makes a table fit a model, so that no cell can make scoring fail or move another row's score."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from protocol.limits import MAX_MAGNITUDE
from protocol.messages.columns import FeatureSpace
from site_node.scoring.features import layout
from site_node.tables.cells.kinds import recoded
from site_node.tables.cells.spellings import BOOLEANS, MISSING_AMONG_NUMBERS, as_number
from site_node.tables.table import Table

Misfits = Mapping[str, Mapping[int, str]]  # by column and row: the cells that were taken as missing


def fitted(table: Table, space: FeatureSpace) -> tuple[Table, Misfits]:
    """Each of the model's columns has the kind that the model needs."""
    numbers, texts = dict(zip(table.number_names, table.numbers.T, strict=True)), dict(table.texts)
    misfits = {}
    for column, name, _ in layout(table, space) if table.names or len(table) else ():
        if column.kind == "number" and name in texts:
            text = texts.pop(name)
            values = np.array([*(_number(level, table.decimal or ".") for level in text.levels), np.nan])
            wrong = np.append([level not in MISSING_AMONG_NUMBERS for level in text.levels], False)
            rows = np.flatnonzero((np.isnan(values) * wrong)[text.codes]).tolist()
            numbers[name], misfits[name] = values[text.codes], {row: text.cell(row) or "" for row in rows}
        elif column.kind == "category" and name in numbers:
            levels, codes = np.unique(numbers.pop(name), return_inverse=True)
            texts[name] = recoded(codes.astype(np.int32), ["" if x != x else f"{x:.16g}" for x in levels])
    if tuple(numbers) == table.number_names:
        return table, misfits
    matrix = np.column_stack([np.empty((len(table), 0)), *numbers.values()])
    return replace(table, number_names=tuple(numbers), numbers=matrix, texts=texts), misfits


def _number(cell: str, mark: str) -> float:
    if cell.lower() in BOOLEANS:
        return BOOLEANS[cell.lower()]
    value = number.value(mark) if (number := as_number(cell)) else None
    return value if value is not None and abs(value) <= MAX_MAGNITUDE else np.nan
