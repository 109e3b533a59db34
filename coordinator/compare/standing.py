"""How far each site stands out from the others: a robust random-effects score (after Desmet et al. 2014).

Real sites always differ. So a site's gap from the rest is set against three things: its sampling error, its
known noise, and the natural spread between the other sites. A few sites say little about that spread, so it
leans on what is usual for the measure, as in Smyth's (2004) moderated t.

Arrays have a line for each site and a place for each test. NaN is unknown.
"""

from typing import NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.estimate import Mask, median

_PRIOR_SITES = 16  # the usual spread counts as much as this many sites
_MOST_FREEDOM = 60  # no real figure is quite Gaussian
_APART = 3  # a site this many errors from the median does not speak for the rest


class Standing(NamedTuple):
    usual: Floats  # what each site is set against
    errors: Floats  # its gap from that, in standard errors
    freedom: Floats  # the degrees of freedom of those errors
    camp: Floats  # -1 or 1 where the sites are two halves set against each other, or else 0


def stand_out(values: Floats, variances: Floats, natural: Floats, apart: float = _APART) -> Standing:
    """`natural` is the usual standard deviation between sites, for each test."""
    values = np.where(np.isfinite(variances), values, np.nan)
    centre, count = median(values), (~np.isnan(values)).sum(axis=0)
    gaps, typical = values - centre, median(variances + 0 * values)
    wide = np.fmax(natural**2, (1.4826 * median(np.abs(gaps))) ** 2 - typical)
    ordinary = gaps**2 < apart**2 * (variances + wide + (typical + wide) / count)
    weights = np.where(ordinary, 1 / (variances + wide), 0)

    def others(terms: Floats | float) -> Floats:
        weighted = np.where(ordinary, weights * terms, 0)
        return np.asarray(weighted.sum(axis=0) - weighted)

    total, squares = others(1), others(weights)
    mean, witnesses = others(gaps) / total, total**2 / squares
    # DerSimonian and Laird's estimate, and the count of sites that are precise enough to inform it.
    excess = others(gaps**2) - total * mean**2 - others(variances) + others(weights * variances) / total
    informed = np.nan_to_num(np.maximum(others(weights * wide**2) * (1 - 1 / witnesses), 0))
    seen = np.where(informed > 1e-6, np.maximum(excess / (total - squares / total), 0), 0)

    prior = natural**2 * _stretch(seen / natural**2, informed)
    # A column whose sites plainly differ by more than is usual must speak for itself.
    trust = _PRIOR_SITES * np.clip(prior / seen, 0.2, 1)
    between = (trust * prior + informed * seen) / (trust + informed)
    variance = variances + between + (others(weights * variances) + between * squares) / total**2
    freedom = (trust + informed) * (variance / (between * (1 + 1 / witnesses))) ** 2
    # One site alone cannot put another in the wrong. But the wider their gap, the noisier a third may be.
    at_stake = np.fmax.reduce(np.where(variances < 5 * np.fmin.reduce(variances + wide), gaps**2, 0))
    doubts = np.where(np.isnan(values), np.inf, variances + wide + at_stake / 50)
    heard = doubts < 5 * doubts.min(axis=0)
    errors = np.where(heard.sum(axis=0) - heard >= 2, (gaps - mean) / np.sqrt(variance), np.nan)
    alone = Standing(centre + mean, errors, np.minimum(freedom, _MOST_FREEDOM), np.zeros_like(gaps))
    return _with_halves(alone, values, variances, natural, heard)


def among_all(values: Floats, variances: Floats, natural: Floats) -> Standing:
    """For a mix of cases, in which one site far from the rest is some excuse for another."""
    return stand_out(values, variances, natural, apart=np.inf)


def against_none(values: Floats, variances: Floats, natural: Floats) -> Standing:
    """For what should not occur at all, so that its spread between sites is no excuse."""
    usual, known = median(values, low=True), ~np.isnan(values)
    errors = (values - usual) / np.sqrt(variances + median(variances) / known.sum(axis=0) + natural**2)
    camp = np.where(known & (known.sum(axis=0) == 2), np.where(values > usual, 1.0, -1.0), 0)
    return Standing(usual + 0 * values, errors, np.full(values.shape, _MOST_FREEDOM), camp)


def chance(standing: Standing) -> Floats:
    """The two-sided tail of Student's t, by Wallace's (1959) bound, which spares `top` importing SciPy."""
    freedom = standing.freedom
    z = np.sqrt(freedom * np.log1p(standing.errors**2 / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
    tail = np.exp(-(z**2) / 2) * np.sqrt(2 / np.pi) * 4 / (3 * z + np.sqrt(z**2 + 8))
    return np.asarray(np.fmin(tail, 1))


def _stretch(ratios: Floats, informed: Floats) -> Floats:
    """How much more than usual this study's sites differ, over all tests of the measure."""
    pooled = (_PRIOR_SITES + (informed * np.minimum(ratios, 5)).sum(axis=1)) / (
        _PRIOR_SITES + informed.sum(axis=1)
    )
    return np.asarray(np.maximum(pooled, 0.5)[:, None])


def _with_halves(
    alone: Standing, values: Floats, variances: Floats, natural: Floats, heard: Mask
) -> Standing:
    """Two sites, or two equal camps, hide each other from the median. Test the gap between them."""
    values, count = np.where(heard, values, np.nan), heard.sum(axis=0)
    upper, lower = values > median(values), values < median(values)
    high, low = (np.where(half, values, 0).sum(axis=0) / (count / 2) for half in (upper, lower))
    within = np.nansum((values - np.where(upper, high, low)) ** 2, axis=0) / np.maximum(count - 2, 1)
    gap = np.where(upper, values, np.inf).min(axis=0) - np.where(lower, values, -np.inf).max(axis=0)
    own = np.where(heard, variances, 0).sum(axis=0) / count
    errors = gap / np.sqrt(2 * np.maximum(own + natural**2, within))
    split = heard & (2 * upper.sum(axis=0) == count) & (2 * lower.sum(axis=0) == count) & (errors > _APART)
    camp = np.where(upper, 1.0, -1.0)
    halves = np.where(upper, low, high), camp * errors, _PRIOR_SITES + count - 2, camp
    return Standing(*(np.where(split, new, old) for new, old in zip(halves, alone, strict=True)))
