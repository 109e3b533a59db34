"""A batch's cells as the schema sees them. A cell that does not fit the schema is missing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anomaly_math.arrays import Floats, Ints
from protocol.messages.columns import match_key
from protocol.messages.schema import DeclaredCategory, Schema
from site_node.tables.table import Table


@dataclass(frozen=True)
class Cells:
    schema: Schema
    numbers: Floats  # (rows, declared numbers), NaN where missing
    codes: Ints  # (rows, declared categories): a named value's place, one more for any other, -1 if missing

    @classmethod
    def of(cls, table: Table, schema: Schema) -> "Cells":
        places = {match_key(name): place for place, name in enumerate(table.number_names)}
        numbers = np.full((len(table), len(schema.numbers)), np.nan, order="F")  # long lines are faster
        for at, number in enumerate(schema.numbers):
            if (place := places.get(match_key(number.name))) is not None:
                numbers[:, at] = table.numbers[:, place]
        numbers[np.isinf(numbers)] = np.nan
        codes = np.empty((len(table), len(schema.categories)), np.int64)
        for at, category in enumerate(schema.categories):
            codes[:, at] = _codes(table, category)
        return cls(schema, numbers, codes)

    @property
    def blank(self) -> np.typing.NDArray[np.bool_]:
        return np.asarray(np.isnan(self.numbers).all(axis=1) & (self.codes < 0).all(axis=1))

    @cached_property
    def scaled(self) -> Floats:
        """Each number as (x - centre) / scale, and finite unless it is missing."""
        centres, scales = (
            np.array([(each.centre, each.scale) for each in self.schema.numbers]).reshape(-1, 2).T
        )
        with np.errstate(over="ignore"):
            scaled: Floats = self.numbers - centres
            scaled /= scales
        return scaled.clip(-1e100, 1e100, out=scaled)

    def indicators(self) -> Floats:
        """For each category, a 0 or 1 for each named value, and one for all others."""
        widths = np.array([len(each.values) + 1 for each in self.schema.categories], np.int64)
        indicators = np.zeros((len(self.codes), widths.sum()))
        rows, columns = np.nonzero(self.codes >= 0)
        indicators[rows, (np.cumsum(widths) - widths)[columns] + self.codes[rows, columns]] = 1
        return indicators


def _codes(table: Table, category: DeclaredCategory) -> Ints | int:
    text = next(
        (each for name, each in table.texts.items() if match_key(name) == match_key(category.name)), None
    )
    if text is None:
        return -1
    places = {match_key(value): place for place, value in enumerate(category.values)}
    other = len(category.values)
    return np.array([*(places.get(match_key(level), other) for level in text.levels), -1])[text.codes]
