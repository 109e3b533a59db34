"""What the `neighbours` rule adds to a federated model.

Its features are the numbers, then each category's values. The ranges keep every sum finite.
"""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from protocol.messages.base import Matrices, Matrix, Message, Vector
from protocol.messages.columns import FeatureSpace

MAX_PARTS = 16
MAX_CENTRES = 64
MAX_RELATED = 256  # columns of numbers; those of a wider table are taken as unrelated
MAX_POINT = 1e13

Mark = Annotated[float, Field(ge=0, le=1e100)]
Gap = Annotated[float, Field(ge=1e-100, le=1e100)]
Marks = tuple[Mark, Gap, Mark, Gap, Gap]  # see Yardstick


def check_array(values: NDArray[Any], shape: tuple[int, ...], least: float, most: float) -> None:
    if values.shape != shape or not ((values >= least) & (values <= most)).all():
        raise ValueError("an array is out of shape or range")


def root_shape(width: int) -> tuple[int, int]:
    return (width if 1 < width <= MAX_RELATED else 1), width


def _check_roots(roots: NDArray[np.float64], count: int, width: int) -> None:
    check_array(roots, (count, *root_shape(width)), -1e30, 1e30)
    diagonals = roots.diagonal(axis1=1, axis2=2) if roots.shape[1] > 1 else roots
    if (diagonals < 1e-30).any():
        raise ValueError("a covariance is singular")


class ColumnAxes(Message):
    """A number is measured at (bent - centre) / unit: bent is asinh(number / knee), or itself for knee 0."""

    knees: Vector
    centres: Vector
    units: Vector
    floors: Vector  # the least variance

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        shape = self.units.shape
        check_array(self.knees, shape, 0, 1e300)
        check_array(self.centres, shape, -1e300, 1e300)
        check_array(self.units, shape, 1e-300, 1e300)
        check_array(self.floors, shape, 1e-6, 1)
        return self


class Parts(Message):
    """The mixture. A root W has W W' as the precision. It is an upper triangle, or a diagonal's line."""

    shares: Vector
    centres: Matrix
    roots: Matrices
    values: Matrix  # each category's shares

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        count, width = len(self.shares), self.centres.shape[1]
        if not 1 <= count <= MAX_PARTS:
            raise ValueError("the number of parts is wrong")
        check_array(self.shares, (count,), 1e-30, 1)
        check_array(self.centres, (count, width), -MAX_POINT, MAX_POINT)
        check_array(self.values, (count, self.values.shape[1]), 1e-30, 1)
        _check_roots(self.roots, count, width)
        return self

    def fits(self, space: FeatureSpace) -> bool:
        width = len(space.numbers)
        return (self.centres.shape[1], self.values.shape[1]) == (width, space.width - width)


class Neighbourhood(Message):
    """`masses`, `centres` and `values` are the sites' groups, merged."""

    axes: ColumnAxes
    parts: Parts
    masses: Vector
    centres: Matrix
    values: Matrix
    whitening: Matrix  # a root
    stretches: Vector  # by part, for a row whose site is not known
    fences: Vector  # by column, numbers first
    anywhere: Marks = (0, 1, 0, 1, 1)
    at_site: Marks = (0, 1, 0, 1, 1)

    def check(self, space: FeatureSpace) -> None:
        count, width = len(self.masses), len(space.numbers)
        if not (1 <= count <= MAX_CENTRES and self.parts.fits(space) and len(self.axes.units) == width):
            raise ValueError("the groups or parts do not match the feature space")
        check_array(self.masses, (count,), 1e-30, 1)
        check_array(self.centres, (count, width), -MAX_POINT, MAX_POINT)
        check_array(self.values, (count, space.width - width), 1e-30, 1)
        check_array(self.stretches, self.parts.shares.shape, 1, 1e9)
        check_array(self.fences, (len(space.columns),), 1, 1e100)
        _check_roots(self.whitening[None], 1, width)
