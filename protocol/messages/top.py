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
    Exposing,
    Integers,
    Matrix,
    Message,
    Radii,
    Reply,
    Request,
)
from protocol.messages.columns import Reason

ROW_BITS = 40
SUM_BITS = 33  # of a sum of distances; a weight then has over nine digits
MAX_FINALISTS = 4_096  # that are weighed at once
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
    coarse: bool = False  # whether to keep rows secret, as a daemon always does


class Offers(Reply):
    """A site's best upper bounds, best first, and how many of its rows could still be outliers.

    A site that keeps rows secret rounds the bounds up, and puts each offer's rank in place of its row.
    """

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


class Rows(Exposing):
    candidates: Candidates

    def disclosure(self) -> Disclosure:
        keys = self.candidates.keys
        return Disclosure(rows=rows_of(keys), exposed=self.exposed_places, distances=len(keys))


class Fetch(_NeedsConsent, Request[Rows]):
    """Send rows from the last offer."""

    reply_type = Rows
    keys: Integers

    def check(self, reply: Rows) -> None:
        if not len(np.unique(reply.candidates.keys)) == len(reply.candidates.keys) == len(self.keys):
            raise ValueError("sent other rows than those asked for")


class Nearest(Reply):
    """For each candidate in turn, `counts[i]` ascending distances.

    Coarse ones come by the step: `sizes[j]` of them lie from `lows[j]` to `distances[j]`.
    """

    counts: Integers
    distances: Distances
    lows: Distances | None = None
    sizes: Integers | None = None

    def disclosure(self) -> Disclosure:
        return Disclosure(distances=int(self.counts.sum()))

    def ends(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The low and the high end of each distance."""
        if self.lows is None or self.sizes is None:
            return self.distances, self.distances
        return np.repeat(self.lows, self.sizes), np.repeat(self.distances, self.sizes)


class Measure(_NeedsConsent, Request[Nearest]):
    """Each candidate's distances to its k nearest other rows here, but only those under its reach.

    Unless they are `coarse`, a daemon charges every row that it holds.
    """

    reply_type = Nearest
    definition: Definition
    candidates: Candidates
    indexed: bool = True  # False compares every pair, as the nested loop does
    coarse: bool = False

    def check(self, reply: Nearest) -> None:
        k, sent = self.definition.k, len(reply.distances)
        if reply.lows is not None and reply.sizes is not None:
            if not (self.coarse and _are_counts(reply.sizes, sent, k) and len(reply.lows) == sent):
                raise ValueError("sent the wrong number of steps")
            if (reply.lows > reply.distances).any():
                raise ValueError("sent a step that ends before it starts")
            sent = reply.sizes.sum()
        if not (_are_counts(reply.counts, len(self.candidates.keys), k) and reply.counts.sum() == sent):
            raise ValueError("sent the wrong number of distances")


def _are_counts(counts: NDArray[np.int64], length: int, most: int = MAX_K) -> bool:
    return len(counts) == length and bool(((counts >= 0) & (counts <= most)).all())


class StartWeighing(_NeedsConsent, Request[Done]):
    """Find the k nearest rows here of these finalists. The next two requests are about those."""

    reply_type = Done
    k: Annotated[int, Field(ge=1, le=MAX_K)]
    candidates: Candidates
    likely: Count  # rows here in each sum; a site refuses at once if those would overrun its cap


class Nearer(Exposing):
    """For each column of radii in turn, how many rows are nearer, and how many of those are still secret."""

    counts: Integers
    secret: Integers

    def disclosure(self) -> Disclosure:
        return Disclosure(exposed=self.exposed_places, distances=len(self.counts))


class CountNearer(_NeedsConsent, Request[Nearer]):
    reply_type = Nearer
    radii: Radii  # three for each finalist

    @model_validator(mode="after")
    def _three_each(self) -> Self:
        if self.radii.shape[1] != 3:
            raise ValueError("each finalist needs three radii")
        return self

    def check(self, reply: Nearer) -> None:
        if not (_are_counts(reply.counts, self.radii.size) and _are_counts(reply.secret, self.radii.size)):
            raise ValueError("sent the wrong number of counts")


class Sums(Exposing):
    """For each finalist, a sum over `inside[i]` rows, and `counts[i]` exact distances to exposed rows."""

    inside: Integers
    sums: Distances
    counts: Integers
    distances: Distances

    def disclosure(self) -> Disclosure:
        return Disclosure(exposed=self.exposed_places, distances=len(self.sums) + len(self.distances))


class SumNearer(_NeedsConsent, Request[Sums]):
    """Add up the distances under each finalist's first radius, and list those from there to its second."""

    reply_type = Sums
    radii: Radii
    with_sums: bool  # False only counts the nearer rows

    @model_validator(mode="after")
    def _two_each(self) -> Self:
        if self.radii.shape[1] != 2:
            raise ValueError("each finalist needs two radii")
        return self

    def check(self, reply: Sums) -> None:
        count = len(self.radii)
        fits = (
            _are_counts(reply.inside, count) and _are_counts(reply.counts, count) and len(reply.sums) == count
        )
        if not (fits and reply.counts.sum() == len(reply.distances)):
            raise ValueError("sent the wrong number of sums")


class Outlook(Reply):
    """Empty if the site's cap has room for every row that is active by the site's own rows."""

    room: Count | None = None
    active: CountOrFew = 0
    overflows: bool = False  # even the rows that are likely to pass the lower bound do not fit
    enough: Count = 0  # a cap that should do
    threshold: Annotated[float, Field(ge=0, le=1e305)] | None = None  # a threshold that should do

    def disclosure(self) -> Disclosure:
        return Disclosure(counts=(self.active,), distances=int(self.threshold is not None))


class Forecast(_NeedsConsent, Request[Outlook]):
    reply_type = Outlook
    definition: Definition
    lower_bound: float
    lower_key: Annotated[int, Field(ge=-1, lt=1 << 62)]
    share: Annotated[float, Field(ge=0, le=1)]  # of all rows, that this site holds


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
