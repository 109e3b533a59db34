"""The search for the most isolated rows.

A key names a row over all sites: `site << 40 | row`. Rows rank by descending weight, then ascending key.
"""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from protocol.limits import MAX_BATCH_CELLS, MAX_K
from protocol.messages.base import (
    Count,
    CountOrFew,
    Disclosure,
    Distances,
    Done,
    Integers,
    Matrix,
    Message,
    Reply,
    Request,
)
from protocol.messages.columns import Reason

ROW_BITS = 40
Weight = Literal["sum", "mean", "kth"]
BatchSize = Annotated[int, Field(ge=1, le=MAX_BATCH_CELLS)]


def rows_of(keys: NDArray[np.int64]) -> tuple[int, ...]:
    return tuple((keys & ((1 << ROW_BITS) - 1)).tolist())


class Definition(Message):
    """What a row weighs: the sum, the mean or the last of the distances to its k nearest other rows."""

    k: Annotated[int, Field(ge=1, le=MAX_K)]
    weight: Weight


class Candidates(Message):
    """Rows as points. Each has k neighbours within its reach, which is infinite if none are known."""

    keys: Integers
    points: Matrix
    reaches: Distances

    @model_validator(mode="after")
    def _same_length(self) -> Self:
        if not len(self.keys) == len(self.points) == len(self.reaches):
            raise ValueError("keys, points and reaches differ in length")
        return self

    def take(self, which: NDArray[np.int64] | NDArray[np.bool_]) -> "Candidates":
        return Candidates(keys=self.keys[which], points=self.points[which], reaches=self.reaches[which])


class _NeedsConsent:
    def needs_consent(self) -> bool:
        return True


class StartSearch(_NeedsConsent, Request[Done]):
    reply_type = Done
    definition: Definition
    own_rows: bool  # whether a site bounds its rows by its own rows, or by candidates alone
    seed: Count


class Offers(Reply):
    """A site's best upper bounds, best first, and how many of its rows could still be outliers."""

    keys: Integers
    bounds: Distances
    active: CountOrFew
    room: Count | None = None  # how many of these surely fit under the site's cap, if it has one

    def disclosure(self) -> Disclosure:
        return Disclosure(counts=(self.active,), distances=len(self.bounds))


class Offer(_NeedsConsent, Request[Offers]):
    """Tighten bounds by `candidates`, retire the rows that rank under the lower bound, and offer `count`."""

    reply_type = Offers
    candidates: Candidates | None
    lower_bound: float  # -1 until n weights are known
    lower_key: Annotated[int, Field(ge=-1, lt=1 << 62)]  # at the lower bound, only smaller keys stay active
    count: BatchSize

    def check(self, reply: Offers) -> None:
        if not len(np.unique(reply.keys)) == len(reply.keys) == len(reply.bounds) <= self.count:
            raise ValueError("offered the wrong number of rows")


class Rows(Reply):
    candidates: Candidates

    def disclosure(self) -> Disclosure:
        return Disclosure(rows=rows_of(self.candidates.keys), distances=len(self.candidates.keys))


class Fetch(_NeedsConsent, Request[Rows]):
    """Send rows from the last offer."""

    reply_type = Rows
    keys: Integers

    def check(self, reply: Rows) -> None:
        if not np.array_equal(reply.candidates.keys, self.keys):
            raise ValueError("sent other rows than those asked for")


class Nearest(Reply):
    """For each candidate in turn, `counts[i]` ascending distances."""

    counts: Integers
    distances: Distances

    def disclosure(self) -> Disclosure:
        return Disclosure(distances=len(self.distances))


class Measure(_NeedsConsent, Request[Nearest]):
    """Each candidate's distances to its k nearest other rows here, but only those under its reach."""

    reply_type = Nearest
    definition: Definition
    candidates: Candidates
    indexed: bool = True  # False compares every pair, as the nested loop does

    def check(self, reply: Nearest) -> None:
        counts = reply.counts
        in_range = ((counts >= 0) & (counts <= self.definition.k)).all()
        if not (
            len(counts) == len(self.candidates.keys) and in_range and counts.sum() == len(reply.distances)
        ):
            raise ValueError("sent the wrong number of distances")


class Shortlist(_NeedsConsent, Request[Done]):
    """Prepare to send every row, so a site whose cap does not cover them all refuses at once.

    With `cell_radius`, rows whose cells hold k others within that distance stay.
    """

    reply_type = Done
    definition: Definition
    cell_radius: Annotated[float, Field(ge=0)] | None = None


class NextRows(_NeedsConsent, Request[Rows]):
    """The next rows of the shortlist; none once it is used up."""

    reply_type = Rows
    count: BatchSize

    def check(self, reply: Rows) -> None:
        if len(reply.candidates.keys) > self.count:
            raise ValueError("sent more rows than asked for")


class Explanation(Message):
    row: Count
    id: str | None
    local_weight: float | None  # None at a site with no more than k rows
    reasons: tuple[Reason, ...]
    source_row: Count | None = None  # its number in a table that holds several sites


class Explanations(Reply):
    rows: tuple[Explanation, ...]

    def disclosure(self) -> Disclosure:
        return Disclosure(identified=tuple(each.row for each in self.rows), distances=len(self.rows))


class Explain(_NeedsConsent, Request[Explanations]):
    """The id and reasons of final outliers."""

    reply_type = Explanations
    definition: Definition
    rows: Annotated[tuple[Count, ...], Field(max_length=10_000)]

    def check(self, reply: Explanations) -> None:
        if tuple(each.row for each in reply.rows) != self.rows:
            raise ValueError("explained other rows than those asked for")
