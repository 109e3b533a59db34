"""What all messages share: frozen validated fields, arrays, and an account of what a reply discloses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PlainValidator


def _array(dtype: type, ndim: int, *, distances: bool = False) -> PlainValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype != dtype or value.ndim != ndim:
            raise ValueError(f"expected a {ndim}-dimensional array of {np.dtype(dtype)}")
        if not (value >= 0 if distances else np.isfinite(value)).all():
            raise ValueError("the array holds a value out of range")
        return value

    return PlainValidator(check, json_schema_input_type=Any)


Vector = Annotated[NDArray[np.float64], _array(np.float64, 1)]
Matrix = Annotated[NDArray[np.float64], _array(np.float64, 2)]
Matrices = Annotated[NDArray[np.float64], _array(np.float64, 3)]
Integers = Annotated[NDArray[np.int64], _array(np.int64, 1)]
Distances = Annotated[NDArray[np.float64], _array(np.float64, 1, distances=True)]  # may be infinite
Radii = Annotated[NDArray[np.float64], _array(np.float64, 2, distances=True)]
Count = Annotated[int, Field(ge=0, lt=1 << 62)]

FEW = -1
CountOrFew = Annotated[int, Field(ge=FEW, lt=1 << 62)]


def few_if_small(count: int, min_group: int) -> int:
    """A count as it may leave a site."""
    return FEW if 0 < count < min_group else count


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class Disclosure:
    """What one reply tells about a site's table. The site's gate judges and records this."""

    counts: tuple[int, ...] = ()  # each count stated, and the rows under each summary; FEW is allowed
    rows: tuple[int, ...] = ()  # places of the rows sent as they are
    identified: tuple[int, ...] = ()  # places of the rows whose id and cells are shown
    exposed: tuple[int, ...] = ()  # places of the rows that its numbers give away
    gone: tuple[str, ...] = ()  # hashes of such rows that the table no longer holds
    distances: int = 0  # distances, or bounds made of them, that involve rows which stay


class Reply(Message):
    def disclosure(self) -> Disclosure:
        """Every reply must answer this, or the gate lets nothing out."""
        raise NotImplementedError


class Done(Reply):
    def disclosure(self) -> Disclosure:
        return Disclosure()


class Exposing(Reply):
    """A reply whose exact numbers may give away rows that it does not hold. It says which."""

    exposed: Integers | None = None  # places; those past the table's end are rows that it no longer holds

    def exposing(self, places: Iterable[int]) -> Self:
        found = np.array(sorted(places), np.int64)
        return self.model_copy(update={"exposed": found if len(found) else None})

    @property
    def exposed_places(self) -> tuple[int, ...]:
        return () if self.exposed is None else tuple(self.exposed.tolist())


ReplyT = TypeVar("ReplyT", bound=Reply)


class Request(Message, Generic[ReplyT]):
    """A subclass names its reply twice: as the type argument for mypy, and in `reply_type` for the codec."""

    reply_type: ClassVar[type[Reply]]

    def needs_consent(self) -> bool:
        """Whether only a site that permits `top` may answer."""
        return False

    def check(self, reply: ReplyT) -> None:
        """Raise ValueError if a well-formed reply cannot be an answer to this request."""
