"""`fit`: outline the columns, build and compare uniform models, fit the mixture, and find the alert level."""

from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from protocol.limits import MAX_MAGNITUDE
from protocol.messages.base import (
    Count,
    Disclosure,
    Integers,
    Matrices,
    Matrix,
    Message,
    Reply,
    Request,
    Vector,
)
from protocol.messages.model import (
    MAX_COORDINATE,
    MAX_GROUPS,
    MAX_MODEL_SITES,
    FederatedModel,
    UniformModel,
    check_models,
)
from protocol.messages.neighbours import ColumnAxes, Parts, check_array

Detector = Literal["kmeans", "som", "dbscan"]
DETECTORS: tuple[Detector, ...] = get_args(Detector)
QualityIndex = Literal["silhouette", "davies-bouldin", "calinski-harabasz", "dunn"]
DiversityIndex = Literal["adjusted-rand", "jaccard", "fowlkes-mallows"]

MAX_EDGES = 32
QUANTILES = 25
_MOST_ROWS = 1 << 40


class LocalSettings(Message):
    """How each site builds its model. A site chooses what is None from its own rows."""

    seed: Count = 0
    detectors: Annotated[tuple[Detector, ...], Field(min_length=1, max_length=len(DETECTORS))] = DETECTORS
    quality: QualityIndex = "silhouette"
    normal_share: Annotated[float, Field(ge=0.5, le=1)] | None = None
    groups: Annotated[int, Field(ge=1, le=MAX_GROUPS)] | None = None
    clusters: Annotated[int, Field(ge=1, le=MAX_GROUPS)] | None = None
    map_side: Annotated[int, Field(ge=1, le=32)] | None = None
    eps: Annotated[float, Field(gt=0, le=MAX_COORDINATE)] | None = None
    min_points: Annotated[int, Field(ge=1, le=1_000)] | None = None


class _OfStandIn(Reply):
    """A daemon makes this from its stand-in, so it tells nothing that the release does not."""

    def disclosure(self) -> Disclosure:
        return Disclosure()


class ColumnOutlines(_OfStandIn):
    """By column of numbers: its filled cells, and those that differ from the median, with their quantiles.

    `ties` is the chance that two cells are equal. `values` counts each category's values in turn.
    """

    filled: Vector
    differing: Vector
    medians: Vector
    ties: Vector
    quantiles: Matrix
    values: Vector


class OutlineColumns(Request[ColumnOutlines]):
    reply_type = ColumnOutlines
    numbers: Count  # in the adopted feature space
    values: Count

    def check(self, reply: ColumnOutlines) -> None:
        check_array(reply.filled, (self.numbers,), 0, _MOST_ROWS)
        check_array(reply.differing, (self.numbers,), 0, _MOST_ROWS)
        check_array(reply.medians, (self.numbers,), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        check_array(reply.ties, (self.numbers,), 0, 1)
        check_array(reply.quantiles, (QUANTILES, self.numbers), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        check_array(reply.values, (self.values,), 0, _MOST_ROWS)


class LocalModel(_OfStandIn):
    """A site's best uniform model."""

    detector: Detector
    model: UniformModel
    quality: Annotated[float, Field(ge=-1, le=MAX_COORDINATE)] | None  # None where the index is undefined


class BuildModel(Request[LocalModel]):
    reply_type = LocalModel
    settings: LocalSettings
    width: Count  # of the adopted feature space
    most_groups: Annotated[int, Field(ge=1, le=MAX_GROUPS)] = 32
    axes: ColumnAxes | None = None  # for `neighbours`; the vote works in the feature space
    hold_out: bool = False  # whether some rows are to stay unseen, for the alert level

    def check(self, reply: LocalModel) -> None:
        check_models((reply.model,), self.width)
        if len(reply.model.counts) > self.most_groups:
            raise ValueError("sent more groups than asked for")
        if reply.detector not in self.settings.detectors:
            raise ValueError("used a detector that was not asked for")
        if reply.quality is not None and self.settings.quality != "silhouette" and reply.quality < 0:
            raise ValueError("sent a quality out of range")


class Comparison(_OfStandIn):
    """`cells` holds, for each pair of models i < j in turn, the rows flagged by neither, j, i, and both."""

    cells: Integers
    accepted: Vector  # the share of the rows that each model does not flag


class CompareModels(Request[Comparison]):
    reply_type = Comparison
    models: Annotated[tuple[UniformModel, ...], Field(min_length=1, max_length=MAX_MODEL_SITES)]
    sample: Annotated[int, Field(ge=1, le=1 << 20)]

    def check(self, reply: Comparison) -> None:
        check_array(reply.cells, (2 * len(self.models) * (len(self.models) - 1),), 0, self.sample)
        check_array(reply.accepted, (len(self.models),), 0, 1)


class PartSums(_OfStandIn):
    """By part: its rows, their weights, weighted residuals and their products, and each value's count."""

    rows: Vector
    weights: Vector
    residuals: Matrix
    scatters: Matrices
    values: Matrix


class SumParts(Request[PartSums]):
    """One round of fitting the mixture."""

    reply_type = PartSums
    parts: Parts

    def check(self, reply: PartSums) -> None:
        parts = self.parts
        check_array(reply.rows, parts.shares.shape, 0, _MOST_ROWS)
        check_array(reply.weights, parts.shares.shape, 0, _MOST_ROWS)
        check_array(reply.residuals, parts.centres.shape, -1e50, 1e50)
        check_array(reply.scatters, parts.roots.shape, -1e50, 1e50)
        check_array(reply.values, parts.values.shape, 0, _MOST_ROWS)
        if reply.rows.sum() < 1:
            raise ValueError("summed no rows")


class RowMeasures(_OfStandIn):
    """A column for each row. The first `unseen` had no part in the model.

    The vote has one line, the score. `neighbours` has distance, repair and part as if the site were unknown,
    then distance, repair and the column to repair at this site.
    """

    measures: Matrix
    unseen: Count


class MeasureRows(Request[RowMeasures]):
    """Of `sample` rows that shaped the model, and a quarter as many that did not.

    Under `neighbours`, this site is the model's only member.
    """

    reply_type = RowMeasures
    model: FederatedModel
    sample: Annotated[int, Field(ge=1, le=1 << 20)]

    def check(self, reply: RowMeasures) -> None:
        found, rows = self.model.neighbourhood, reply.measures.shape[1]
        check_array(reply.measures, (6 if found else 1, rows), 0, MAX_COORDINATE)
        if not reply.unseen < rows <= 2 * self.sample or (
            found and (reply.measures[[2, 5]].max(axis=1) >= [len(found.stretches), len(found.fences)]).any()
        ):
            raise ValueError("sent the wrong measures")


class RealScoreCounts(Reply):
    """How many of `rows` real rows score in each bin, give or take `noise`. No rows means no answer."""

    counts: Vector
    noise: Annotated[float, Field(ge=0, le=1e12)]
    rows: Count

    def disclosure(self) -> Disclosure:
        return Disclosure()


class CountRealScores(Request[RealScoreCounts]):
    """The one request of `fit` that a private site answers from its real rows, and charges to them.

    Bin i holds the scores above `edges[i - 1]`, up to `edges[i]`. `site` is this site's name in the model.
    """

    reply_type = RealScoreCounts
    model: FederatedModel
    site: Annotated[str, Field(max_length=200)]
    edges: Vector

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if not 1 <= len(self.edges) <= MAX_EDGES or (np.diff(self.edges) <= 0).any():
            raise ValueError("the edges are too many, or out of order")
        return self

    def check(self, reply: RealScoreCounts) -> None:
        if len(reply.counts) != len(self.edges) + 1 or abs(reply.counts).max() > 1e15:
            raise ValueError("sent the wrong counts")
