"""Finding the score that flags a given share of all sites' rows, from one histogram a site."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints

BINS_PER_DOUBLING = 256
LAST_BIN = 400 * BINS_PER_DOUBLING

_BELL = NormalDist()


def bins_of(scores: Floats) -> Ints:
    """Bin b holds the scores above `edge(b)`, up to the next edge."""
    with np.errstate(divide="ignore"):
        bins = np.ceil(np.log2(scores) * BINS_PER_DOUBLING) - 1
    return np.asarray(np.clip(bins, -LAST_BIN, LAST_BIN), np.int64)


def edge(bin_: int) -> float:
    return float(2 ** (bin_ / BINS_PER_DOUBLING))


@dataclass(frozen=True)
class Histogram:
    """Merged bins, highest first. Each starts in the grid bin where it reached `min_group` rows.

    The highest `min_group` scores lie `excess` grid bins above the first start, on average. Each counts for
    two doublings at most, so that an extreme row neither shows nor throws the level far out.
    """

    starts: Ints
    counts: Ints
    min_group: int
    excess: int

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
        highest = bins_of(np.partition(scores, -min_group)[-min_group:])
        excess = round(np.minimum(highest - starts[0], 2 * BINS_PER_DOUBLING).mean())
        return cls(np.array(starts), np.array(counts), min_group, excess)

    @property
    def hidden_share(self) -> float:
        """At most this share lies above the grid bin in which a merged bin starts, yet inside it."""
        return (self.min_group - 1) / int(self.counts.sum())

    def share_above(self, bin_: int) -> float:
        """Exact at the start of a merged bin, and interpolated inside one.

        In the open top bin, scores thin out as the tail of a bell curve with the same `excess` does.
        """
        total, passed = int(self.counts.sum()), int((self.starts >= bin_).sum())
        known, inside = int(self.counts[:passed].sum()) / total, self.hidden_share
        if not inside or passed == len(self.starts):
            return known
        into = int(bin_ - self.starts[passed] - 1)
        if not passed:
            return self._tail_share(into)
        room = int(self.starts[passed - 1] - self.starts[passed] - 1)
        return known + inside * (1 - into / room) if into < room else known

    def _tail_share(self, into: int) -> float:
        if not self.excess:
            return 0.0
        start = _BELL.inv_cdf(self.hidden_share)
        bell_excess = _BELL.pdf(start) / self.hidden_share + start  # in deviations
        return _BELL.cdf(start - into * bell_excess / self.excess)


def alert_bin(histograms: Sequence[Histogram], rows: Sequence[int], rate: float) -> int:
    """The lowest bin whose edge flags no more than `rate` of all rows."""

    def few_enough(bin_: int) -> bool:
        return bool(np.average([each.share_above(bin_) for each in histograms], weights=rows) <= rate)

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
