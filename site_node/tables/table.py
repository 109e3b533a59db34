"""A site's table in memory, whatever it was read from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from protocol.messages.columns import match_key

Floats = NDArray[np.float64]  # not that of the kernels, whose import of Numba outlasts most readings
Mark = Literal[".", ","]
Remarks = Counter[tuple[str, str]]  # how many cells of a column were read in an unusual way; see `remarks`


@dataclass(frozen=True)
class Text:
    """A column of text: row i holds `levels[codes[i]]`, or is missing where its code is -1."""

    codes: NDArray[np.int32]
    levels: Sequence[str]
    is_date: bool = False

    def cell(self, row: int) -> str | None:
        return None if self.codes[row] < 0 else self.levels[self.codes[row]]


@dataclass(frozen=True)
class Table:
    """Row i is the source's i-th data row.

    Each of `names` is in `number_names` or in `texts`. The id column and ignored columns are in neither.
    A column with no value at all is a column of NaN.
    """

    source: str  # for messages: a file's path, or a name for an array
    names: tuple[str, ...]
    number_names: tuple[str, ...]
    numbers: NDArray[np.float64]  # (rows, len(number_names)), C order, NaN where missing, never written to
    texts: dict[str, Text] = field(default_factory=dict)
    ids: Text | None = None
    id_name: str | None = None
    ignored: tuple[str, ...] = ()
    from_array: bool = False  # an array's columns are all measurements, whatever they look like
    units: dict[str, str] = field(default_factory=dict)  # of the columns whose cells name one: kg, $, %
    decimal: Mark | None = None  # the mark that was stated, or that cells written as text proved
    source_rows: NDArray[np.int64] | None = None  # where the rows are only some of their source's
    remarks: Remarks = field(default_factory=Counter)
    footer_rows: int | None = None  # left out at the end of its file, if the user said how many

    def __len__(self) -> int:
        return len(self.numbers)

    def row_numbers(self, first_row: int = 0) -> Sequence[int]:
        """By which the user finds the rows of a chunk that starts at `first_row`."""
        rows = self.source_rows
        return range(first_row, first_row + len(self)) if rows is None else rows.tolist()

    def with_columns(self, names: Iterable[str]) -> "Table":
        """With an empty column for each of these that it lacks."""
        present = set(map(match_key, (*self.names, *self.ignored, self.id_name or "")))
        lacking = tuple({match_key(name): name for name in names if match_key(name) not in present}.values())
        if not lacking:
            return self
        numbers = np.hstack([self.numbers, np.full((len(self), len(lacking)), np.nan)])
        return replace(
            self, names=self.names + lacking, number_names=self.number_names + lacking, numbers=numbers
        )

    def narrowed(self, names: Iterable[str]) -> "Table":
        """Only these of its columns. The numbers are copied only if some are left out."""
        kept = dict.fromkeys(names)
        places = [place for place, name in enumerate(self.number_names) if name in kept]
        whole = len(places) == len(self.number_names)
        return replace(
            self,
            names=tuple(kept),
            number_names=tuple(self.number_names[place] for place in places),
            numbers=self.numbers if whole else self.numbers.take(places, axis=1),
            texts={name: text for name, text in self.texts.items() if name in kept},
            units={name: unit for name, unit in self.units.items() if name in kept},
        )
