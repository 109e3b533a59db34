"""Fitting the federated model: build uniform models, compare them, and find the alert level."""

from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from protocol.messages.base import Count, Disclosure, Integers, Matrix, Message, Reply, Request, Vector
from protocol.messages.model import (
    MAX_COORDINATE,
    MAX_GROUPS,
    MAX_WHITENED,
    FederatedModel,
    UniformModel,
    check_models,
)

Detector = Literal["kmeans", "som", "dbscan"]
DETECTORS: tuple[Detector, ...] = get_args(Detector)
QualityIndex = Literal["silhouette", "davies-bouldin", "calinski-harabasz", "dunn"]
DiversityIndex = Literal["adjusted-rand", "jaccard", "fowlkes-mallows"]

MAX_EDGES = 32
MAX_BIN = 256 * 400  # bin b of the score grid runs from 2 ** (b / 256) to the next
Bin = Annotated[int, Field(ge=-MAX_BIN, le=MAX_BIN)]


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


class LocalModel(Reply):
    """A site's best uniform model. The groups leave out `left_out` rows: trimmed, or not in the sample."""

    detector: Detector
    model: UniformModel
    left_out: Count
    quality: Annotated[float, Field(ge=-1, le=MAX_COORDINATE)] | None  # None where the index is undefined
    covariance: Matrix | None  # within the groups, but for those of minorities
    steps: Vector | None  # of each feature that is mostly one value, else 0. Sent with a covariance.

    def disclosure(self) -> Disclosure:
        return Disclosure(counts=(*self.model.counts.tolist(), self.left_out))


class BuildModel(Request[LocalModel]):
    reply_type = LocalModel
    settings: LocalSettings
    width: Count  # of the adopted feature space
    most_groups: Annotated[int, Field(ge=1, le=MAX_GROUPS)] = 32
    covariance: bool  # whether the scoring rule has a use for one
    minorities: bool = False  # whether tight groups of trimmed rows are wanted too

    def check(self, reply: LocalModel) -> None:
        check_models((reply.model,), self.width)
        if len(reply.model.counts) > self.most_groups:
            raise ValueError("sent more groups than asked for")
        if reply.detector not in self.settings.detectors:
            raise ValueError("used a detector that was not asked for")
        if reply.quality is not None and self.settings.quality != "silhouette" and reply.quality < 0:
            raise ValueError("sent a quality out of range")
        if (matrix := reply.covariance) is not None:
            if not self.covariance or self.width > MAX_WHITENED or matrix.shape != (self.width, self.width):
                raise ValueError("sent a covariance of the wrong shape")
            if (matrix.diagonal() < 0).any() or abs(matrix).max() > MAX_COORDINATE**2.5:
                raise ValueError("sent a covariance out of range")
        if (steps := reply.steps) is not None and (
            len(steps) != self.width or not ((steps >= 0) & (steps <= 4 * MAX_COORDINATE)).all()
        ):
            raise ValueError("sent steps out of shape or range")


class Comparison(Reply):
    """How the sites' models judge one site's rows.

    `cells` holds, for each pair of models i < j in turn, the rows flagged by neither, j alone, i alone, and
    both. Each is rounded to a multiple of `min_group`, so no sum or difference of cells is a small count.
    """

    cells: Integers
    typical: Bin  # where the highest tenth of the scores begins, or the highest `min_group` if that is more
    high: Bin  # the same for the highest hundredth
    left_out: Count  # rows not in the sample

    def disclosure(self) -> Disclosure:
        return Disclosure(counts=(*np.unique(self.cells).tolist(), self.left_out))


class CompareModels(Request[Comparison]):
    """`model` is a draft, with equal weights."""

    reply_type = Comparison
    model: FederatedModel

    def check(self, reply: Comparison) -> None:
        pairs = len(self.model.members) * (len(self.model.members) - 1) // 2
        if len(reply.cells) != 4 * pairs or not ((reply.cells >= 0) & (reply.cells < 1 << 40)).all():
            raise ValueError("sent the wrong agreement tables")


class ScoreHistogram(Reply):
    """Scores on a fixed grid, highest first, with bins merged until each holds `min_group` rows.

    `starts` are the grid bins in which they reached that many. The first is open above, and the last below.
    """

    starts: Integers
    counts: Integers
    min_group: Annotated[int, Field(ge=1, lt=1 << 40)]
    excess: Annotated[int, Field(ge=0, le=512)]  # of the highest `min_group` over the first start: mean bins
    left_out: Count  # rows not in the sample

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        starts, counts = self.starts, self.counts
        if not (0 < len(counts) == len(starts) and ((counts >= self.min_group) & (counts < 1 << 40)).all()):
            raise ValueError("the counts do not match the bins")
        if not ((starts >= -MAX_BIN) & (starts <= MAX_BIN)).all() or (np.diff(starts) >= 0).any():
            raise ValueError("the bins are out of order or range")
        return self

    def disclosure(self) -> Disclosure:
        return Disclosure(counts=(*self.counts.tolist(), self.left_out))


class CountScores(Request[ScoreHistogram]):
    """Score this site's rows, or about `sample` of them if it has many more."""

    reply_type = ScoreHistogram
    model: FederatedModel
    sample: Annotated[int, Field(ge=1_000, lt=1 << 62)]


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
