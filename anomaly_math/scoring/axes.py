"""The axis on which each column of numbers is measured: straight or logarithmic, in its spread within sites.

Each figure is a median over sites, so a site with a wrong unit changes none of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from anomaly_math.runtime.kernel import Floats, kernel

FARTHEST = 1e12  # in units; a cell beyond is pulled in, so that sums of squares keep their digits
SHARES = np.linspace(0.04, 0.96, 25)  # short of the ends, where the errors are

_BELL = np.array([NormalDist().inv_cdf(share) for share in SHARES])
_KNEES = (0, 1, 1 / 4, 1 / 16)  # of the median size. 0 is a straight axis
_GAIN = 0.01  # what each further knee must add to the fit
_LEAST_VARIANCE = 0.005
_TIED_VARIANCE = (
    0.15  # more, for a column that is nearly all one value: the others are then 2.5 deviations out
)


@dataclass(frozen=True)
class Outline:
    """One site's columns. The quantiles are of the cells that differ from the median, so a flag has some."""

    filled: Floats
    differing: Floats
    medians: Floats
    ties: Floats  # the chance that two cells are equal
    quantiles: Floats  # (SHARES, columns)

    @classmethod
    def of(cls, numbers: Floats) -> "Outline":
        found = np.zeros((4 + len(SHARES), numbers.shape[1]))
        for cells, own in zip(np.sort(numbers.T), found.T, strict=True):
            if len(cells := cells[~np.isnan(cells)]):
                median, runs = cells[len(cells) // 2], np.unique(cells, return_counts=True)[1]
                others = cells[cells != median]
                own[:4] = (
                    len(cells),
                    len(others),
                    median,
                    runs @ (runs - 1) / max(len(cells) ** 2 - len(cells), 1),
                )
                own[4:] = others[(SHARES * len(others)).astype(int)] if len(others) else median
        return cls(found[0], found[1], found[2], found[3], found[4:])


@dataclass(frozen=True)
class Axes:
    """A cell is at (bent - centre) / unit, where bent is asinh(cell / knee), or the cell if the knee is 0."""

    knees: Floats
    centres: Floats
    units: Floats
    floors: Floats  # the least variance

    def points(self, numbers: Floats) -> Floats:
        return _placed(numbers, self.knees, self.centres, self.units, FARTHEST)

    def numbers(self, points: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            bent = points * self.units + self.centres
            return np.where(self.knees > 0, self.knees * np.sinh(bent), bent).clip(-1e300, 1e300)


def axes_of(outlines: Sequence[Outline], deviations: Floats, alike: bool = False) -> Axes:
    """`deviations` are over all sites, for columns that vary at none. `alike` gives all one unit."""
    filled, differing, medians, ties, quantiles = (
        np.array(each) for each in zip(*(vars(outline).values() for outline in outlines), strict=True)
    )
    knees = np.zeros(len(deviations)) if alike else _knees(quantiles, differing)
    middles = _bent(medians, knees)
    departures = np.abs(_bent(quantiles, knees) - middles[:, None]).mean(axis=1)
    centres, units = typical(middles, filled), typical(departures, differing)
    still = np.where(deviations > 0, deviations, np.where(centres, np.minimum(abs(centres), 1), 1) / 4)
    units = np.where(units > 0, units, still).clip(1e-300, 1e300)
    tied = np.where(filled.any(axis=0), typical(ties, filled), 1)
    if alike:
        tied, units = tied * (units / units.max(initial=0)) ** 2, np.full_like(units, units.max(initial=0))
    return Axes(knees, centres, units, _LEAST_VARIANCE + _TIED_VARIANCE * tied)


def typical(values: Floats, counts: Floats) -> Floats:
    """The lower median over sites, the first axis. A small site has less say, and a large one no more."""
    return weighted_median(values, _say(counts), 0.45)  # of two sites nearly as large, the lower


def weighted_median(values: Floats, weights: Floats, half: float = 0.5) -> Floats:
    order = np.argsort(values, axis=0, kind="stable")
    so_far = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
    middle = np.take_along_axis(order, (so_far >= half * so_far[-1]).argmax(axis=0)[None], axis=0)
    return np.asarray(np.take_along_axis(values, middle, axis=0)[0])


def _say(counts: Floats) -> Floats:
    return np.asarray(np.minimum(counts, np.maximum(np.median(counts, axis=0), 1)))


def _knees(quantiles: Floats, counts: Floats) -> Floats:
    """For each column, the knee that brings the sites' quantiles nearest to those of a bell curve."""
    sizes, say = typical(np.median(np.abs(quantiles), axis=1), counts), _say(counts)
    fits = []
    for rank, knee in enumerate(_KNEES):
        bent = _bent(quantiles, knee * sizes)
        bent = bent - bent[:, :1]
        bent /= np.maximum(np.abs(bent).max(axis=1, keepdims=True), 1e-300)
        fit = (_BELL[:, None] * bent).mean(axis=1) ** 2 / np.maximum(bent.var(axis=1), 1e-300) / _BELL.var()
        fits.append((say * (fit - _GAIN * rank)).sum(axis=0))
    return np.asarray(np.array(_KNEES)[np.argmax(fits, axis=0)] * sizes)


def _bent(numbers: Floats, knees: Floats) -> Floats:
    return _placed(numbers, knees, np.zeros(len(knees)), np.ones(len(knees)), 1e300)


def _placed(numbers: Floats, knees: Floats, centres: Floats, units: Floats, farthest: float) -> Floats:
    points = np.array(numbers, order="C")
    if points.size:
        _place(points.reshape(-1, len(knees)), np.array([knees, centres, units]), farthest)
    return points


@kernel
def _place(points: Floats, terms: Floats, farthest: float) -> None:
    for column in range(points.shape[1]):
        knee, centre, unit = terms[0, column], terms[1, column], terms[2, column]
        for row in range(len(points)):
            cell = points[row, column]
            if cell == cell:
                if knee:  # several times faster than asinh
                    size = min(abs(cell / knee), 1e150)
                    cell = math.copysign(math.log(size + math.sqrt(size * size + 1)), cell)
                points[row, column] = min(max((cell - centre) / unit, -farthest), farthest)
