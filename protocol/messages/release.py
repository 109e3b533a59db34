"""What a site publishes, once: noisy sums over batches of its rows, and what follows from them."""

from typing import Annotated

from pydantic import Field

from protocol.messages.base import Count, Disclosure, Matrix, Message, Reply, Request, Vector
from protocol.messages.profile import Profile
from protocol.messages.schema import Schema


class Mixture(Message):
    """Groups of a batch's rows, with each number as asinh((x - centre) / scale) by the schema.

    `mean` and `covariance` are those of all groups together. An entry of `covariance` has noise of a
    deviation of about `noise`.
    """

    mean: Vector
    covariance: Matrix
    noise: Matrix


class Batch(Message):
    date: Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\d$")]
    rows: Count
    profile: Profile
    mixture: Mixture


class Release(Reply):
    site: Annotated[str, Field(max_length=200)]
    declared: Schema
    epsilon: Annotated[float, Field(gt=0)] | None  # None for one owner's files, which get no noise
    batches: tuple[Batch, ...]

    @property
    def rows(self) -> int:
        return sum(batch.rows for batch in self.batches)

    def disclosure(self) -> Disclosure:
        return Disclosure()


class SendRelease(Request[Release]):
    reply_type = Release
