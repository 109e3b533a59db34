"""The figures that people write under a table, in a form that adds up from chunk to chunk."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from site_node.tables.table import Floats, Table

ColumnFigures = dict[str, Floats]  # by column, in the order of `Figures`

_NO_CELLS = np.array([0, 0, 0, 0, np.nan, np.nan])
_ROWS_AT_ONCE = 64


class Figures(NamedTuple):
    """One entry a column."""

    total: Floats
    squares: Floats
    filled: Floats
    nonzero: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        # NumPy is several times quicker down a few long rows than down many short ones.
        whole = len(numbers) - len(numbers) % _ROWS_AT_ONCE
        folded = cls._down(numbers[:whole].reshape(whole // _ROWS_AT_ONCE, _ROWS_AT_ONCE * numbers.shape[1]))
        parts = np.reshape(folded, (len(folded), _ROWS_AT_ONCE, numbers.shape[1]))
        return cls._pooled(np.concatenate([parts, np.array(cls._down(numbers[whole:]))[:, None]], axis=1))

    @classmethod
    def stacked(cls, figures: ColumnFigures, names: Sequence[str]) -> Self:
        return cls(*np.reshape([figures.get(name, _NO_CELLS) for name in names], (-1, len(_NO_CELLS))).T)

    def plus(self, other: Self) -> Self:
        return self._pooled(np.stack([self, other], axis=1))

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.filled, 1)

    @property
    def deviation(self) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt((self.squares - self.total * self.mean) / np.maximum(self.filled - 1, 1))

    @classmethod
    def _down(cls, numbers: Floats) -> Self:
        low, high = (each.reduce(numbers, axis=0, initial=np.nan) for each in (np.fmin, np.fmax))
        filled = nonzero = np.full(numbers.shape[1], float(len(numbers)))
        if np.isnan(total := numbers.sum(axis=0)).any():  # most chunks have no gap and no zero
            gaps = np.isnan(numbers)
            numbers = np.where(gaps, 0, numbers)
            total, filled = numbers.sum(axis=0), filled - gaps.sum(axis=0)
        if (zeros := numbers == 0).any():
            nonzero = nonzero - zeros.sum(axis=0)
        return cls(total, np.einsum("ij,ij->j", numbers, numbers), filled, nonzero, low, high)

    @classmethod
    def _pooled(cls, parts: Floats) -> Self:
        """`parts` is (figures, parts, columns)."""
        with np.errstate(over="ignore"):
            total, squares, filled, nonzero = parts[:4].sum(axis=1)
        return cls(total, squares, filled, nonzero, np.fmin.reduce(parts[4]), np.fmax.reduce(parts[5]))


def column_figures(table: Table) -> ColumnFigures:
    return dict(zip(table.number_names, np.transpose(Figures.of(table.numbers)), strict=True))


def added_figures(one: ColumnFigures, other: ColumnFigures) -> ColumnFigures:
    names = list(one | other)
    added = Figures.stacked(one, names).plus(Figures.stacked(other, names))
    return dict(zip(names, np.transpose(added), strict=True))
