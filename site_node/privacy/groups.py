"""The groups: noisy sums about how the columns go together, from which a mixture is made.

Each sum is of residuals, whitened by what the sums before it found. So the noise has the shape of the rows,
and a tight relation between columns outlives it. What a row adds follows from that row and earlier sums.
"""

import math
from collections.abc import Sequence

import numpy as np

from anomaly_math.arrays import Floats
from anomaly_math.mixtures.estimates import (
    coloured,
    overall_root,
    refined_diagonal,
    refined_root,
    seeds,
    shares_of,
    shrunk,
)
from anomaly_math.mixtures.warp import warped
from protocol.messages.release import LENGTHS, MAX_RELATED, Batch, Mixture
from site_node.privacy.cells import Cells
from site_node.privacy.noise import Budget

_MOST_GROUPS = 32
_PRECISION = 8  # a group's count is this many times the noise in the sum of its residuals
_STEP_SHARE = 0.1
_GAP_SWEEPS = 3
_ROWS_AT_ONCE = 1 << 10  # which stay in the cache


def mixture_of(cells: Cells, budget: Budget, weight: float, earlier: Sequence[Batch]) -> Mixture:
    """Which sums are taken follows from the count of rows and columns, and from `earlier`."""
    sums = _Sums(cells, budget, weight)
    if earlier:
        sums.start_from(earlier)
    noise = budget.noise(_STEP_SHARE) * sums.bound
    count = min(int(weight / (_PRECISION * noise)), _MOST_GROUPS) if noise else 1  # files need no stand-in
    sums.take_mean(0.15 if count < 3 else 0.05)
    mean, (covariance, doubt) = sums.centroids[0], sums.take_shape("covariance", 0.8 if count < 3 else 0.25)
    if count >= 3:
        sums.split(count)
        for step in (1, 2, 3):
            sums.take_groups(f"groups {step}", _STEP_SHARE)
        sums.take_shape("covariance within groups", 0.35)
    return Mixture(
        mean=mean,
        covariance=covariance,
        noise=doubt,
        counts=sums.counts,
        centroids=sums.centroids,
        values=sums.values,
        root=sums.root,
        lengths=sums.take_lengths(0.05),
    )


class _Sums:
    """The rows, and the mixture as it stands."""

    def __init__(self, cells: Cells, budget: Budget, weight: float) -> None:
        self._budget, self._weight = budget, weight
        self._points, self._indicators = warped(cells.scaled), cells.indicators()
        self._gaps, self._categories = np.isnan(self._points), cells.codes.shape[1]
        self._groups = np.zeros(1, np.int64)  # for all rows, until the split
        self._width = width = self._points.shape[1]
        self.bound = math.sqrt(max(width + math.sqrt(width), 1))  # a little over a white residual's length
        self.counts, self.centroids = np.array([weight]), np.zeros((1, width))
        self.values = np.zeros((1, self._indicators.shape[1]))
        worth_relating = budget.noise(1) * self.bound**2 * math.sqrt(width) < 3.5 * weight
        self.root = np.eye(width) if 1 < width <= MAX_RELATED and worth_relating else np.ones((1, width))
        # How much of what a sum finds is kept, even where noise could explain it.
        self._mean_gain, self._shape_gain = 0.0, 1.0

    def start_from(self, earlier: Sequence[Batch]) -> None:
        """Sums then measure how this batch differs from the last, and count for less if it does not."""
        last = earlier[-1].mixture
        self.centroids = last.mean[None]
        root = overall_root(last.root, last.centroids, last.counts)
        self.root = np.diag(root[0]) if len(root) < len(self.root) else root
        others = sum(np.square(each.profile.weight / self._weight) for each in earlier)
        self._mean_gain = self._shape_gain = 1 / (1 + others)  # this batch's part in an average

    def take_mean(self, share: float) -> None:
        found = self._budget.sum("mean", share, self._white(), self.bound)
        shift = shrunk(found.values, found.noise, self._mean_gain)
        self.centroids = self.centroids + coloured(shift / self._weight, self.root)

    def take_shape(self, name: str, share: float) -> tuple[Floats, Floats]:
        """Refines the root. Returns the covariance as it was measured, and each entry's noise."""
        white, root = self._white(), self.root
        if len(root) == 1:
            found = self._budget.sum(name, share, np.abs(white), self.bound)
            self.root = refined_diagonal(root, found.values / self._weight, found.noise / self._weight)
            return np.empty((0, 0)), np.empty((0, 0))
        found = self._budget.sum(name, share, white, self.bound, by=white / self.bound)
        covariance = (found.values + found.values.T) * self.bound / (2 * self._weight)
        noise, before = found.noise * self.bound / (math.sqrt(2) * self._weight), root.T @ root
        self.root = refined_root(root, covariance, noise, self._shape_gain)
        return root.T @ covariance @ root, noise * np.sqrt(np.outer(*[before.diagonal()] * 2) + before**2)

    def split(self, count: int) -> None:
        random, self._shape_gain = np.random.default_rng(0), 1.0
        self._whole = np.hstack([self.centroids + coloured(self._white(), self.root), self._indicators])
        self.centroids = self.centroids + seeds(self.root, count, random)
        self.values = random.normal(scale=0.1, size=(count, self._indicators.shape[1]))
        self._assign()

    def take_groups(self, name: str, share: float) -> None:
        """One of Lloyd's steps: each group's count, its residuals' sum, and its categories' counts."""
        white, one = self._white(), 0.35 * self.bound
        white *= self.bound / np.maximum(np.linalg.norm(white, axis=1, keepdims=True), self.bound)
        vectors = np.hstack([np.full((len(white), 1), one), white, self._indicators])
        bound = math.sqrt(one**2 + self.bound**2 + self._categories)
        found = self._budget.sum_in_groups(name, share, vectors, bound, self._groups, len(self.centroids))
        ones, shifts, values = np.split(found.values, [1, 1 + self._width], axis=1)
        kept = ones[:, 0] >= min(2.5 * found.noise, ones.max())
        counts = np.maximum(ones[kept] / one, 1)
        self.centroids = self.centroids[kept] + coloured(
            shrunk(shifts[kept], found.noise) / counts, self.root
        )
        self.values = np.where(values[kept] > 2 * found.noise, np.minimum(values[kept] / counts, 1), 0)
        self.counts = counts[:, 0]
        self._assign()

    def take_lengths(self, share: float) -> Floats:
        lengths = np.linalg.norm(self._white(), axis=1) / math.sqrt(max(self._width, 1))
        bins = np.searchsorted(LENGTHS[1:-1], lengths)
        found = self._budget.count("lengths", share, bins[:, None], [len(LENGTHS) - 1])
        return shares_of(found.values[0], found.noise)

    def _assign(self) -> None:
        centres = np.hstack([self.centroids, self.values])
        lifts = np.square(centres).sum(axis=1) / 2
        blocks = np.array_split(self._whole, 1 + len(self._whole) // _ROWS_AT_ONCE)
        self._groups = np.concatenate([(block @ centres.T - lifts).argmax(axis=1) for block in blocks])

    def _white(self) -> Floats:
        """Each row less its centroid, whitened. A gap takes a made-up value that suits its row."""
        residuals = self._points - self.centroids.T.take(self._groups, axis=1).T  # by column, as the points
        residuals[self._gaps] = 0
        whitening = np.asarray(1 / self.root if len(self.root) == 1 else np.linalg.inv(self.root), np.float64)
        for sweep, column in np.ndindex(_GAP_SWEEPS, self._width) if self._gaps.any() else ():
            if (rows := self._gaps[:, column]).any():
                draws = np.random.default_rng([sweep, column]).normal(size=len(rows))[rows]  # fixed for a row
                if len(whitening) == 1:
                    residuals[rows, column] = draws * self.root[0, column]
                else:
                    pulls = whitening @ whitening[column]
                    step = draws * math.sqrt(pulls[column]) - residuals[rows] @ pulls
                    residuals[rows, column] += step / pulls[column]
        return coloured(residuals, whitening)
