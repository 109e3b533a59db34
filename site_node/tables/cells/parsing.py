"""Reads a column's cells as numbers, and tells a column of words from numbers with a fault."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from site_node.tables.cells.amounts import Qualifier, as_amount
from site_node.tables.cells.spellings import BOOLEANS, Cell, Number, is_nearly_a_number

_FORM_ANSWER = re.compile(r"\d+ ?(?:\+|or more|more)|\d\d?(?:[;|] ?\d\d?)+")  # 3+, or the choices 1;3


class Marks(NamedTuple):
    """What is known of a table's decimal mark before a column is looked at."""

    stated: str | None
    proven: frozenset[str]
    point_in_doubt: bool

    def likely(self) -> str | None:
        """The mark to assume where a column proves none."""
        return self.stated or (min(self.proven) if len(self.proven) == 1 else None)

    def allows_point(self) -> bool:
        """Whether 1.234 needs no further proof."""
        return self.likely() == "." or not (self.stated or self.point_in_doubt or "," in self.proven)


@dataclass(frozen=True)
class Parsed:
    """A value for each distinct cell. It is NaN for `strays`, which are not this column's kind of number."""

    values: NDArray[np.float64]
    strays: Sequence[int] = ()
    ambiguous: int | None = None  # a cell such as 1,234, where nothing shows the decimal mark
    unit: str = ""
    units: int = 1  # how many different ones were seen
    mark: str | None = None  # the decimal mark, if it was stated or proved
    qualified: dict[Qualifier, list[int]] = field(default_factory=dict)  # the cells with each qualifier


def parse(cells: Sequence[Cell], marks: Marks, unit: str | None) -> Parsed:
    """`unit` is that of the column's earlier rows, if there were any."""
    if not unit and (plain := _plain(cells, marks)) is not None:
        return Parsed(plain)
    if all(str(cell).lower() in BOOLEANS for cell in cells):
        return Parsed(np.array([BOOLEANS[str(cell).lower()] for cell in cells]))
    amounts = list(map(as_amount, cells))
    numbers = [amount.number for amount in amounts]
    units = Counter(number.unit for number in numbers if number)
    if unit is None:
        unit = max(units, key=units.__getitem__, default="")
    numbers = [number if number and number.unit == unit else None for number in numbers]
    proofs = Counter(number.mark for number in numbers if number and number.mark)
    mark = marks.stated or max(proofs, key=proofs.__getitem__, default=marks.likely())
    values = np.array([number and number.value(mark or ".") for number in numbers], np.float64)
    unsure = (i for i, number in enumerate(numbers) if number and not mark and _is_unsure(number, marks))
    strays = np.flatnonzero(np.isnan(values)).tolist()
    qualified: dict[Qualifier, list[int]] = {}
    for i, amount in enumerate(amounts):
        if amount.qualifier and not np.isnan(values[i]):
            qualified.setdefault(amount.qualifier, []).append(i)
    return Parsed(values, strays, next(unsure, None), unit, len(units), mark, qualified)


def _plain(cells: Sequence[Cell], marks: Marks) -> NDArray[np.float64] | None:
    """The usual case, several times quicker."""
    with suppress(ValueError):
        values = np.fromiter(map(float, cells), np.float64, len(cells))
        text = "".join([cell for cell in cells if isinstance(cell, str)])
        if "_" not in text and ("." not in text or marks.allows_point()) and not np.isnan(values).any():
            return values
    return None


def _is_unsure(number: Number, marks: Marks) -> bool:
    if number.by_point is None or number.by_comma is None or number.by_point == number.by_comma:
        return False
    has_comma = abs(number.by_point) > abs(number.by_comma)
    return has_comma or not marks.allows_point()


def is_text(cells: Sequence[Cell], counts: NDArray[np.intp], parsed: Parsed) -> bool:
    """Whether a column with strays is text by nature. If not, the strays are faults."""
    strays = list(parsed.strays)
    if (limits := parsed.qualified.get("limit", [])) and (strays or _may_be_bands(parsed.values, limits)):
        strays += limits
    if not strays:
        return False
    numbers = len(cells) - len(strays)
    if not numbers or parsed.units > 5 or (numbers == 1 and parsed.unit.isalpha()):  # 12 Elm, 3 Oak
        return True
    if len(cells) <= 20 and all(_FORM_ANSWER.fullmatch(str(cells[i])) for i in strays):
        return True
    words = [i for i in strays if not is_nearly_a_number(cells[i])]
    stray_rows, word_rows, rows = counts[strays].sum(), counts[words].sum(), counts.sum()
    if len(cells) <= 20 and stray_rows >= max(5, rows / 10) and (len(strays) > 1 or not words):
        return True  # a few categories: 2, 3, 4, 5more
    if len(words) >= 20 and word_rows >= rows / 5:
        return True  # codes, some of them all digits
    return bool(word_rows > rows / 2) and not (len(words) <= 3 and numbers >= 10)


def _may_be_bands(values: NDArray[np.float64], limits: Sequence[int]) -> bool:
    """<1, 1, 2, >2 are the answers on a form. A laboratory reports fractions, or many values."""
    exact = len(values) - len(limits)
    return exact < 8 and (bool((values == np.rint(values)).all()) or (not exact and len(limits) > 1))
