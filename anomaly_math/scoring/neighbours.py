"""The `neighbours` rule, which is ours. It takes two measures of a row, and joins them.

*Distance* is the mean distance to the nearest tenth of the mass of the sites' groups: it finds unusual rows.
*Repair* is how many deviations the worst cell is from what the rest of the row expects: it finds wrong cells.

Far cells in one column may use up the alert rate. So a repair past its own column's *fence* always flags.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly_math.clustering.geometry import product, squared_distances
from anomaly_math.runtime.kernel import Floats, Ints, kernel
from anomaly_math.scoring.cells import BLANK, Cells
from anomaly_math.scoring.mixture import Mixture
from anomaly_math.scoring.nearest_mass import masses_taken, mean_distance
from anomaly_math.scoring.rules import blame, excused

_NEAREST_MASS = 0.1
_REPAIR_FROM, _REPAIR_WEIGHT = 2.0, 0.5  # on the yardstick
_KNEE = 2.5
_MOST_WRONG = 3


class Yardstick(NamedTuple):
    """Each measure's median and the gap to its 90th percentile, and the value that flags."""

    distance: float
    distance_gap: float
    repair: float
    repair_gap: float
    alert: float

    def values(self, distances: Floats, repairs: Floats) -> Floats:
        """1 at the alert level. Distance is damped, so that no minority outscores a gross error."""
        wrong = np.maximum((repairs - self.repair) / self.repair_gap - _REPAIR_FROM, 0)
        joined = damped((distances - self.distance) / self.distance_gap) + _REPAIR_WEIGHT * wrong
        return np.asarray((joined + np.sqrt(joined * joined + 4)).clip(1e-9) / (2 * self.alert))


@dataclass(frozen=True)
class Masses:
    """The sites' groups, merged. `whitening` is a root, as in `shapes`."""

    masses: Floats
    centres: Floats
    values: Floats
    whitening: Floats


class Measures(NamedTuple):
    distances: Floats
    repairs: Floats
    parts: Ints
    misfits: Floats


class Neighbours:
    """As seen from one site, or from all.

    `affinities` scale each part's share, and the mass within it. `stretches` divide its rows' distances.
    """

    def __init__(
        self,
        groups: Masses,
        mixture: Mixture,
        fences: Floats,
        affinities: Floats,
        stretches: Floats,
        yardstick: Yardstick,
    ) -> None:
        self.groups, self.mixture, self.stretches, self.yardstick = groups, mixture, stretches, yardstick
        self.fences = fences
        self.shares, self.surprises = mixture.shares * affinities, mixture.categories.surprises(groups.values)
        firsts = np.array([span.start for span in mixture.categories.spans], np.int64)
        codes = firsts + mixture.categories.commonest(groups.values).astype(np.int64)
        masses = groups.masses * (
            affinities[mixture.place(Cells(groups.centres, codes), mixture.shares).parts] + 1e-9
        )
        self.masses, self.centres = masses / masses.sum(), self._whitened(damped(groups.centres))

    def measures(self, cells: Cells) -> Measures:
        placed = self.mixture.place(cells, self.shares)
        groups = self.groups.whitening, self.centres, self.masses
        distances = mean_distance(damped(placed.points), *groups, _NEAREST_MASS, cells.codes, self.surprises)
        misfits = self.mixture.misfits(placed, cells.codes)
        return Measures(distances, _worst(misfits, np.ones(len(self.fences))), placed.parts, misfits)

    def scores(self, cells: Cells, level: float) -> Floats:
        distances, repairs, parts, misfits = self.measures(cells)
        stretched = self.yardstick.values(distances / self.stretches[parts], repairs)
        past = _worst(misfits, self.fences**-2)
        joined = excused(self.yardstick.values(distances, repairs) / level, stretched / level)
        return np.maximum(joined, past * (past > 1) / level)

    def explain(self, cells: Cells) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """By row and column, the usual cell and the blame; and the rows in which a cell is wrong.

        For those the usual cell is the one expected. For the others it is that of the nearest mass.
        """
        (expected, misfits), (similar, distances) = self._repaired(cells), self._beside_nearest(cells)
        wrong = np.asarray(misfits.any(axis=1, keepdims=True))
        return np.where(wrong, expected, similar), np.where(wrong, misfits, distances), wrong

    def _repaired(self, cells: Cells) -> tuple[Floats, Floats]:
        """Blanks the worst cell and looks again, since a wrong cell makes related ones look wrong."""
        cells, rows, width = (
            Cells(cells.points.copy(), cells.codes.copy()),
            np.arange(len(cells)),
            cells.points.shape[1],
        )
        blames = np.zeros((len(cells), width + cells.codes.shape[1]))
        for _ in range(_MOST_WRONG):
            misfits = self.mixture.misfits(self.mixture.place(cells, self.shares), cells.codes)
            misfits[:, :width][np.isnan(cells.points)] = 0
            worst = misfits.argmax(axis=1)
            wrong = (
                misfits[rows, worst] > (self.yardstick.repair + _REPAIR_FROM * self.yardstick.repair_gap) ** 2
            )
            blames[wrong, worst[wrong]] = np.log1p(misfits[wrong, worst[wrong]])
            cells.points[blames[:, :width] > 0], cells.codes[blames[:, width:] > 0] = np.nan, BLANK
        return self.mixture.expected(cells, self.shares), blames

    def _beside_nearest(self, cells: Cells) -> tuple[Floats, Floats]:
        points, whitening = damped(self.mixture.place(cells, self.shares).points), self.groups.whitening
        surprises = self.surprises[cells.codes]
        squares = squared_distances(self._whitened(points), self.centres).T + surprises.sum(axis=1)
        taken = masses_taken(squares, self.masses, _NEAREST_MASS)
        gaps = points - product(taken, damped(self.groups.centres))
        blames = blame(gaps, whitening) if len(whitening) > 1 else self._whitened(gaps) ** 2
        blames[np.isnan(cells.points)] = 0
        values = self.mixture.categories.commonest(product(taken, self.groups.values))
        usual = np.hstack([product(taken, self.groups.centres), values])
        return usual, np.hstack([blames, (surprises * taken[:, None]).sum(axis=2)])

    def _whitened(self, points: Floats) -> Floats:
        whitening = self.groups.whitening
        return product(points, whitening) if len(whitening) > 1 else points * whitening


def damped(values: Floats) -> Floats:
    """Unchanged within the knee, and logarithmic beyond, where a change of unit is only a shift."""
    return _damped(values.flatten(), _KNEE).reshape(values.shape)


@kernel
def _damped(values: Floats, knee: float) -> Floats:
    for at, value in enumerate(values):
        if abs(value) > knee:
            values[at] = np.copysign(knee * (1 + np.log(abs(value) / knee)), value)
    return values


@kernel
def _worst(misfits: Floats, factors: Floats) -> Floats:
    """The root of each row's largest misfit, times its column's factor. NumPy is slow along short lines."""
    worst = np.empty(len(misfits))
    for row in range(len(misfits)):
        largest = 0.0
        for column in range(len(factors)):
            largest = max(largest, misfits[row, column] * factors[column])
        worst[row] = np.sqrt(largest)
    return worst
