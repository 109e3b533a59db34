"""What is compared between sites. Each measure is put on a scale where sites differ by a steady amount."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.compare.figures import SD_PER_SPREAD, Estimate, Figures
from coordinator.compare.standing import Mask, Standing, against_none, median, stand_out
from protocol.messages.profile import CODES, TALLIES

Name = Literal["level", "spread", "missing", "shares", "filler", "rounding", "relation", "swap"]

_MOSTLY_ONE_VALUE = 0.8  # such a column's level and spread say more about its schema than its cells
_SOFT = 0.01  # keeps a share's scale from being too steep at none and all
_UNKNOWNS = np.flatnonzero((CODES < 1) | (CODES > 8))  # the tallies of what people type for "unknown"


@dataclass(frozen=True)
class Measure:
    """Arrays have a place for each test, and `values` and `variances` a line for each site."""

    name: Name
    columns: Ints
    details: Ints  # the place of the value, step or pair that each test is about
    values: Floats
    variances: Floats  # from sampling and noise
    natural: Floats  # the usual standard deviation between sites
    allowance: Floats  # each test's part of a column's allowance of false alarms
    matters: Callable[[Floats, Floats], Mask]  # whether a value is far enough from the usual one to care
    test: Callable[[Floats, Floats, Floats], Standing] = stand_out


def measures_of(figures: Figures) -> list[Measure]:
    measures = [level(figures), _spread(figures), _missing(figures), *_values(figures), _rounding(figures)]
    return [each for each in (*measures, *_pairs(figures)) if len(each.columns)]


def level(figures: Figures) -> Measure:
    """In standard deviations within a site."""
    at = _varied(figures)
    (value, noise), yardstick = figures.level.at(at), figures.yardstick[at]
    own = (SD_PER_SPREAD * figures.spread.value[:, at] / yardstick) ** 2
    variances = (noise / yardstick) ** 2 + (1.2 + own) / 2 / figures.cells[:, at]
    values = np.clip((value - median(value)) / yardstick, -1e9, 1e9)
    return _measure("level", at, at, values, variances, 0.17, 0.4, _apart(0.5))


def _spread(figures: Figures) -> Measure:
    at = _varied(figures)
    (value, noise), common, cells = figures.spread.at(at), figures.commonest[at], figures.cells[:, at]
    values = np.log(value / median(value))
    variances = (noise / np.fmax(value, (value - median(value)) / values)) ** 2 + 1.2 / cells / (1 - common)
    variances[cells < 10] = np.nan
    return _measure("spread", at, at, values, variances, np.hypot(0.1, 0.6 * common**2), 0.2, _apart(0.35))


def _missing(figures: Figures) -> Measure:
    at = np.arange(len(figures.columns))
    values, variances = _angles(figures.filled, figures.rows[:, None])
    return _measure("missing", at, at, values, variances, 0.12, 0.1, _shares_apart(0.12, 0.45))


def _values(figures: Figures) -> list[Measure]:
    """A value that most sites have is compared. One that most sites lack is a filler or a new code."""
    usual_level = median(figures.level.value)
    common, new, unknown = [], [], []
    for column, (labels, (value, noise)) in figures.values.items():
        usual, low = figures.usual_shares[column], median(value, low=True)
        sure = np.fmax.reduce(value - 3 * noise, axis=0)
        is_number = column in figures.rounding
        held = np.fmax.reduce(value - noise, axis=1)
        # Each site has values of its own, as in a column of its name or its latitude.
        if median(held[:, None])[0] > 2.5 * np.fmax(low, 0).max() + 0.1 and len(value) > 2:
            continue
        if not is_number and np.nansum(np.fmin(value[0], value[-1])) < 0.1 and len(labels) == len(value):
            continue
        far = np.zeros(len(labels), bool)
        if is_number:
            distance = np.abs(CODES[_UNKNOWNS] - usual_level[column])
            far[_UNKNOWNS] = (distance > 3 * figures.yardstick[column]) & (low[_UNKNOWNS] < 0.2)
        rare = ~far & (low < 0.06 + 2 * noise.mean()) & (figures.commonest[column] < 0.2) & is_number
        unknown += [(column, at, 0.01) for at in np.flatnonzero(far & (sure > 0.015))]
        new += [(column, at, 0.05 / TALLIES) for at in np.flatnonzero(rare & (sure > 0.1))]
        common += [
            (column, at, 0.1 * max(usual[at], 1 / len(labels)))
            for at in np.flatnonzero(~far & ~rare & (sure > 0.1))
        ]

    def measure(
        name: Name, tests: list[tuple[int, Any, float]], natural: float, size: tuple[float, float]
    ) -> Measure:
        columns, details, allowance = np.array(tests).reshape(-1, 3).T
        columns, details = columns.astype(np.int64), details.astype(np.int64)
        shares = _gathered([figures.values[c].estimate.at(at) for c, at, _ in tests], figures)
        values, variances = _angles(shares, figures.cells[:, columns])
        if name == "shares":
            return _measure(
                name, columns, details, values, variances, natural, allowance, _shares_apart(*size)
            )
        apart, enough = _shares_apart(*size), shares.value * figures.cells[:, columns] > 3.5
        return _measure(
            name, columns, details, values, variances, natural, allowance,
            lambda value, usual: apart(value, usual) & (value > usual) & enough, against_none,
        )  # fmt: skip

    return [
        measure("shares", common, 0.15, (0.15, 0.5)),
        measure("filler", new, 0.08, (0.15, 0.5)),
        measure("filler", unknown, 0.03, (0.02, 0.15)),
    ]


def _rounding(figures: Figures) -> Measure:
    tests = [
        (column, at)
        for column, shares in figures.rounding.items()
        for at in range(len(shares.labels))
        if figures.commonest[column] < 0.4
    ]
    columns, details = np.array(tests, np.int64).reshape(-1, 2).T
    shares = _gathered([figures.rounding[column].estimate.at(at) for column, at in tests], figures)
    values, variances = _angles(shares, figures.cells[:, columns])
    return _measure("rounding", columns, details, values, variances, 0.1, 0.02, _shares_apart(0.25, 0.6))


def _pairs(figures: Figures) -> list[Measure]:
    """Two columns that go together: do they still, and is the same one the larger?"""
    assert figures.correlation
    at = np.flatnonzero(np.isin(figures.pairs, _varied(figures)).all(axis=1))
    (first, second), (value, noise) = figures.pairs[at].T, figures.correlation.at(at)
    usual, cells = median(value), np.minimum(figures.cells[:, first], figures.cells[:, second])
    variances = noise**2 + 1.3 * (1 - np.minimum(usual**2, value**2)) ** 2 / np.where(
        cells < 15, np.nan, cells
    )
    part = 0.08 * min(len(figures.columns) / max(len(at), 1), 2)
    relation = _measure(
        "relation", first, at, value, variances, 0.06, part,
        lambda value, usual: (np.abs(usual) > 0.3) & (value / usual < 0.45) & (np.abs(value - usual) > 0.3),
    )  # fmt: skip

    # What moves both columns cancels in their difference, so a swap shows even if they are much alike.
    yardstick = np.hypot(figures.yardstick[first], figures.yardstick[second]) / np.sqrt(2)
    one, other, loose = figures.level.at(first), figures.level.at(second), 2 * (1 - usual)
    variances = (np.hypot(one.noise, other.noise) / yardstick) ** 2 + loose / cells
    swap = _measure(
        "swap", first, at, np.clip((one.value - other.value) / yardstick, -1e9, 1e9), variances,
        np.hypot(0.04, 0.15 * np.sqrt(loose)), part / 2,
        lambda value, usual: (np.abs(value + usual) < 0.7 * np.abs(usual)) & (np.abs(value - usual) > 0.25),
    )  # fmt: skip
    return [relation, swap]


def _measure(
    name: Name,
    columns: Ints,
    details: Ints,
    values: Floats,
    variances: Floats,
    natural: Floats | float,
    allowance: Floats | float,
    matters: Callable[[Floats, Floats], Mask],
    test: Callable[[Floats, Floats, Floats], Standing] = stand_out,
) -> Measure:
    ones = np.ones(len(columns))
    return Measure(name, columns, details, values, variances, natural * ones, allowance * ones, matters, test)


def _varied(figures: Figures) -> Ints:
    """The numbers that vary within a site. A spread that is tiny at most sites is a constant's."""
    own = [
        np.fmax.reduce(figures.values[column].estimate.value - figures.values[column].estimate.noise, axis=1)
        if column in figures.values
        else np.zeros(len(figures.sites))
        for column in range(len(figures.columns))
    ]
    most = np.fmax(figures.commonest, median(np.reshape(own, (-1, len(figures.sites))).T, low=True))
    return np.flatnonzero((figures.yardstick > 0) & (most < _MOSTLY_ONE_VALUE))


def _gathered(tests: list[Estimate], figures: Figures) -> Estimate:
    return Estimate(*np.reshape(tests, (-1, 2, len(figures.sites))).transpose(1, 2, 0))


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


def _apart(size: float) -> Callable[[Floats, Floats], Mask]:
    return lambda value, usual: np.abs(value - usual) >= size


def _shares_apart(points: float, angle: float) -> Callable[[Floats, Floats], Mask]:
    return lambda value, usual: (
        (np.abs(np.cos(value) - np.cos(usual)) / 2 >= points) & (np.abs(value - usual) >= angle)
    )
