"""Finding the score that flags a given share of all sites' rows, from one histogram a site."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from anomaly_math.kernel import Floats, Ints

BINS_PER_DOUBLING = 256
LAST_BIN = 400 * BINS_PER_DOUBLING

_BELL = NormalDist()
_TAIL_BINS = 2  # the bins under the top one, whose widths show how fast scores thin out
_UNKNOWN_TAIL = BINS_PER_DOUBLING / 2


def bins_of(scores: Floats) -> Ints:
    """Bin b holds the scores above `edge(b)`, up to the next edge."""
    with np.errstate(divide="ignore"):
        bins = np.ceil(np.log2(scores) * BINS_PER_DOUBLING) - 1
    return np.asarray(np.clip(bins, -LAST_BIN, LAST_BIN), np.int64)


def edge(bin_: int) -> float:
    return float(2 ** (bin_ / BINS_PER_DOUBLING))


@dataclass(frozen=True)
class Histogram:
    """Merged bins, highest first. Each starts in the grid bin where it reached `min_group` rows."""

    starts: Ints
    counts: Ints
    min_group: int

    @classmethod
    def of(cls, scores: Floats, min_group: int) -> "Histogram":
        bins, sizes = np.unique(bins_of(scores), return_counts=True)
        starts, counts, waiting = [], [], 0
        for bin_, size in zip(bins[::-1].tolist(), sizes[::-1].tolist(), strict=True):
            waiting += size
            if waiting >= min_group:
                starts.append(bin_)
                counts.append(waiting)
                waiting = 0
        counts[-1] += waiting
        return cls(np.array(starts), np.array(counts), min_group)

    def share_above(self, bin_: int, tail: float) -> float:
        """Exact at the start of a merged bin, and interpolated inside one.

        In the open top bin, scores thin out as a bell curve does whose deviation is `tail` grid bins.
        """
        total, passed = int(self.counts.sum()), int((self.starts >= bin_).sum())
        known = int(self.counts[:passed].sum()) / total
        inside = (self.min_group - 1) / total  # at most this share lies above the start of its merged bin
        if not inside or passed == len(self.starts):
            return known
        into = int(bin_ - self.starts[passed] - 1)
        if not passed:
            return _BELL.cdf(_BELL.inv_cdf(inside) - into / tail)
        room = int(self.starts[passed - 1] - self.starts[passed] - 1)
        return known + inside * (1 - into / room) if into < room else known


def tail_length(histograms: Sequence[Histogram]) -> float:
    """The deviation, in grid bins, of the bell curve that fits the sites' highest bins."""
    width = deviations = 0.0
    for each in histograms:
        last = min(_TAIL_BINS, len(each.starts) - 1)
        shares = np.cumsum(each.counts[: last + 1]) / (each.counts.sum() + 1)
        width += each.starts[0] - each.starts[last]
        deviations += _BELL.inv_cdf(shares[-1]) - _BELL.inv_cdf(shares[0])
    return float(width / deviations) if deviations else _UNKNOWN_TAIL


def alert_bin(histograms: Sequence[Histogram], rows: Sequence[int], rate: float) -> int:
    """The lowest bin whose edge flags no more than `rate` of all rows."""
    tail = tail_length(histograms)

    def few_enough(bin_: int) -> bool:
        return bool(np.average([each.share_above(bin_, tail) for each in histograms], weights=rows) <= rate)

    return bisect_left(range(-LAST_BIN, LAST_BIN), True, key=few_enough) - LAST_BIN


def top_share_bin(scores: Floats, share: float, min_group: int) -> int:
    """The bin in which the highest `share` of the scores begins, or the highest `min_group` if more."""
    rank = max(round(share * len(scores)), min_group)
    return int(bins_of(np.partition(scores, -rank)[-rank, None])[0])


def stretches(typical: Floats, high: Floats, rows: Sequence[int]) -> Floats:
    """How many times each site's typical score exceeds that of the bulk of the rows, and at least 1.

    The bulk is the three quarters of all rows that are at the sites with the lowest scores.
    """

    def of_bulk(values: Floats) -> float:
        return float(np.quantile(values, 0.75, weights=np.array(rows, float), method="inverted_cdf"))

    # Where the bulk's scores have a long tail, its alert level is far out already.
    return np.asarray(np.clip(typical / max(of_bulk(typical), of_bulk(high) / 3), 1, 1e9))
