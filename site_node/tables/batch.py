"""What every format's reader is given, and what it yields: rows whose columns are not yet typed."""

import datetime
import decimal
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from protocol.limits import MAX_CELL_BYTES, MAX_COLUMNS
from protocol.messages.columns import TableOptions, match_key
from site_node.tables.cells.spellings import Cell, composed, encodable

BATCH_CELLS = 1 << 20
MAX_ROW_BYTES = 16 * MAX_CELL_BYTES


class ColumnKind(NamedTuple):
    """What a whole column holds."""

    kind: str  # "number" or "text"
    is_date: bool = False
    mark: str | None = None
    has_choices: bool = False


class CellError(InputError):
    """A cell that does not fit its column, as far as the column has been read."""


class Wanted:
    """The user's options and a model's columns, by match key."""

    def __init__(
        self,
        options: TableOptions,
        numbers: Collection[str] = (),
        texts: Collection[str] = (),
        usual: TableOptions | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        self.options = options
        self.usual = usual or options  # how a model's training tables were read
        stated_id = self.usual.id if options.id is None else options.id
        self.id = None if stated_id is None else match_key(stated_id)
        self.whole = False  # all rows will be held at once, so a batch need not be small
        self.verdicts: dict[str, ColumnKind] = {}  # by name, from an earlier reading
        self.ignored = {match_key(name) for name in options.ignore} - {self.id}
        self.only = None if only is None else {*map(match_key, only), self.id}
        self.known = {match_key(name): name for name in (*numbers, *texts)}
        self.stated_numbers = set(map(match_key, (*options.number, *self.usual.number)))
        self.numbers = {match_key(name) for name in (*numbers, *options.number)}
        self.texts = {match_key(name) for name in (*texts, *options.text, *options.categories)} - self.numbers

    def skips(self, name: str) -> bool:
        key = match_key(name)
        return key in self.ignored or (self.only is not None and key not in self.only)

    def names(self, name: str) -> bool:
        """Whether any option, or the model, speaks of the column."""
        named = {self.id, *self.ignored, *self.numbers, *self.texts, *map(match_key, self.options.keep)}
        return match_key(name) in named.union(self.only or ())

    def spellings(self) -> set[str]:
        """The column names in the options, as they were typed."""
        return {
            name
            for each in (self.options, self.usual)
            for name in (each.id or "", *each.ignore, *each.keep, *each.text, *each.number)
        }

    def position_names(self, width: int) -> list[str]:
        """For columns that have only a place. A model from a frame without labels knows them as 0, 1, 2."""
        numbered = self.known and self.known.keys() <= set(map(str, range(width)))
        return list(map(str if numbered else position_name, range(width)))

    def as_written(self, name: str) -> bool:
        """Whether the column must not pass through floating point."""
        found_text = name in self.verdicts and self.verdicts[name].kind == "text"
        return found_text or match_key(name) == self.id or match_key(name) in self.texts


@dataclass(frozen=True)
class Cells:
    """Row i holds `levels[codes[i]]`. Each distinct cell is then judged once. An empty cell is ""."""

    codes: NDArray[np.int32]
    levels: Sequence[Cell]
    is_category: bool = False  # the source itself says so

    @classmethod
    def of_text(cls, cells: Sequence[Cell]) -> Self:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        return cls(np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)), list(places))

    @classmethod
    def of(cls, values: Iterable[object], as_written: bool = False) -> Self:
        return cls.of_text(_to_cells(values, as_written))

    @classmethod
    def coded(
        cls, codes: NDArray[Any], values: Iterable[object], as_written: bool, is_category: bool = False
    ) -> Self:
        """From a library's own encoding, where -1 is an empty cell."""
        levels = _to_cells(values, as_written)
        if (codes < 0).any():
            codes, levels = np.where(codes < 0, len(levels), codes), [*levels, ""]
        return cls(codes.astype(np.int32), levels, is_category)


Column = Cells | NDArray[Any]  # an array holds numbers, and NaN where there is none


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Column | None]  # None for an ignored column
    places: Sequence[int] | NDArray[np.intp]  # where a person finds each row
    place_word: str = "row"
    index: str | None = None  # the column that is a data frame's index
    from_array: bool = False
    by_hand: bool = False  # a format in which people add totals and notes
    is_excerpt: bool = False  # of a file that others read the rest of, so its end is no footer
    marks: frozenset[str] = frozenset()  # the decimal marks that the first rows prove
    point_in_doubt: bool = False  # 1.234 may well be over a thousand, as between semicolons
    source_rows: NDArray[np.int64] | None = None  # see `Table`
    unread: dict[str, Cells] = field(default_factory=dict)  # ignored columns, which may label a footer
    sparse: dict[str, NDArray[np.intp]] = field(default_factory=dict)  # these arrays cover only these rows

    def dense(self) -> Self:
        """With a cell for every row in every column."""
        columns = dict(self.columns)
        for name, rows in self.sparse.items():
            columns[name] = spread = np.full(len(self.places), np.nan)
            spread[rows] = self.columns[name]
        return replace(self, columns=columns, sparse={})

    def place(self, row: int) -> str:
        return f"{self.place_word} {self.places[row]}"


class BatchSource(ABC):
    """A source that reads itself, as a query does. `str` gives its name in messages."""

    @abstractmethod
    def batches(self, wanted: Wanted) -> Iterator[Batch]: ...


def column_of(values: Sequence[Any], as_written: bool) -> Column:
    if not as_written and set(map(type, values)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            return np.array(values, np.float64)
    return Cells.of(values, as_written)


def listed(values: NDArray[Any]) -> list[Any]:
    """A float32 keeps the digits that it shows, as in its CSV export: 0.1, not 0.10000000149."""
    narrow = values.dtype.kind == "f" and values.itemsize < 8
    return list((values.astype(str).astype(float) if narrow else values).tolist())


def _to_cells(values: Iterable[object], as_written: bool) -> list[Cell]:
    return [value if type(value) is str else to_cell(value, as_written) for value in values]


def to_cell(value: object, as_written: bool = False) -> Cell:
    if (
        as_written
        and isinstance(value, decimal.Decimal)
        and value.is_finite()
        and abs(value.adjusted()) < 1024
    ):
        return format(value, "f")
    if as_written and isinstance(value, np.floating):
        value = listed(np.array([value]))[0]
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | decimal.Decimal):
        return "" if value != value else float(value)
    if isinstance(value, int | np.integer):
        return int(value) if int(value).bit_length() < 1024 else float("inf")
    if isinstance(value, datetime.timedelta):
        return as_duration(value.total_seconds())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def as_duration(seconds: float) -> str:
    whole = round(abs(seconds))
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"


def batch_rows(width: int) -> int:
    return BATCH_CELLS // max(width, 1) + 1


def position_name(position: int) -> str:
    return f"c{position + 1}"


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"there are {width:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")


def column_names(labels: Sequence[object], wanted: Wanted | None = None) -> list[str]:
    """Trimmed and distinct. A column without a label is named by its position."""
    check_width(len(labels))
    names = [composed(encodable(" ".join(str(label).split()))) for label in labels]
    names = _twins_apart([name or position_name(i) for i, name in enumerate(names)], wanted)
    first: dict[str, int] = {}
    for i, name in enumerate(names):
        if (other := first.setdefault(match_key(name), i)) != i and not (wanted and wanted.skips(name)):
            problem = f"columns {other + 1} and {i + 1} have the same name{{}}. Rename one, or --ignore both."
            raise InputError(problem.format(f", {quoted(name)}"), public=problem.format(""))
    return names


def _twins_apart(names: list[str], wanted: Wanted | None) -> list[str]:
    """Names match in any case, so B beside b becomes "B (2)". One that an option spells keeps its name."""
    twins: dict[str, set[str]] = {}
    for name in names:
        twins.setdefault(match_key(name), set()).add(name)
    spelt = wanted.spellings() if wanted else set()
    new: dict[str, str] = {}
    for group in twins.values():
        if wanted and group <= spelt and wanted.skips(min(group)):
            continue  # all are ignored
        first, *others = sorted(group, key=lambda name: (name in spelt, name), reverse=True)
        new |= {name: f"{name} ({number})" for number, name in enumerate(others, 2)}
        if others and others[0] in spelt:
            raise InputError(
                f"the names {first!r} and {others[0]!r} differ only in case. "
                f"In options, call the second {new[others[0]]!r}."
            )
    return [new.get(name, name) for name in names]


def quoted(cell: Cell) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def cell_error(place: str, column: str, cell: Cell, wording: Callable[[str], str]) -> InputError:
    """`wording` takes the quoted cell, or its stand-in for the error that may leave the site."""
    where = f"{place}, column {column}: "
    return CellError(where + wording(quoted(cell)), public=where + wording("the cell"))
