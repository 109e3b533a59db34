"""What a site's operator declares about its columns. It is public, and no job or new row changes it."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.limits import MAX_COLUMNS, MAX_LEVELS, MAX_MAGNITUDE
from protocol.messages.base import Message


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
    note: str = ""


Declared = Annotated[DeclaredNumber | DeclaredCategory | DeclaredLabel, Field(discriminator="kind")]


class Schema(Message):
    columns: Annotated[tuple[Declared, ...], Field(max_length=MAX_COLUMNS)]

    @property
    def numbers(self) -> list[DeclaredNumber]:
        return [column for column in self.columns if column.kind == "number"]

    @property
    def categories(self) -> list[DeclaredCategory]:
        return [column for column in self.columns if column.kind == "category"]
