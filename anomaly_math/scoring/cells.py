"""Rows as the `neighbours` rule takes them: numbers on their axes, and a code for each category."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring.axes import weighted_median

BLANK = -1


@dataclass(frozen=True)
class Cells:
    """A missing number is NaN. A code counts through all categories' values in turn, or is `BLANK`."""

    points: Floats
    codes: Ints

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Ints | slice) -> "Cells":
        return Cells(self.points[rows], self.codes[rows])


class Categories:
    """Each column's values, with their shares of all rows. Its last value stands for any that has no name."""

    def __init__(self, shares: Sequence[Floats]) -> None:
        self.overall = np.concatenate([np.empty(0), *shares])
        ends = np.cumsum([0, *map(len, shares)]).tolist()
        self.spans = list(map(slice, ends, ends[1:]))

    @classmethod
    def of(cls, columns: Sequence[tuple[Sequence[float], float]]) -> "Categories":
        """From the shares among each column's named values, and its `rare`: one row in rare² has another."""
        others = [1 / np.clip(rare, 1.01, 1e15) ** 2 for _, rare in columns]
        pairs = zip(columns, others, strict=True)
        return cls([np.append(np.clip(named, 1e-30, 1) * (1 - other), other) for (named, _), other in pairs])

    def counts(self, codes: Ints, groups: Ints, count: int) -> Floats:
        """Of each value in each of `count` groups."""
        counts = np.zeros((count, len(self.overall) + 1))
        np.add.at(counts, (groups[:, None], codes), 1)
        return counts[:, :-1]

    def features(self, cells: Cells) -> Floats:
        """For clustering: the numbers, then a 0/1 feature for each value. A gap takes the site's average."""
        values = self.counts(cells.codes, np.arange(len(cells)), len(cells))
        for span, blank in zip(self.spans, (cells.codes == BLANK).T, strict=True):
            values[blank, span] = values[:, span].sum(axis=0) / max(np.count_nonzero(~blank), 1)
        gaps = np.isnan(cells.points)
        middles = weighted_median(cells.points, 1.0 - gaps) if gaps.any() else 0
        return np.hstack([np.where(gaps, np.nan_to_num(middles), cells.points), values])

    def shares(self, counts: Floats) -> Floats:
        """Within each group. The more values a column has, the more rows it takes to leave `overall`."""
        shares = np.empty_like(counts)
        for span in self.spans:
            values = span.stop - span.start
            eased = counts[:, span] + min(values**2 / 24, 2 * values) * self.overall[span]
            shares[:, span] = eased / eased.sum(axis=1, keepdims=True)
        return shares.clip(1e-30, 1)

    def surprises(self, shares: Floats) -> Floats:
        """By code and group, as a squared distance: twice the log-odds against a group's commonest value."""
        table = np.zeros((len(self.overall) + 1, len(shares)))
        for span in self.spans:
            table[span] = 2 * np.log(shares[:, span].max(axis=1) / shares[:, span].T)
            table[span.stop - 1] *= 2  # it stands for many values, each far rarer than all together
        return table

    def commonest(self, shares: Floats) -> Floats:
        """By line of `shares` and column, a place among that column's named values."""
        places = [
            shares[:, span][:, : max(span.stop - span.start - 1, 1)].argmax(axis=1) for span in self.spans
        ]
        return np.array(places, float).reshape(len(places), len(shares)).T
