"""Agreeing on one feature space, the first step of every job."""

import re
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from protocol.limits import MAX_COLUMNS, MAX_FEATURES, MAX_LEVELS, MAX_MAGNITUDE
from protocol.messages.base import Count, CountOrFew, Disclosure, Done, Exposing, Message, Request
from protocol.messages.standing import Standing

Look = Literal["id", "counter", "date", "clock", "possible id"]
Separator = Annotated[str, Field(pattern=r'^([^\w"\r\n]|tab|space)$')]


def match_key(text: str) -> str:
    """Column names and categories match whatever their case or spacing."""
    return " ".join(text.split()).casefold()


class TableOptions(Message):
    """How to read a table, and which of its columns to use."""

    id: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # columns to measure even though they look like ids
    text: tuple[str, ...] = ()  # columns to read as text even though they hold numbers
    categories: tuple[str, ...] = ()  # a model's: text too, but the table need not have them
    optional: tuple[str, ...] = ()  # columns that are empty at a site that lacks them
    missing: tuple[str, ...] = ()  # each is TOKEN, or COLUMN=TOKEN
    sheet: str | None = None
    header: bool | None = None  # None: decide from the file
    decimal: Literal[".", ","] | None = None
    number: tuple[str, ...] = ()  # columns to read as numbers even though they look like categories
    negative: Literal["DR", "CR"] | None = None
    separator: Separator | None = None
    encoding: str | None = None
    skip_lines: Count | None = None  # above the header
    header_rows: Count | None = None
    footer_rows: Count | None = None

    def missing_in(self, column: str | None) -> list[str]:
        """The tokens that mean missing in this column, or with None, in some column."""
        return [
            token
            for name, token in map(column_and_token, self.missing)
            if None in (name, column) or match_key(name or "") == match_key(column or "")
        ]


def column_and_token(missing: str) -> tuple[str | None, str]:
    """In a token such as <=5, what stands before the = is no name."""
    name, equals, token = missing.partition("=")
    return (name, token) if equals and re.search(r"\w", name) else (None, missing)


class ColumnSummary(Message):
    name: str
    kind: Literal["number", "text", "date", "empty"]
    looks_like: Look | None = None
    note: Annotated[str, Field(max_length=200)] = ""  # why the site does not measure it
    missing: CountOrFew = 0
    # Numbers. `count` rows stand under the moments; 0 means that they are withheld.
    count: Count = 0
    mean: float = 0.0
    deviation: Annotated[float, Field(ge=0)] = 0.0
    unit: Annotated[str, Field(max_length=200)] | None = None  # as the cells write it
    # Text. `unnamed` rows hold a value that `levels` leaves out.
    levels: dict[str, Count] = Field(default_factory=dict, max_length=MAX_LEVELS)
    unnamed: CountOrFew = 0


class Description(Exposing):
    rows: CountOrFew
    columns: Annotated[tuple[ColumnSummary, ...], Field(max_length=MAX_COLUMNS)] = ()
    ignored: tuple[str, ...] = ()  # the names in `ignore` that this table has
    id: str | None = None
    standing: Standing | None = None  # of a private site

    def disclosure(self) -> Disclosure:
        # A column's `count` is exact only for `top`, which has the operator's consent.
        counts = [self.rows]
        for column in self.columns:
            counts += [column.missing, column.unnamed, *column.levels.values()]
        return Disclosure(counts=tuple(counts), exposed=self.exposed_places)


class Describe(Request[Description]):
    """Opens a job. `site` is this site's place in the job's order."""

    reply_type = Description
    job: Literal["top", "fit", "score"]
    site: Annotated[int, Field(ge=0, lt=1 << 20)]
    options: TableOptions

    def needs_consent(self) -> bool:
        return self.job == "top"


class NumberColumn(Message):
    """One feature: (value - centre) / scale. A missing cell takes `mean`."""

    kind: Literal["number"] = "number"
    name: str
    mean: float
    deviation: Annotated[float, Field(ge=0)]
    centre: float
    scale: Annotated[float, Field(gt=0)]

    @property
    def width(self) -> int:
        return 1


class CategoryColumn(Message):
    """A 0/1 feature for each level, then one that is `rare` for any other value.

    A missing cell takes `shares`.
    """

    kind: Literal["category"] = "category"
    name: str
    levels: Annotated[tuple[str, ...], Field(max_length=MAX_LEVELS)]
    shares: tuple[float, ...]
    rare: float

    @model_validator(mode="after")
    def _one_share_a_level(self) -> Self:
        if len(self.shares) != len(self.levels):
            raise ValueError("each level needs one share")
        return self

    @property
    def width(self) -> int:
        return len(self.levels) + 1


class FeatureSpace(Message):
    """How any site turns a row into a point. Features follow the order of `columns`.

    A point of `top` is *coded*: the numbers come first, and then a code for each category. That is 0 for a
    missing cell, 1 for a value that is not named, and 2 onwards for the levels.
    """

    columns: Annotated[tuple[NumberColumn | CategoryColumn, ...], Field(min_length=1, max_length=MAX_COLUMNS)]

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.width > MAX_FEATURES:
            raise ValueError(f"more than {MAX_FEATURES} features")
        return self

    @model_validator(mode="after")
    def _each_column_once(self) -> Self:
        """Under two kinds, a column could be scored only if it was empty, and the error would tell that."""
        if len({match_key(column.name) for column in self.columns}) < len(self.columns):
            raise ValueError("a column is named twice")
        return self

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def numbers(self) -> list[NumberColumn]:
        return [column for column in self.columns if column.kind == "number"]

    @property
    def categories(self) -> list[CategoryColumn]:
        return [column for column in self.columns if column.kind == "category"]

    @property
    def spreads(self) -> list[tuple[tuple[float, ...], float]]:
        """What distances need of each category."""
        return [(column.shares, column.rare) for column in self.categories]

    def holds(self, points: NDArray[np.float64]) -> bool:
        """Whether these are coded points of this space."""
        if points.shape[1] != len(self.columns) or np.abs(points).max(initial=0) > MAX_MAGNITUDE:
            return False
        codes, last = points[:, len(self.numbers) :], [column.width for column in self.categories]
        return bool((codes == np.clip(codes.round(), 0, last)).all())


class Adopt(Request[Done]):
    reply_type = Done
    space: FeatureSpace


# What a usual value is: expected from the rest of the row, that of similar rows, or that of all rows.
Basis = Literal["expected", "similar", "overall"]


class Reason(Message):
    """A column that sets a row apart, in the table's own units. `share` is its part of the distance."""

    column: str
    value: float | str | None
    usual: float | str | None
    share: float
    basis: Basis = "similar"
