"""The pairs of numbers that go together, and their correlation at each site."""

from collections.abc import Sequence

import numpy as np

from anomaly_math.runtime.kernel import Ints
from coordinator.compare.estimate import Estimate
from coordinator.compare.sums import Rows

_PAIRS_A_COLUMN = 4  # a weak relation cannot be missed, so only each column's closest partners are kept
_LEAST_CORRELATION = 0.2


def relations(lines: Sequence[Rows], places: Sequence[Ints]) -> tuple[Ints, Estimate]:
    """`places` says, for each site, which column each of its numbers is, or -1."""
    own = [_correlations(rows) for rows in lines]
    # A number that no site relates takes no room, however wide the table.
    related = np.unique(np.concatenate([at[: len(each.value)] for at, each in zip(places, own, strict=True)]))
    related = related[related >= 0]
    aligned = Estimate.unknown(len(lines), len(related), len(related))
    for line, (at, each) in enumerate(zip(places, own, strict=True)):
        kept = np.flatnonzero(at[: len(each.value)] >= 0)
        for whole, part in zip(aligned, each, strict=True):
            whole[line][np.ix_(*[np.searchsorted(related, at[kept])] * 2)] = part[np.ix_(kept, kept)]
    trust = np.where(np.isnan(aligned.value), 0, 1 / (aligned.noise**2 + 0.02))
    weight = np.maximum(trust.sum(axis=0), 1e-9)
    mean = (trust * np.nan_to_num(aligned.value)).sum(axis=0) / weight
    noise = np.sqrt(((trust * aligned.noise) ** 2).sum(axis=0)) / weight
    strength = (np.abs(mean) - 2 * noise) * (1 - np.eye(len(related)))
    close = strength >= np.maximum(np.sort(strength, axis=1)[:, -_PAIRS_A_COLUMN:][:, :1], _LEAST_CORRELATION)
    pairs = np.argwhere(np.triu(close | close.T))
    return related[pairs], Estimate(aligned.value[:, *pairs.T], aligned.noise[:, *pairs.T])


def _correlations(rows: Rows) -> Estimate:
    """Between the site's own numbers. It is empty where no batch was large enough to relate them."""
    batches = [each for each in rows.batches if each.mixture.covariance.size]
    if not batches:
        return Estimate.unknown(0, 0)
    trust = np.array([1 / (1 / each.rows + np.square(each.mixture.noise).mean()) for each in batches])
    trust /= trust.sum()
    covariance = np.tensordot(trust, [each.mixture.covariance for each in batches], 1)
    noise = np.sqrt(np.tensordot(trust**2, [each.mixture.noise**2 for each in batches], 1))
    variances = np.diag(covariance)
    deviations = np.sqrt(np.where(variances > np.maximum(2 * np.diag(noise), 1e-4), variances, np.nan))
    scale = np.outer(deviations, deviations)
    correlation = np.clip(covariance / scale, -1, 1)
    return Estimate(correlation, np.nan_to_num(noise / scale * np.sqrt(1 + correlation**2)))
