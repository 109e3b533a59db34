"""Turns the sites' noisy sums into figures in the table's own units, each with its noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.compare.layout import Column, is_empty
from coordinator.compare.standing import median
from protocol.messages.columns import match_key
from protocol.messages.profile import FORMS, TALLIES, steps
from protocol.messages.release import Batch
from protocol.messages.schema import Schema

SD_PER_SPREAD = 1.25  # for a Gaussian
_FEWEST_CELLS = 5
_SCHEMA_ERROR = 0.35  # in scales: how well a drafted centre and scale stand for the level and spread
_LEAST_SPREAD = 0.02  # in scales
_PAIRS_A_COLUMN = 4
_LEAST_CORRELATION = 0.2


class Rows(NamedTuple):
    """Some or all of a site's batches."""

    site: str
    schema: Schema
    batches: Sequence[Batch]


class Estimate(NamedTuple):
    """A line for each site. NaN is unknown."""

    value: Floats
    noise: Floats

    @classmethod
    def unknown(cls, *shape: int) -> "Estimate":
        return cls(np.full(shape, np.nan), np.zeros(shape))

    def at(self, *places: object) -> "Estimate":
        index: tuple[slice, ...] = (slice(None), *places)  # type: ignore[arg-type]
        return Estimate(self.value[index], self.noise[index])


class Shares(NamedTuple):
    """Of one column's filled cells, with a place for each label."""

    labels: Sequence[str] | Sequence[float]
    estimate: Estimate


@dataclass
class Figures:
    """Arrays have a line for each site, and a place for each column."""

    sites: list[str]
    columns: list[str]
    rows: Floats
    filled: Estimate
    level: Estimate  # the mean, with far cells pulled in
    spread: Estimate  # the mean distance from the centre, likewise
    # Shares by tally for a number, and by named value for a category.
    values: dict[int, Shares] = field(default_factory=dict)
    rounding: dict[int, Shares] = field(default_factory=dict)  # by the step that a cell is a multiple of
    pairs: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))  # columns that go together
    correlation: Estimate | None = None  # a place for each pair

    @cached_property
    def cells(self) -> Floats:
        return np.asarray(np.maximum(self.rows[:, None] * self.filled.value, 1))

    @cached_property
    def usual_shares(self) -> dict[int, Floats]:
        return {column: np.nan_to_num(median(each.estimate.value)) for column, each in self.values.items()}

    @cached_property
    def commonest(self) -> Floats:
        """By column: the share that one value is sure to hold at most sites."""
        shares = np.zeros(len(self.columns))
        for column, usual in self.usual_shares.items():
            noise = self.values[column].estimate.noise
            shares[column] = (usual - 3 * noise.mean(axis=0) / np.sqrt(len(noise))).max(initial=0)
        return np.clip(shares, 0, 0.99)

    @cached_property
    def yardstick(self) -> Floats:
        """By column: about the standard deviation within a site."""
        return np.asarray(SD_PER_SPREAD * median(self.spread.value) / np.sqrt(1 - self.commonest))


def figures_of(lines: Sequence[Rows], columns: Sequence[Column]) -> Figures:
    shape = len(lines), len(columns)
    filled, level, spread = (Estimate.unknown(*shape) for _ in range(3))
    found = Figures(
        [each.site for each in lines],
        [each.name for each in columns],
        np.zeros(shape[0]),
        filled,
        level,
        spread,
    )
    places = {match_key(each.name): place for place, each in enumerate(columns)}
    tallies, forms = Estimate.unknown(*shape, TALLIES), Estimate.unknown(*shape, FORMS - 1)
    round_steps = np.full((*shape, FORMS - 1), np.nan)
    named: list[dict[int, tuple[Sequence[str], Estimate]]] = [{} for _ in columns]
    number_places = []
    for line, rows in enumerate(lines):
        sums, numbers = _Sums(rows), rows.schema.numbers
        found.rows[line] = sums.weight
        # Where each of the site's own columns goes, or -1 if it is left out or held as another kind.
        goes = np.array(
            [places.get(match_key(each.name), -1) for each in numbers + rows.schema.categories], np.int64
        )
        goes[[place < 0 or rows.site not in columns[place].declared for place in goes]] = -1
        number_places.append(goes[: len(numbers)])
        _put(found.filled, line, goes, sums.filled)
        for target, estimate in zip(
            (found.level, found.spread, tallies, forms), sums.of_numbers(), strict=True
        ):
            _put(target, line, number_places[-1], estimate)
        round_steps[line, number_places[-1][number_places[-1] >= 0]] = sums.steps[number_places[-1] >= 0]
        for place, each, shares in zip(
            goes[len(numbers) :], rows.schema.categories, sums.of_categories(), strict=True
        ):
            if place >= 0 and each.values:
                named[place][line] = each.values, shares
    for place, column in enumerate(columns):
        for line, site in enumerate(found.sites):
            if site in column.declared and is_empty(column.declared[site]):  # a handful of cells at most
                found.filled.value[line, place], found.filled.noise[line, place] = 0, 5 / found.rows[line]
        if column.is_number:
            found.values[place] = Shares(range(TALLIES), tallies.at(place))
            found.rounding[place] = _by_step(round_steps[:, place], forms.at(place))
        elif named[place]:
            found.values[place] = _by_name(named[place], len(lines))
    _correlate(found, lines, number_places)
    return found


def _put(target: Estimate, line: int, places: Ints, estimate: Estimate) -> None:
    for whole, part in zip(target, estimate, strict=True):
        whole[line, places[places >= 0]] = np.broadcast_to(part, estimate.value.shape)[places >= 0]


class _Sums:
    """One site's profiles added up. A small batch has as much noise as a large one, so it counts for less."""

    def __init__(self, rows: Rows) -> None:
        self.schema, self.profiles = rows.schema, [batch.profile for batch in rows.batches]
        trust = np.array([1 / (1 + each.filled.noise**2 / max(each.weight, 1)) for each in self.profiles])
        self.trust = trust / trust.max()
        self.weight = max(float(self.trust @ [each.weight for each in self.profiles]), 1)
        self.centres, self.scales = (
            np.array([(each.centre, each.scale) for each in self.schema.numbers]).reshape(-1, 2).T
        )
        self.steps = steps(self.scales).T
        count, self.count_noise = self._sum("filled")
        self.filled = Estimate(count / self.weight, self.count_noise / self.weight)
        # Most columns are full. Taking them so keeps this noise out of every other figure.
        count = np.where(count >= self.weight - 2.5 * self.count_noise, self.weight, count)
        self.count = np.where(count >= np.maximum(_FEWEST_CELLS - 0.5, 2 * self.count_noise), count, np.nan)

    def of_numbers(self) -> tuple[Estimate, Estimate, Estimate, Estimate]:
        """Level, spread, tallies and rounding."""
        count = self.count[: len(self.scales)]
        level, spread = (_near_schema(self._mean(*self._sum(name), count)) for name in ("level", "spread"))
        tallies, noise = self._sum("tallies")
        forms, form_noise = self._sum("forms")
        balance = self._mean(forms.reshape(FORMS, -1)[1:].T, form_noise, count[:, None])
        return (
            Estimate(self.centres + self.scales * level.value, self.scales * level.noise),
            Estimate(self.scales * np.maximum(1 + spread.value, _LEAST_SPREAD), self.scales * spread.noise),
            self._mean(tallies.reshape(-1, TALLIES), noise, count[:, None]),
            Estimate((1 + balance.value) / 2, balance.noise / 2),
        )

    def of_categories(self) -> list[Estimate]:
        values, noise = self._sum("values")
        parts = np.split(values, np.cumsum([len(each.values) + 1 for each in self.schema.categories]))
        counts = self.count[len(self.scales) :]
        return [self._mean(part, noise, count) for part, count in zip(parts, counts, strict=False)]

    def _sum(self, name: str) -> tuple[Floats, Floats]:
        sums = [getattr(each, name) for each in self.profiles]
        noise = np.sqrt(np.sum((self.trust * [each.noise for each in sums]) ** 2))
        return self.trust @ np.concatenate([each.values for each in sums]), noise

    def _mean(self, total: Floats, noise: Floats, count: Floats) -> Estimate:
        # The count's noise matters in proportion to the mean, which noise alone must not inflate.
        sure = np.sqrt(np.maximum(total**2 - noise**2, 0)) / count
        return Estimate(total / count, np.nan_to_num(np.hypot(noise, sure * self.count_noise) / count))


def _near_schema(offset: Estimate) -> Estimate:
    """At a small site the public schema says more than the noisy sum, unless the sum contradicts it."""
    value, noise = offset
    trust = _SCHEMA_ERROR**2 / (_SCHEMA_ERROR**2 + noise**2)
    trust[np.abs(value) > 3.5 * np.hypot(noise, _SCHEMA_ERROR)] = 1
    return Estimate(value * trust, noise * np.sqrt(trust))


def _by_step(own_steps: Floats, shares: Estimate) -> Shares:
    """Sites of different scales count multiples of different steps."""
    known = ~np.isnan(own_steps)
    _, first, places = np.unique(np.log10(own_steps[known]).round(3), return_index=True, return_inverse=True)
    aligned = Estimate.unknown(len(own_steps), len(first))
    for whole, part in zip(aligned, shares, strict=True):
        whole[np.nonzero(known)[0], places] = part[known]
    return Shares(own_steps[known][first].tolist(), aligned)


def _by_name(named: dict[int, tuple[Sequence[str], Estimate]], lines: int) -> Shares:
    spellings = {match_key(value): value for values, _ in reversed(named.values()) for value in values}
    places = {key: place for place, key in enumerate(spellings)}
    shares, other = Estimate.unknown(lines, len(places)), np.full((lines, 1), np.nan)
    for line, (values, own) in named.items():
        at = [places[match_key(value)] for value in values]
        other[line], shares.noise[line] = own.value[-1], own.noise[-1]
        shares.value[line, at], shares.noise[line, at] = own.value[:-1], own.noise[:-1]
    # A value that a site does not name may be among its others, so it gets the benefit of that doubt.
    rest = np.minimum(
        other, np.nan_to_num(median(np.where(np.isnan(other), np.nan, np.nan_to_num(shares.value))))
    )
    return Shares(
        list(spellings.values()), shares._replace(value=np.where(np.isnan(shares.value), rest, shares.value))
    )


def _correlate(found: Figures, lines: Sequence[Rows], number_places: Sequence[Ints]) -> None:
    """Only each column's closest partners are kept, since a weak relation cannot be missed."""
    size = len(found.columns)
    total, weight = np.zeros((2, size, size))
    for rows, places in zip(lines, number_places, strict=True):
        value, noise = _correlations(rows, places, size)
        trust = np.where(np.isnan(value), 0, 1 / (noise**2 + 0.02))
        total, weight = total + trust * np.nan_to_num(value), weight + trust
    strength = np.abs(total) / np.maximum(weight, 1e-9) * (1 - np.eye(size))
    least = np.sort(strength, axis=1)[:, -_PAIRS_A_COLUMN:][:, :1]
    close = strength >= np.maximum(least, _LEAST_CORRELATION)
    found.pairs = np.argwhere(np.triu(close | close.T))
    found.correlation = Estimate.unknown(len(lines), len(found.pairs))
    for line, (rows, places) in enumerate(zip(lines, number_places, strict=True)):
        for whole, part in zip(found.correlation, _correlations(rows, places, size), strict=True):
            whole[line] = part[*found.pairs.T]


def _correlations(rows: Rows, places: Ints, size: int) -> Estimate:
    rows = rows._replace(batches=[each for each in rows.batches if each.mixture.covariance.size])
    if not rows.batches:
        return Estimate.unknown(size, size)
    mixtures = [batch.mixture for batch in rows.batches]
    trust = np.array(
        [
            1 / (1 / max(each.rows, 1) + np.square(each.mixture.noise).sum() / max(places.size, 1) ** 2)
            for each in rows.batches
        ]
    )
    trust /= trust.sum()
    covariance = np.tensordot(trust, [each.covariance for each in mixtures], 1)
    noise = np.sqrt(np.tensordot(trust**2, [each.noise**2 for each in mixtures], 1))
    variances = np.diag(covariance)
    deviations = np.sqrt(np.where(variances > np.maximum(2 * np.diag(noise), 1e-4), variances, np.nan))
    scale = np.outer(deviations, deviations)
    own = np.clip(covariance / scale, -1, 1)
    result, kept = Estimate.unknown(size, size), np.flatnonzero(places >= 0)
    for whole, part in zip(result, (own, np.nan_to_num(noise / scale * np.sqrt(1 + own**2))), strict=True):
        whole[np.ix_(places[kept], places[kept])] = part[np.ix_(kept, kept)]
    return result
