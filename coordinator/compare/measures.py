"""What is compared between sites. Each measure is put on a scale where sites differ by a steady amount."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.compare.estimate import Estimate, Mask, median
from coordinator.compare.figures import Figures, Shares
from coordinator.compare.standing import Standing, against_none, among_all, stand_out
from coordinator.compare.units import SD_PER_SPREAD
from protocol.messages.profile import CODES, TALLIES

Name = Literal["level", "spread", "missing", "shares", "filler", "rounding", "relation", "swap"]
Matters = Callable[[Floats, Floats], Mask]
Test = Callable[[Floats, Floats, Floats], Standing]

UNKNOWNS = np.flatnonzero((CODES < 1) | (CODES > 8))  # the tallies of what people type for "unknown"
_NATURAL_LEVEL = 0.17
_SOFT = 0.01  # keeps a share's scale from being too steep at none and all


@dataclass(frozen=True)
class Measure:
    """Arrays have a place for each test, and `values` and `variances` a line for each site."""

    name: Name
    columns: Ints
    details: Ints  # the place of the value, step or pair that each test is about
    values: Floats
    variances: Floats  # from sampling and noise
    natural: Floats | float  # the usual standard deviation between sites
    allowance: Floats | float  # each test's part of a column's allowance of false alarms
    matters: Matters  # whether a value is far enough from the usual one to care
    test: Test = stand_out

    @property
    def naturals(self) -> Floats:
        return self.natural * np.ones(len(self.columns))


def measures_of(figures: Figures) -> list[Measure]:
    single = [_level(figures), _spread(figures), _missing(figures), *_values(figures), _rounding(figures)]
    return [each for each in (*single, *_pairs(figures)) if len(each.columns)]


def _level(figures: Figures) -> Measure:
    """In standard deviations within a site. A skewed column's spread grows with its level, so both count."""
    at = figures.measurements
    value, noise = figures.level.at(at)
    noise = np.maximum(noise, figures.is_rough[:, at] * 0.35 * figures.yardstick[at])
    ratio = figures.spread.value[:, at] / median(figures.spread.value[:, at])
    yardstick = figures.yardstick[at] * np.clip(ratio, 1 / 4, 4) ** (_skew(figures) / 2)
    own = SD_PER_SPREAD * figures.spread.value[:, at] / yardstick
    variances = (noise / yardstick) ** 2 + (1.2 + own**2) / 2 / _telling(figures)
    values = np.clip((value - median(value)) / yardstick, -1e9, 1e9)
    return Measure("level", at, at, values, variances, _NATURAL_LEVEL, 0.4, _apart(0.5))


def _spread(figures: Figures) -> Measure:
    """As the logarithm of its ratio to the usual spread."""
    at = figures.measurements
    (value, noise), common, skew = figures.spread.at(at), figures.commonest[at], _skew(figures)
    values = np.log(value / median(value))
    variances = (noise / np.fmax(value, (value - median(value)) / values)) ** 2
    variances += (1.2 + skew) / _telling(figures) / (1 - common)
    variances[:, figures.is_coded[at]] = np.nan  # its shares say it better
    natural = np.sqrt(0.1**2 + (_NATURAL_LEVEL * skew) ** 2 + (0.6 * common**2) ** 2)
    # A drafted scale fails where many cells are equal. So an amount's level must move in step.
    level = figures.level.value[:, at]
    has_size = (np.abs(level) > value / 2) & (np.abs(median(level)) > median(value) / 2)
    in_step = has_size & (np.abs(np.log(level / median(level)) / values - 1) < 0.4)
    trusted = in_step | ~(figures.is_rough[:, at] & figures.is_amount[at])
    return Measure(
        "spread", at, at, values, variances, natural, 0.2, lambda *each: _apart(0.35)(*each) & trusted
    )


def _skew(figures: Figures) -> Floats:
    """By measurement: near 1 for an amount, such as a price, that varies by as much as its own size."""
    at = figures.measurements
    ratio = figures.yardstick[at] / np.abs(median(figures.level.value[:, at]))
    return np.asarray(figures.is_amount[at] * np.fmin(ratio, 1))


def _telling(figures: Figures) -> Floats:
    """Each measurement's cells, or NaN where too few differ from its commonest value to set a scale."""
    cells, common = figures.cells[:, figures.measurements], figures.commonest[figures.measurements]
    return np.where((common > 0.3) & (cells * (1 - common) < 20), np.nan, cells)


def _missing(figures: Figures) -> Measure:
    at = np.arange(len(figures.columns))
    values, variances = _angles(figures.filled, figures.rows[:, None])
    return Measure("missing", at, at, values, variances, 0.12, 0.1, _shares_apart(0.12, 0.45))


def _values(figures: Figures) -> list[Measure]:
    """The share of each value that some site holds often. What it means depends on the other sites."""
    unknown, piled, new, common = (list[tuple[int, int, float]]() for _ in range(4))
    usual_level, piling = median(figures.level.value), np.zeros(len(figures.columns))
    for column, (labels, (value, noise)) in figures.values.items():
        if figures.describes_site[column]:
            continue
        usual, low = figures.usual_shares[column], median(value, low=True)
        most = np.fmax.reduce(value - 3 * noise, axis=0)
        is_smooth = figures.is_number[column] and figures.commonest[column] < 0.2
        is_wild = np.zeros(len(labels), bool)
        if figures.is_number[column]:
            distance = np.abs(CODES[UNKNOWNS] - usual_level[column])
            piling[column] = _piling(value - 3 * noise, usual.value, figures.cells[:, [column]])
            far = distance > max(3 * figures.yardstick[column], 2)
            is_wild[UNKNOWNS] = (far | _lone_negatives(figures, column)) & (low[UNKNOWNS] < 0.2)
        for at in np.flatnonzero(most > np.where(is_wild, 0.015, 0.1)).tolist():
            if is_wild[at]:
                unknown.append((column, at, 0.02))
            elif is_smooth and low[at] < 0.06 + 2 * usual.noise[at]:
                piled.append((column, at, 0.05 / TALLIES))
            elif low[at] < 0.005 + 2 * usual.noise[at]:
                new.append((column, at, 0.1 / len(labels)))
            else:
                common.append((column, at, 0.1 * max(usual.value[at], 1 / len(labels))))

    def measure(
        name: Name, tests: list[tuple[int, int, float]], natural: float, matters: Matters, test: Test
    ) -> Measure:
        naturals = np.hypot(natural, 1.5 * piling[[column for column, *_ in tests]] * (test is not among_all))
        return _of_shares(name, figures, figures.values, tests, naturals, matters, test)

    return [
        measure("filler", unknown, 0.03, _shares_apart(0.02, 0.15, only_more=True), against_none),
        measure("filler", piled, 0.08, _shares_apart(0.15, 0.5, only_more=True), against_none),
        measure("shares", new, 0.15, _shares_apart(0.15, 0.5), stand_out),
        measure("shares", common, 0.17, _shares_apart(0.2, 0.5), among_all),
    ]


def _lone_negatives(figures: Figures, column: int) -> Mask:
    """Which `UNKNOWNS` hold most of a site's negative cells, in a column that has none elsewhere."""
    negative, shares = figures.negative.value[:, [column]], figures.values[column].estimate.value[:, UNKNOWNS]
    return (
        (CODES[UNKNOWNS] < 0)
        & (median(negative, low=True) < 0.02)
        & (shares > 0.01 + negative / 2).any(axis=0)
    )


def _piling(sure: Floats, usual: Floats, cells: Floats) -> float:
    """How far a typical site piles its cells on a value of its own, as it does if its rows come in sets."""
    gaps = _angle(np.clip(sure, 0, 1)) - _angle(np.clip(usual, 0, 1)) - 2 / np.sqrt(cells)
    return float(np.fmax(median(gaps.max(axis=1, keepdims=True), low=True)[0], 0))


def _rounding(figures: Figures) -> Measure:
    tests = [
        (column, at, 0.02)
        for column in figures.measurements.tolist()
        for at in range(len(figures.rounding[column].labels))
        if figures.commonest[column] < 0.4
    ]
    return _of_shares("rounding", figures, figures.rounding, tests, 0.1, _shares_apart(0.25, 0.6), stand_out)


def _pairs(figures: Figures) -> list[Measure]:
    """Two columns that go together: do they still, and is the same one the larger?"""
    at = np.flatnonzero(np.isin(figures.pairs, figures.measurements).all(axis=1))
    (first, second), (value, noise) = figures.pairs[at].T, figures.correlation.at(at)
    usual, cells = median(value), np.minimum(figures.cells[:, first], figures.cells[:, second])
    variances = noise**2 + 1.3 * (1 - np.minimum(usual**2, value**2)) ** 2 / np.where(
        cells < 15, np.nan, cells
    )
    part = 0.08 * min(len(figures.columns) / max(len(at), 1), 2)

    def lost(value: Floats, usual: Floats) -> Mask:
        return (np.abs(usual) > 0.3) & (value / usual < 0.45) & (np.abs(value - usual) > 0.3)

    relation = Measure("relation", first, at, value, variances, 0.06, part, lost)

    # What moves both columns cancels in their difference, so a swap shows even if they are much alike.
    yardstick = np.hypot(figures.yardstick[first], figures.yardstick[second]) / np.sqrt(2)
    one, other, loose = figures.level.at(first), figures.level.at(second), 2 * (1 - usual)
    variances = (np.hypot(one.noise, other.noise) / yardstick) ** 2 + loose / cells
    gaps, total = np.clip((one.value - other.value) / yardstick, -1e9, 1e9), one.value + other.value
    moved = np.abs(total - median(total)) / yardstick  # a swap leaves the sum as it was

    def reversed_(gap: Floats, usual: Floats) -> Mask:
        mirrored = (np.abs(gap + usual) < 0.7 * np.abs(usual)) & (np.abs(gap - usual) > 0.25)
        return np.asarray(mirrored & (moved < np.maximum(np.abs(usual) / 2, 1.5)))

    natural = np.hypot(0.04, 0.15 * np.sqrt(loose))
    return [relation, Measure("swap", first, at, gaps, variances, natural, part / 2, reversed_)]


def _of_shares(
    name: Name,
    figures: Figures,
    shares: dict[int, Shares],
    tests: list[tuple[int, int, float]],
    natural: Floats | float,
    matters: Matters,
    test: Test,
) -> Measure:
    """Each of `tests` is a column, the place of a share, and an allowance."""
    columns, details, allowance = np.reshape(tests, (-1, 3)).T
    columns, details = columns.astype(np.int64), details.astype(np.int64)
    chosen = [shares[column].estimate.at(at) for column, at, _ in tests]
    estimate = Estimate(*np.reshape(chosen, (-1, 2, len(figures.sites))).transpose(1, 2, 0))
    values, variances = _angles(estimate, figures.cells[:, columns])
    enough = (estimate.value * figures.cells[:, columns] > 3.5) | (name != "filler")  # or it is a few slips
    return Measure(
        name,
        columns,
        details,
        values,
        variances,
        natural,
        allowance,
        lambda *each: matters(*each) & enough,
        test,
    )


def _angles(shares: Estimate, counts: Floats) -> tuple[Floats, Floats]:
    """Cohen's h, on which a share's sampling variance is 1 / n. The slope to the median carries noise."""
    share = np.clip(shares.value, 0, 1)
    usual = median(share)
    slope = (_angle(share) - _angle(usual)) / (share - usual)
    flat = np.abs(share - usual) < 1e-3
    slope[flat] = (1 / np.sqrt((share + _SOFT) * (1 - share + _SOFT)))[flat]
    return _angle(share), (shares.noise * slope) ** 2 + 1 / counts


def _angle(share: Floats) -> Floats:
    return np.asarray(2 * np.arcsin(np.sqrt((share + _SOFT) / (1 + 2 * _SOFT))))


def _apart(size: float) -> Matters:
    return lambda value, usual: np.abs(value - usual) >= size


def _shares_apart(points: float, angle: float, only_more: bool = False) -> Matters:
    def matters(value: Floats, usual: Floats) -> Mask:
        gap = value - usual if only_more else np.abs(value - usual)
        return np.asarray((np.abs(np.cos(value) - np.cos(usual)) / 2 >= points) & (gap >= angle))

    return matters
