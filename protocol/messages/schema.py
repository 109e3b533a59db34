"""What a site's operator declares about its columns. It is public, and no job or new row changes it."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.limits import MAX_COLUMNS, MAX_LEVELS, MAX_MAGNITUDE
from protocol.messages.base import Message
from protocol.messages.columns import match_key

# Why a draft makes a column a label.
TOO_FEW, DATES, PERSONAL = "too few values", "dates or times", "looks personal"
FREE_TEXT = "free text, or too few rows of each value"
LOOKS = {"id": "identifies rows", "counter": "counts rows", "date": "a date or part of one"}


class DeclaredNumber(Message):
    """A coarse centre and scale, which say where the noisy sums should look."""

    kind: Literal["number"] = "number"
    name: str
    centre: Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
    scale: Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
    unit: str | None = None


class DeclaredCategory(Message):
    """`values` may be named. Any other value counts as "other"."""

    kind: Literal["category"] = "category"
    name: str
    values: Annotated[tuple[str, ...], Field(max_length=MAX_LEVELS)] = ()


class DeclaredLabel(Message):
    """A column that no summary looks at. `note` says why."""

    kind: Literal["label"] = "label"
    name: str
    note: Annotated[str, Field(max_length=200)] = ""
    numeric: bool = False  # its cells are read as numbers
    unit: str | None = None


Declared = Annotated[DeclaredNumber | DeclaredCategory | DeclaredLabel, Field(discriminator="kind")]


class Schema(Message):
    columns: Annotated[tuple[Declared, ...], Field(max_length=MAX_COLUMNS)]

    @property
    def by_name(self) -> dict[str, Declared]:
        """Keyed by `match_key`."""
        return {match_key(column.name): column for column in self.columns}

    @property
    def measured(self) -> dict[str, Declared]:
        return {key: column for key, column in self.by_name.items() if column.kind != "label"}

    def withdrawn_in(self, later: "Schema") -> set[str]:
        """The measured columns that a later schema takes back, or of which it takes back a value."""
        now = later.measured

        def named(column: Declared) -> set[str]:
            return {column.kind, *(f"={match_key(value)}" for value in getattr(column, "values", ()))}

        return {key for key, each in self.measured.items() if key not in now or named(each) - named(now[key])}

    @property
    def numbers(self) -> list[DeclaredNumber]:
        return [column for column in self.columns if column.kind == "number"]

    @property
    def categories(self) -> list[DeclaredCategory]:
        return [column for column in self.columns if column.kind == "category"]
