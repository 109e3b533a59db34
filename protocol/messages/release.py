"""What a site publishes, once: noisy sums over batches of its rows, and what follows from them."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from protocol.messages.base import Count, Disclosure, Matrix, Message, Reply, Request, Vector
from protocol.messages.profile import Profile
from protocol.messages.schema import Schema

MAX_RELATED = 256  # numbers; of more, no covariance is taken
LENGTHS = np.append(0, 2 ** np.arange(-2, 2.6, 1 / 3))  # bins of a whitened residual's root mean square


class Mixture(Message):
    """Groups of a batch's rows, with each number as 3 asinh((x - centre) / scale / 3) by the schema."""

    mean: Vector  # of all rows
    covariance: Matrix  # of all rows, as measured; empty where the rows are too few for so many numbers
    noise: Matrix  # the deviation of the noise in each entry of that
    counts: Vector  # by group
    centroids: Matrix
    values: Matrix  # by group, the shares of each category's values that stand out from the noise
    root: Matrix  # of the covariance within groups: root' root. One line is a diagonal
    lengths: Vector  # the share of rows in each bin of LENGTHS

    def fits(self, schema: Schema) -> bool:
        groups, width = len(self.counts), len(schema.numbers)
        return (
            self.mean.shape == (width,)
            and self.covariance.shape == self.noise.shape in ((0, 0), (width, width))
            and self.centroids.shape == (groups, width)
            and self.values.shape == (groups, sum(len(each.values) + 1 for each in schema.categories))
            and self.root.shape in ((1, width), (width, width))
            and len(self.lengths) == len(LENGTHS) - 1
            and all(each.any() and each.min() >= 0 for each in (self.counts, self.lengths))
        )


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
    advice: Annotated[str, Field(max_length=500)] = ""  # where it is stale: why, and what to run

    @model_validator(mode="after")
    def _batches_fit(self) -> Self:
        for batch in self.batches:
            if not (batch.rows and batch.profile.fits(self.declared) and batch.mixture.fits(self.declared)):
                raise ValueError("a batch does not fit the schema")
        return self

    @property
    def rows(self) -> int:
        return sum(batch.rows for batch in self.batches)

    def disclosure(self) -> Disclosure:
        return Disclosure()


class SendRelease(Request[Release]):
    reply_type = Release
