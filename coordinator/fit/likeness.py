"""How unlike the other sites each one is, from the outlines of its columns. No seed has a part in it."""

from collections.abc import Sequence

import numpy as np

from anomaly_math.scoring.axes import Axes, typical
from anomaly_math.scoring.cells import Categories
from protocol.messages.columns import FeatureSpace
from protocol.messages.fit import ColumnOutlines

_CHANCE = 5  # over the root of a site's cells, this is more than sampling explains
_LEAST_SPREAD = 0.25  # units


def unlikeness(
    outlines: Sequence[ColumnOutlines],
    rows: Sequence[int],
    space: FeatureSpace,
    axes: Axes,
    categories: Categories,
) -> list[tuple[float, str]]:
    """Each site's largest difference from the typical site, less what chance explains; and its column.

    1 is a shift by the usual spread, a spread 2.7 times as wide, or half the rows in other categories.
    """
    filled, differing = (
        np.array([getattr(each, name) for each in outlines]) for name in ("filled", "differing")
    )
    medians = axes.points(np.array([each.medians for each in outlines]))
    offsets = axes.points(np.array([each.quantiles for each in outlines])) - medians[:, None]
    shares = differing / np.maximum(filled, 1)
    means = medians + shares * offsets.mean(axis=1)
    spreads = np.log(shares * np.abs(offsets).mean(axis=1) + _LEAST_SPREAD)
    gaps = [np.maximum(*(np.abs(each - typical(each, filled)) for each in (means, spreads)))]
    cells = [filled]
    for span in categories.spans:
        counts = np.array([each.values[span] for each in outlines])
        totals = counts.sum(axis=1, keepdims=True)
        own = counts / np.maximum(totals, 1)
        gaps.append(np.abs(own - typical(own, np.broadcast_to(totals, own.shape))).sum(axis=1, keepdims=True))
        cells.append(totals / max(counts.shape[1] / 10, 1))
    known = np.minimum(np.hstack(cells), np.array(rows)[:, None])
    beyond = np.where(known > 0, np.hstack(gaps) - _CHANCE / np.sqrt(np.maximum(known, 1)), 0).clip(0)
    names = [each.name for each in space.numbers] + [each.name for each in space.categories]
    return [(float(each.max()), names[each.argmax()]) for each in beyond]
