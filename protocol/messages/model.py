"""The two kinds of model that judge new rows, as they are sent to a site and kept in a file."""

import re
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from protocol.messages.base import Integers, Matrix, Message, Vector
from protocol.messages.columns import FeatureSpace, match_key
from protocol.messages.neighbours import Neighbourhood, check_array
from protocol.messages.top import Definition

MAX_GROUPS = 1_024  # in one site's uniform model
MAX_MODEL_GROUPS = 32_768  # over all sites
MAX_MODEL_SITES = 512
MAX_COORDINATE = 1e100  # distances are summed as squares, which must stay finite

Combine = Literal["neighbours", "vote"]
Positive = Annotated[float, Field(ge=1e-300)]


class UniformModel(Message):
    """Groups of one site's normal rows: the centroid, radius and number of rows of each."""

    centroids: Matrix
    radii: Vector
    counts: Integers

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if not 1 <= len(self.centroids) == len(self.radii) == len(self.counts) <= MAX_GROUPS:
            raise ValueError("the number of groups is wrong")
        if not ((self.counts > 0) & (self.counts < 1 << 40)).all():
            raise ValueError("a group's count is out of range")
        if not ((self.radii >= 1 / MAX_COORDINATE) & (self.radii <= MAX_COORDINATE**1.25)).all():
            raise ValueError("a group's radius is out of range")
        if not (abs(self.centroids) <= 2 * MAX_COORDINATE).all():
            raise ValueError("a centroid is out of range")
        return self


def check_models(models: tuple[UniformModel, ...], width: int) -> None:
    if any(model.centroids.shape[1] != width for model in models):
        raise ValueError("a uniform model has the wrong number of features")
    if sum(len(model.counts) for model in models) > MAX_MODEL_GROUPS:
        raise ValueError(f"more than {MAX_MODEL_GROUPS} groups")


class Member(Message):
    """One site's part in a federated model.

    Under `neighbours`, its rows' distances are divided by `stretch`, and `affinities` say how many times
    its due share of rows it has in each part of the mixture.
    """

    model: UniformModel
    weight: Annotated[float, Field(ge=1e-12, le=1)]
    stretch: Annotated[float, Field(ge=1, le=1e9)] = 1.0
    site: str = ""
    affinities: Vector | None = None


class Fences(Message):
    """In format 1, a cell beyond its feature's reach from the mean has at least the value `height`."""

    reaches: Vector
    height: Annotated[float, Field(gt=0, le=MAX_COORDINATE**2)]


class FederatedModel(Message):
    """The knowledge base of Zhou et al. A row scores its value under the rule `combine`, over `level`."""

    kind: Literal["federated"] = "federated"
    space: FeatureSpace
    members: Annotated[tuple[Member, ...], Field(min_length=1, max_length=MAX_MODEL_SITES)]
    combine: Combine
    neighbourhood: Neighbourhood | None = None
    level: Positive = 1.0
    # In format 1, `neighbours` had these in place of a neighbourhood.
    whitening: Matrix | None = None
    crowd: Annotated[float, Field(ge=1e-9, le=1)] = 1.0
    fences: Fences | None = None

    @model_validator(mode="after")
    def _fits_the_space(self) -> Self:
        width = self.space.width
        check_models(tuple(member.model for member in self.members), width)
        if self.neighbourhood:
            self.neighbourhood.check(self.space)
            for affinities in (each.affinities for each in self.members if each.affinities is not None):
                check_array(affinities, self.neighbourhood.stretches.shape, 0, 1e9)
        if self.whitening is not None:
            check_array(self.whitening, (width, width), -1e6, 1e6)
        if self.fences and len(self.fences.reaches) != width:
            raise ValueError("the fences do not match the features")
        return self

    def member(self, site: str | None) -> Member | None:
        """The one with this name, or else the only one named like it, as north_feb is like north."""
        alike = [each for each in self.members if site and match_key(each.site) == match_key(site)]
        if site and not alike:
            words = [_words(each.site) for each in self.members]
            shared, given = set.intersection(*words), _words(site)
            alike = [
                each for each, own in zip(self.members, words, strict=True) if shared < own <= given | shared
            ]
        return next((each for each in alike if each.site == site or len(alike) == 1), None)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))


class SolvingSet(Message):
    """Rows that bound every other row's weight. A row scores its weight against them, over `level`.

    A row equal to member i scores `weights[i] / level`, since the bound does not cover members.
    """

    kind: Literal["solving-set"] = "solving-set"
    space: FeatureSpace
    definition: Definition
    points: Matrix
    weights: Vector
    level: Annotated[float, Field(ge=0)]

    @field_validator("points")
    @classmethod
    def _coded(cls, points: Matrix, info: ValidationInfo) -> Matrix:
        """Files of format 1 hold each category spread over its features."""
        space = info.data.get("space")
        if not space or not len(space.columns) < points.shape[1] == space.width:
            return points
        numbers, codes = [], []
        ends = np.cumsum([column.width for column in space.columns])
        for column, part in zip(space.columns, np.split(points, ends[:-1], axis=1), strict=True):
            if column.kind == "number":
                numbers.append(part[:, 0])
            else:
                codes.append(
                    np.select([part[:, -1] > 0, part.max(axis=1) == 1], [1.0, 2 + part.argmax(axis=1)])
                )
        return np.column_stack(numbers + codes)

    @model_validator(mode="after")
    def _fits_the_space(self) -> Self:
        if (
            len(self.points) != len(self.weights)
            or not self.space.holds(self.points)
            or (self.weights < 0).any()
        ):
            raise ValueError("the points do not match their weights or the feature space")
        if len(self.points) < self.definition.k:
            raise ValueError("a solving set needs at least k members")
        return self


StoredModel = Annotated[FederatedModel | SolvingSet, Field(discriminator="kind")]
