"""Turns each column of a batch into numbers or text, the same way from one batch to the next."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError
from protocol.limits import MAX_CELL_BYTES, MAX_MAGNITUDE
from protocol.messages.columns import match_key
from site_node.tables.batch import Batch, Cells, Column, Wanted, cell_error, listed
from site_node.tables.cells.parsing import Marks, Parsed, is_text, parse
from site_node.tables.cells.spellings import (
    BOOLEANS,
    MISSING,
    MISSING_AMONG_NUMBERS,
    Cell,
    are_choices,
    as_number,
    as_text,
    composed,
    encodable,
    is_date,
    proven_marks,
)
from site_node.tables.looks.identifiers import name_words
from site_node.tables.table import Text

# NA is Namibia or North America, but not in marketing_channel or country_risk.
_PLACES = re.compile(
    r"(.* )?(\w*(country|region|continent|territory)|market) ?(code|cd|name|id|iso.*|alpha.*|of .*|\d+)?"
)
_RESIDUE = re.compile(r"-?\d+\.\d*(?:0{9}|9{9})\d{1,3}")  # 0.30000000000000004
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?!000$)0+")  # 20.0, but neither 020.0 nor 20,000


class ColumnReader:
    """One column. A model, the user, a census or the first batch with a value in it settles its kind."""

    def __init__(self, name: str, wanted: Wanted) -> None:
        key, options = match_key(name), wanted.options
        self.name = name
        self.kind = "number" if key in wanted.numbers else "text" if key in wanted.texts else None
        self.in_model = key in wanted.known
        self.unused = bool(wanted.known) and not self.in_model  # so its faults do not matter
        self.by_own_cells = key in wanted.stated_numbers
        self.negative = options.negative or wanted.usual.negative
        self.header_rows = options.header_rows or 1
        self.is_date = self.has_choices = self.has_credits = self.has_unsigned = False
        self.rows = 0  # before this batch
        self.remarks: Counter[str] = Counter()  # on this batch
        self.unit: str | None = None
        self.mark: str | None = None  # by which its cells were read
        self.filler: InputError | None = None  # see `_judge`
        self.decimal: str | None = options.decimal
        if name in wanted.verdicts:
            self.kind, self.is_date, mark, self.has_choices = wanted.verdicts[name]
            self.decimal = self.decimal or mark
        tokens = options.missing_in(name)
        self.tokens = set(map(match_key, tokens))
        numbers = [number for token in tokens if (number := as_number(token.strip()))]
        values = [n.value(n.mark or options.decimal or ".") for n in numbers]
        self.missing_values = np.array(values, np.float64)
        keeps_na = _PLACES.fullmatch(name_words(name)) or key in map(match_key, options.text)
        self.missing_words = MISSING - {"NA"} if keeps_na else MISSING

    def read(self, column: Column, batch: Batch) -> NDArray[Any] | Text:
        self.remarks = Counter()
        try:
            if isinstance(column, Cells):
                return self._judge(column, batch)
            if self.kind != "text":
                return self._checked(column, batch)
        except InputError:
            if not self.unused:
                raise
        finally:
            self.rows += len(batch.places)
        return self._text(as_cells(column), batch)

    def _judge(self, column: Cells, batch: Batch) -> NDArray[Any] | Text:
        if (self.kind == "text" and not self.filler) or (column.is_category and not self.kind):
            return self._text(column, batch)
        levels = [level.strip().strip("\0") if type(level) is str else level for level in column.levels]
        counts = np.bincount(column.codes, minlength=len(levels))
        present = [i for i, level in enumerate(levels) if level not in MISSING_AMONG_NUMBERS and counts[i]]
        if self.tokens:
            present = [i for i in present if match_key(as_text(levels[i])) not in self.tokens]
        cells = [levels[i] for i in present]
        if not self.kind and _are_dates(cells, counts[present]):
            self.is_date = True
            return self._text(column, batch)
        choices = self._are_choices(cells, batch)
        marks = Marks("." if choices else self.decimal, batch.marks, batch.point_in_doubt)
        parsed = parse(cells, marks, self.unit)

        def first_of(chosen: Sequence[int], wording: Callable[[str], str]) -> InputError:
            row = int(np.isin(column.codes, chosen).argmax())
            return cell_error(batch.place(row), self.name, levels[column.codes[row]], wording)

        if self.filler:
            if len(cells) - len(parsed.strays) >= 10:
                raise self.filler
            return self._text(column, batch)
        if choices:
            self.has_choices = True
            if self.kind or counts[present][list(parsed.strays)].sum() < 5:
                raise first_of([present[i] for i in parsed.strays], self._choices_or_number)
            return self._text(column, batch)
        if not self.kind and (not cells or is_text(cells, counts[present], parsed)):
            text = self._text(column, batch)
            if not text.levels:
                self.kind = None
                return np.full(len(column.codes), np.nan)
            if len(text.levels) <= 3:  # perhaps only a long run of "pending" before the numbers begin
                self.filler = first_of(column.codes[text.codes >= 0][:1].tolist(), self._stray)
            return text
        if parsed.strays:
            strays = [present[i] for i in parsed.strays]
            count = int(counts[strays].sum())
            at_top = batch.by_hand and not self.rows and np.isin(column.codes[:count], strays).all()
            raise first_of(strays, partial(self._stray, leading=count if at_top else 0))
        if parsed.ambiguous is not None:
            raise first_of([present[parsed.ambiguous]], _ambiguous)
        if unclear := self._unclear_signs(parsed):
            raise first_of([present[i] for i in unclear], _unsigned)
        values = np.full(len(levels), np.nan)
        values[present] = parsed.values
        for qualifier, chosen in parsed.qualified.items():
            places = [present[i] for i in chosen]
            if qualifier == (self.negative or "DR"):
                values[places] *= -1
            if qualifier == "limit" or (qualifier == "DR" and not self.negative):
                self.remarks[qualifier] = int(counts[places].sum())
        if parsed.mark == "," and "." in batch.marks and not self.by_own_cells:
            self.remarks["comma"] = int(counts[present][["," in str(cell) for cell in cells]].sum())
        if cells:
            self.unit, self.mark = parsed.unit, parsed.mark or self.mark
        return self._checked(values[column.codes], batch)

    def _are_choices(self, cells: Sequence[Cell], batch: Batch) -> bool:
        """Whether the comma in 1,3 is that of a list."""
        if self.by_own_cells or self.decimal == "," or self.mark == "," or "," in batch.marks:
            return False
        look = are_choices(cells)
        if "." in (self.decimal, *batch.marks):
            return look is not None
        return look == "likely" and not batch.point_in_doubt

    def _unclear_signs(self, parsed: Parsed) -> list[int]:
        """A bare amount is the opposite of DR. Where CR is marked too, only the user knows what it is."""
        credits = parsed.qualified.get("CR", [])
        unsigned = parsed.values != 0
        unsigned[[*credits, *parsed.qualified.get("DR", [])]] = False
        self.has_credits |= bool(credits)
        self.has_unsigned |= bool(unsigned.any())
        if self.negative or not (self.has_credits and self.has_unsigned):
            return []
        return credits or [*np.flatnonzero(unsigned).tolist()]

    def _checked(self, values: NDArray[Any], batch: Batch) -> NDArray[Any]:
        if len(self.missing_values):
            with np.errstate(over="ignore"):  # in float32, -999.9 is another number
                tokens = self.missing_values.astype(values.dtype if values.dtype.kind == "f" else np.float64)
            values = np.where(np.isin(values, tokens), np.nan, values)
        peak = magnitude(values)
        if peak > MAX_MAGNITUDE:
            row = int((np.abs(values) > np.float64(MAX_MAGNITUDE)).argmax())
            raise cell_error(batch.place(row), self.name, str(values[row]), _too_large)
        if not np.isnan(peak):
            self.kind, self.unit = "number", self.unit or ""
        return values

    def _text(self, column: Cells, batch: Batch) -> Text:
        self.kind = "text"
        texts = trimmed(column, batch, self.name)
        texts = ["" if text in self.missing_words else _canonical(text) for text in texts]
        if self.tokens:
            texts = ["" if self._is_token(text) else text for text in texts]
        if self.has_choices:
            self.remarks["choices"] = int(np.array(["," in text for text in texts], bool)[column.codes].sum())
        return recoded(column.codes, texts, self.is_date)

    def _is_token(self, text: str) -> bool:
        number = as_number(text) if len(self.missing_values) and not text[:1].isalpha() else None
        by_value = number is not None and number.value(number.mark) in self.missing_values
        return by_value or match_key(text) in self.tokens

    def _choices_or_number(self, cell: str) -> str:
        name = shlex.quote(self.name)
        as_choices = "Correct it" if self.in_model else f"Use --text {name}"
        return (
            f"{cell} may be a list of choices. {as_choices}, or --number {name} if that is a decimal comma."
        )

    def _stray(self, cell: str, leading: int = 0) -> str:
        """`leading` rows at the top of a sheet are all strays."""
        name = shlex.quote(self.name)
        leave_out = "" if self.in_model else f", or use --text {name} or --ignore {name}"
        rows = self.header_rows + leading
        header = f"Skip rows of units or descriptions with --header-rows {rows}. " * (0 < leading < 5)
        return (
            f"{cell} is not a number like the others in its column. {header}"
            f"Correct a wrong cell, or name it with --missing{leave_out}."
        )


def _unsigned(cell: str) -> str:
    return (
        f"{cell} is in a column where some amounts say CR and some say nothing. "
        "Say which are negative, with --negative CR or --negative DR."
    )


def _ambiguous(cell: str) -> str:
    return f"{cell} may have a decimal mark or a thousands separator. Use --decimal . or --decimal , to say."


def _too_large(cell: str) -> str:
    return f"{cell} is infinite or larger than {MAX_MAGNITUDE:g}. Correct it, or name it with --missing."


def _are_dates(cells: Sequence[Cell], counts: NDArray[np.intp]) -> bool:
    """Judged on 50 evenly spread rows, since a spreadsheet may have turned a few numbers into dates."""
    if not cells:
        return False
    sample = np.searchsorted(counts.cumsum(), np.linspace(1, counts.sum(), 50))
    return sum(is_date(cells[i]) for i in sample) > 25


def _canonical(text: str) -> str:
    """A category's one spelling. pandas writes 20 as 20.0 in a column that has a gap."""
    if 15 < len(text) < 25 and _RESIDUE.fullmatch(text) and repr(float(text)) == text:
        return as_text(float(f"{float(text):.12g}"))
    if text[-1:] == "0" and (whole := _WHOLE.fullmatch(text)):
        return whole[1]
    return text.lower() if len(text) <= 5 and text.lower() in BOOLEANS else composed(text)


def marks_of(batch: Batch, wanted: Wanted) -> frozenset[str]:
    return batch.marks or proven_marks(
        [level.strip() for level in column.levels[:200] if isinstance(level, str)]
        for name, column in batch.columns.items()
        if isinstance(column, Cells) and not wanted.as_written(name)
    )


def magnitude(values: NDArray[Any]) -> float:
    """The largest absolute value, or NaN if there is no value."""
    if not values.size:
        return np.nan
    return max(float(np.fmax.reduce(values, axis=None)), -float(np.fmin.reduce(values, axis=None)))


def as_cells(column: Column) -> Cells:
    if isinstance(column, Cells):
        return column
    levels, codes = np.unique(column, return_inverse=True)
    return Cells(codes.astype(np.int32), listed(levels))


def trimmed(column: Cells, batch: Batch, name: str) -> list[str]:
    texts = list(map(encodable, map(as_text, column.levels)))
    longest = max(texts, key=len, default="")
    if len(longest) > MAX_CELL_BYTES:
        place = batch.place(int((column.codes == texts.index(longest)).argmax()))
        raise InputError(
            f"{place}, column {name}: the cell is past the limit of {MAX_CELL_BYTES >> 20} MiB. Shorten it."
        )
    return texts


def recoded(codes: NDArray[np.int32], texts: Sequence[str], is_date: bool = False) -> Text:
    """Equal texts share a level, and "" is missing. A text that no row holds is left out."""
    held = np.bincount(codes, minlength=len(texts)).tolist()
    places = {"": -1}
    new = [places.setdefault(text, len(places) - 1) if n else -1 for text, n in zip(texts, held, strict=True)]
    return Text(np.array(new, np.int32)[codes], list(places)[1:], is_date)
