"""Finds the header among a sheet's first rows, or finds that there is none."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from protocol.errors import InputError
from protocol.messages.columns import match_key
from site_node.tables.batch import Wanted, position_name
from site_node.tables.cells.spellings import BOOLEANS, MISSING_AMONG_NUMBERS, as_number, is_date

_REMARK = re.compile(r"#+(\s|$)|```")
COMMENT_START = r"#+(?:[^\w#]|$|[A-Z]?[a-z]|[A-Z]+\b(?![/!?]))"  # but #N/A, #REF! and #1001 are cells


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


def is_remark(cells: Sequence[str]) -> bool:
    """Not every # begins one: #1001 is an id."""
    return bool(_REMARK.match(cells[0])) or (
        len(cells) == 1 and bool(re.match(r"#+[^\W\d][\w-]*:", cells[0]))
    )


def may_be_comment(first: str) -> bool:
    """By a row's first cell: a remark, or #words."""
    return bool(re.match(COMMENT_START, first))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The width that holds most cells, since a title is narrower than its table."""
    widths = Counter(len(row) for row in rows if not is_remark(row)) or Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] > 1, widths[width] * width))


class Head:
    """The first rows that are not blank, trimmed."""

    def __init__(self, rows: Sequence[Row], wanted: Wanted, spaced: bool = False) -> None:
        self.rows = rows
        self.spaced = spaced  # so the words of a comment are cut into cells
        self.wanted = wanted
        self.kind = cache(self._kind)
        self.width = usual_width([row.cells for row in rows])
        if len({len(row.cells) for row in rows}) == len(rows):  # too few rows to vote
            self.width = next((len(row.cells) for row in rows if _filled(row) > 1), self.width)
        full = [row.cells for row in rows if len(row.cells) == self.width]
        columns = list(zip(*full, strict=True))
        self.used = sum(map(any, columns))
        # The columns of numbers, dates or booleans, where a header stands out.
        self.valued = {i: kind for i, column in enumerate(columns) if (kind := self._value_kind(column))}

    def split(self) -> tuple[Row | None, Sequence[Row]]:
        """The header, if any, and the data rows. Titles and remarks above them are left out."""
        at = self._candidate()
        header, height = self.wanted.options.header, self.wanted.options.header_rows
        if height is not None:
            header = height > 0
        if header is not False and (remark := self._remark_header(at)):
            return remark, self.rows[at + (height or 1) - 1 :]
        if header or (header is None and self._is_header(at)):
            return self.rows[at], self.rows[at + (height or 1) :]
        return None, self.rows[next((i for i in range(at) if not self._is_title(self.rows[i])), at) :]

    def is_comment(self, cells: Sequence[str]) -> bool:
        """For a row under the header that is as wide as the table. ### is a number too wide for its cell."""
        if not may_be_comment(cells[0]):
            return False
        if self.spaced and (0 in self.valued or not cells[0].strip("#")):
            return True
        if 0 in self.valued and is_remark(cells) and cells[0].strip("#"):
            return True
        kinds = {self._kind(cells[i]) for i in self.valued if 0 < i < len(cells)}
        return bool(self.valued) and kinds <= {"", "word"} and (is_remark(cells) or kinds == {"word"})

    def _kind(self, cell: str) -> str:
        if cell in MISSING_AMONG_NUMBERS or cell in self.wanted.options.missing_in(None):
            return ""
        if is_date(cell):
            return "date"
        return "number" if cell.lower() in BOOLEANS or as_number(cell) else "word"

    def _value_kind(self, column: Sequence[str]) -> str | None:
        kinds = Counter(map(self.kind, column))
        kind = max("number", "date", key=kinds.__getitem__)
        return kind if kinds[kind] >= max(kinds["word"], 1) else None

    def _tally(self, row: Row) -> tuple[int, int]:
        """How many of the row's cells look like names, and how many like values."""
        kinds = [(self.kind(row.cells[i]), kind) for i, kind in self.valued.items() if i < len(row.cells)]
        values = sum(found == usual for found, usual in kinds)
        return sum(found != "" for found, _ in kinds) - values, values

    def _candidate(self) -> int:
        """The first row that spans the table, unless a better header follows it."""
        spanning = [
            i
            for i, row in enumerate(self.rows)
            if (2 * _filled(row) > self.used or (self.used == 2 and self._is_indexed(row)))
            and not (is_remark(row.cells) and (len(row.cells) != self.width or row.cells[0][:2] == "# "))
            and not (self.spaced and row.cells[0][:2] == "##")
        ]
        at, options = spanning[0] if spanning else 0, self.wanted.options
        if options.skip_lines is not None:
            return next((i for i in range(at) if not is_remark(self.rows[i].cells)), at)
        if (options.header_rows or 0) > 1:
            return at
        for i in spanning[1:10]:
            row, above = self.rows[i], self.rows[at]
            names, values = self._tally(row)
            if values and _filled(row) >= self.used:
                break
            after_details = self._tally(above)[1] and row.line > self.rows[i - 1].line + 1
            after_remark = self.spaced and may_be_comment(above.cells[0])
            if names and not values and (_filled(row) > _filled(above) or after_details or after_remark):
                at = i
        return at

    def _is_indexed(self, row: Row) -> bool:
        """A data frame's export leaves the first name blank."""
        return len(row.cells) == 2 and not row.cells[0]

    def _is_title(self, row: Row) -> bool:
        if is_remark(row.cells):
            return True
        names, values = self._tally(row)
        return _filled(row) == 1 and not values and (len(row.cells) < self.width or names > 0)

    def _remark_header(self, at: int) -> Row | None:
        """NumPy's savetxt writes the header as a remark, right above the data."""
        if not at or self._tally(self.rows[at])[0]:
            return None
        line, (first, *rest) = self.rows[at - 1]
        cells = [re.sub(r"^# (?!of )", "", first), *rest] if first != "#" else rest
        fits = first[:1] == "#" and len(cells) == self.width > 1 and all(cells)
        return Row(line, cells) if fits and len(set(cells)) == len(cells) else None

    def _is_header(self, at: int) -> bool:
        row, below = self.rows[at], self.rows[at + 1 :]
        known = self.wanted.known.keys()
        if known and 2 * len(known & set(map(match_key, row.cells))) > len(known):
            return True
        names, values = self._tally(row)
        # A daemon has declared its columns, so a stray word must not make a header of their first row.
        if (not names or self.wanted.only) and known and known <= set(map(position_name, range(self.width))):
            return False
        recurs = any(
            cell == other.cells[i] and cell != ""
            for i, cell in enumerate(row.cells)
            if i not in self.valued
            for other in below
            if i < len(other.cells) and (other.cells != row.cells or not self.valued)
        )
        if values and self._is_numbered(row, below):
            return True
        if not names:
            return not values and not recurs and "?" not in row.cells
        if names > 2 * values and (names > 1 or not recurs):
            return True
        raise _undecided(row)

    def _is_numbered(self, row: Row, below: Sequence[Row]) -> bool:
        """Whether the row's numbers are names: years, or a data frame's 0, 1, 2. Wavelengths may be."""
        run = self._run(row)
        if not run or not below or any(_is_even(self._run(other)) for other in below[:2]):
            return False
        if _is_even(run) and len(run) >= 3 and run[0] >= 1900 and run[-1] <= 2100:
            return True
        if run == list(range(len(run))):
            fractions = any("." in cell for cell in below[0].cells)
            return len(run) == _filled(row) and (len(run) >= 6 or fractions)
        if (_is_even(run) and len(run) >= 6 and run[0] >= 100) or self._is_unlike(row, run, below):
            raise _undecided(row)
        return False

    def _run(self, row: Row) -> list[int]:
        """The row's numbers, if they are whole and rise."""
        cells = [cell for cell in row.cells if self.kind(cell) == "number"]
        run = [int(cell) for cell in cells if cell.isdecimal()]
        return run if len(run) == len(cells) > 1 and run == sorted(set(run)) else []

    def _is_unlike(self, row: Row, run: list[int], below: Sequence[Row]) -> bool:
        """Whether a run stands above decimals, and is too orderly or too far from them to be chance."""
        places = [i for i, cell in enumerate(row.cells) if self.kind(cell) == "number"]
        far = True
        for i, first in zip(places, run, strict=True):
            cells = [other.cells[i] for other in below if i < len(other.cells)]
            values = [n.value(n.mark) or 0 for cell in cells if (n := as_number(cell))]
            if len(values) < 3 or 2 * sum(cell.lstrip("-").isdecimal() for cell in cells) >= len(values):
                return False
            low, high = min(values), max(values)
            far = far and abs(first - (low + high) / 2) > high - low
        return far or len(run) >= 5 or (len(run) >= 3 and _is_even(run))


def _is_even(run: list[int]) -> bool:
    return len({after - before for before, after in pairwise(run)}) == 1


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _undecided(row: Row) -> InputError:
    return InputError(
        f"line {row.line} could be a header or a row of data. Say which, with --header or --no-header."
    )
