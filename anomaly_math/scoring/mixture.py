"""The mixture that all sites share. It says what each cell should be, given the rest of its row.

Each part is a Student's t over the numbers, with shares for each category. It is fitted by rounds in which
sites put each row in its likeliest part and send sums.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anomaly_math.clustering.geometry import first_least, product
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring.axes import FARTHEST, weighted_median
from anomaly_math.scoring.cells import Categories, Cells
from anomaly_math.scoring.shapes import root_of, shapes_of, variances

_FREEDOM = 6
_LEAST_ROWS = 10  # of a part
_POOLED_ROWS = 3  # for each column: the weight of the pooled covariance in a part's own
_WIDEST = 4  # the most variance that a part brings to the pooled covariance, so that no site can swamp it


class Sums(NamedTuple):
    """By part. A far row has less weight, and residuals are from the part's centre."""

    rows: Floats
    weights: Floats
    residuals: Floats
    scatters: Floats
    values: Floats


@dataclass(frozen=True)
class Placed:
    """Rows with their gaps filled, each in its likeliest part."""

    points: Floats
    parts: Ints
    squares: Floats


class Mixture:
    def __init__(
        self, shares: Floats, centres: Floats, roots: Floats, values: Floats, categories: Categories
    ) -> None:
        self.shares, self.centres, self.roots, self.values = shares, centres, roots, values
        self.categories, self.shapes, self.surprises = (
            categories,
            shapes_of(roots),
            categories.surprises(values),
        )
        self._value_costs = np.hstack([-np.log(values), np.zeros((len(values), 1))])
        self._power = (_FREEDOM + centres.shape[1]) / 2

    def place(self, cells: Cells, shares: Floats, random: np.random.Generator | None = None) -> Placed:
        """Under these `shares` of the parts. A gap takes its expected value, or with `random` a draw."""
        costs, points = self._costs(cells, shares), cells.points
        if (gaps := np.isnan(points)).any():
            rows, points = np.flatnonzero(gaps.any(axis=1)), points.copy()
            near = np.array([np.nansum((points[rows] - centre) ** 2, axis=1) for centre in self.centres])
            points[rows] = self._filled(
                points[rows], self._likeliest(2 * near, costs[:, rows % costs.shape[1]]), random
            )
        squares = self.shapes.squares(points, self.centres)
        parts = self._likeliest(squares, costs + self.shapes.log_volumes[:, None])
        return Placed(points, parts, squares[parts, np.arange(len(parts))])

    def expected(self, cells: Cells, shares: Floats) -> Floats:
        """A gap takes the median of what the parts expect, by their likelihoods. Categories follow."""
        shape = len(self.centres), *cells.points.shape  # every row in every part
        parts, points = np.repeat(np.arange(shape[0]), len(cells)), np.tile(cells.points, (shape[0], 1))
        filled = self._filled(points, parts, None)
        residuals = filled - self.centres[parts]
        squares = (self.shapes.pulls(residuals, parts) * residuals).sum(axis=1)
        of_gaps = (np.isnan(points) * np.log(self.shapes.diagonals)[parts]).sum(axis=1) / 2
        costs = self.shapes.log_volumes[parts] + of_gaps + self._power * np.log(squares.clip(0) + _FREEDOM)
        costs = costs.reshape(shape[:2]) + self._costs(cells, shares)
        odds = np.nan_to_num(np.exp(costs.min(axis=0) - costs)) + 1e-300
        numbers = weighted_median(filled.reshape(shape), np.broadcast_to(odds[:, :, None], shape))
        return np.hstack([numbers, self.categories.commonest(product(odds.T, self.values))])

    def misfits(self, placed: Placed, codes: Ints) -> Floats:
        """By row and column, how far repairing that one cell would lower the row's squared distance."""
        pulls = self.shapes.pulls(placed.points - self.centres[placed.parts], placed.parts)
        numbers = pulls * pulls / self.shapes.diagonals[placed.parts]
        return np.hstack([numbers, self.surprises[codes, placed.parts[:, None]]]) if codes.size else numbers

    def sums(self, cells: Cells, random: np.random.Generator) -> Sums:
        placed, count = self.place(cells, self.shares, random), len(self.centres)
        weights = 2 * self._power / (_FREEDOM + placed.squares)
        residuals = (placed.points - self.centres[placed.parts]) * np.sqrt(weights)[:, None]
        members = [placed.parts == part for part in range(count)]
        return Sums(
            np.bincount(placed.parts, minlength=count).astype(float),
            np.bincount(placed.parts, weights, count).astype(float),
            np.array([np.sqrt(weights[own]) @ residuals[own] for own in members]),
            np.array([self.shapes.scatter(residuals[own]) for own in members]),
            self.categories.counts(cells.codes, placed.parts, count),
        )

    def refitted(self, sums: Sums, floors: Floats) -> tuple["Mixture", Ints, Floats]:
        """From all sites' sums. Also returns which parts are kept, and the pooled covariance within them."""
        kept = np.flatnonzero(sums.rows >= min(_LEAST_ROWS, sums.rows.max()))
        rows, weights, residuals, scatters, values = (each[kept] for each in sums)
        weights, width = np.maximum(weights, 1e-100), len(floors)
        shifts = (residuals / weights[:, None]).clip(-FARTHEST, FARTHEST)
        own = (scatters / weights[:, None, None]).clip(-(FARTHEST**2), FARTHEST**2)
        own -= [self.shapes.scatter(shift[None]) for shift in shifts]
        narrowing = np.array(
            [self.shapes.scatter(np.sqrt(_WIDEST / each.clip(_WIDEST))[None]) for each in variances(own)]
        )
        pooled = np.average(
            own * narrowing, axis=0, weights=rows * narrowing.min(axis=(1, 2), initial=1) ** 0.5
        )
        # With few rows for so many columns, most of a correlation is chance.
        spreads, pooled = variances(pooled).copy(), pooled * rows.sum() / (rows.sum() + width)
        variances(pooled)[:] = spreads
        trust = (rows / (rows + _POOLED_ROWS * (width + 10)))[:, None, None]
        roots = [root_of(each, floors) for each in trust * own + (1 - trust) * pooled / narrowing]
        centres = (self.centres[kept] + shifts).clip(-FARTHEST, FARTHEST)
        shares = self.categories.shares(values)
        return Mixture(rows / rows.sum(), centres, np.array(roots), shares, self.categories), kept, pooled

    def _costs(self, cells: Cells, shares: Floats) -> Floats:
        """Minus the log-likelihood, but for the numbers. By part, and by row if there are categories."""
        with np.errstate(divide="ignore"):
            costs = -np.log(shares)[:, None]
        for codes in cells.codes.T:
            costs = costs + self._value_costs[:, codes]
        return np.asarray(costs)

    def _likeliest(self, squares: Floats, costs: Floats) -> Ints:
        """A t density is a power of the squared distance plus a constant, so no logarithm is needed."""
        scaled = squares + _FREEDOM
        scaled *= np.exp((costs - costs.min(axis=0)) / self._power)
        return first_least(scaled)

    def _filled(self, points: Floats, parts: Ints, random: np.random.Generator | None) -> Floats:
        gaps = np.isnan(points)
        pulls = self.shapes.pulls(np.where(gaps, 0, points - self.centres[parts]), parts)
        if random:
            pulls += self.shapes.random_pulls(parts, random)
        expected = self.centres[parts] + self.shapes.balance(pulls, parts, gaps)
        return np.where(gaps, np.nan_to_num(expected).clip(-FARTHEST, FARTHEST), points)
