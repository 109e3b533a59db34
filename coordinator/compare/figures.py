"""All sites' figures side by side, and what they show each column to be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.compare.estimate import Estimate, Mask, median
from coordinator.compare.layout import Column, is_empty
from coordinator.compare.relations import relations
from coordinator.compare.sums import Numbers, Rows, Sums
from coordinator.compare.units import SD_PER_SPREAD
from protocol.messages.columns import match_key
from protocol.messages.profile import CODES, FORMS, TALLIES

_SMALL_CODES = np.flatnonzero(np.abs(CODES) < 10)


class Shares(NamedTuple):
    """Of one column's filled cells, with a place for each label."""

    labels: Sequence[str] | Sequence[float]
    estimate: Estimate


@dataclass
class Figures:
    """Arrays have a line for each site, and a place for each column."""

    sites: list[str]
    columns: list[str]
    is_number: Mask
    rows: Floats
    cells: Floats  # that are filled
    filled: Estimate
    level: Estimate
    spread: Estimate
    outside: Floats
    negative: Estimate  # the share of the filled cells
    values: dict[int, Shares]  # by tally for a number, and by named value for a category
    rounding: dict[int, Shares]  # by the step that a cell is a multiple of
    pairs: Ints  # columns that go together
    correlation: Estimate  # a place for each pair

    @cached_property
    def usual_shares(self) -> dict[int, Estimate]:
        usual = {column: each.estimate.typical() for column, each in self.values.items()}
        return {column: Estimate(*np.nan_to_num(each)) for column, each in usual.items()}

    def held_by(self, count: int) -> Floats:
        """By column: the share that its commonest `count` values may hold at a typical site."""
        held = np.zeros(len(self.columns))
        for column, (share, noise) in self.usual_shares.items():
            proof = np.full(len(share), 4.0 if self.is_number[column] else 2.5)
            if self.is_number[column]:
                proof[_SMALL_CODES] = 2.5  # few, and likelier than the rest
            real = np.flatnonzero(share > proof * noise)
            value, doubt = self.values[column].estimate.at(real[np.argsort(share[real])[-count:]])
            held[column] = sum(Estimate(value.sum(axis=1), np.sqrt((doubt**2).sum(axis=1))).typical())
        return np.clip(np.nan_to_num(held), 0, 0.99)

    @cached_property
    def commonest(self) -> Floats:
        return self.held_by(1)

    @cached_property
    def is_coded(self) -> Mask:
        """By column: whether it is a category, or a number that is one in all but name."""
        return np.asarray(~self.is_number | (self.held_by(5) > 0.93))

    @cached_property
    def describes_site(self) -> Mask:
        """By column: whether each site has values of its own, as with its name, latitude or staff."""
        found = np.zeros(len(self.columns), bool)
        for column, (_, (share, noise)) in self.values.items():
            known = share[~np.isnan(share).all(axis=1)]
            if (count := len(known)) > 1:
                own = median(np.fmax.reduce(share - 2 * noise, axis=1)[:, None])[0]
                # If a site has but one value, most sites must agree on it. Otherwise half will do.
                agreeing = max(count - max(count // 4, 1) if own > 0.9 else (count + 1) // 2, 2)
                shared = np.sort(known, axis=0)[-agreeing].max()
                found[column] = own > 2.5 * shared + 0.1 and (count > 2 or own > 0.9)
        return found

    @cached_property
    def measurements(self) -> Ints:
        """The numbers that have a level and a spread. One with two values has only their shares."""
        varied = (self.yardstick > 0) & (self.held_by(2) < 0.85) & (self.commonest < 0.75)
        return np.flatnonzero(varied & ~self.describes_site)

    @cached_property
    def is_amount(self) -> Mask:
        """By column: whether it is seldom negative."""
        return self.negative.typical().value < 0.25

    @cached_property
    def is_rough(self) -> Mask:
        """Where the sums are mostly noise, so that level and spread are little more than the schema's."""
        return self.spread.noise > 0.25 * self.spread.value

    @cached_property
    def yardstick(self) -> Floats:
        """By column: about the standard deviation within a site."""
        return np.asarray(SD_PER_SPREAD * median(self.spread.value) / np.sqrt(1 - self.commonest))


def figures_of(lines: Sequence[Rows], columns: Sequence[Column]) -> Figures:
    shape = len(lines), len(columns)
    filled, cells = Estimate.unknown(*shape), np.ones(shape)
    numbers = Numbers(*(Estimate.unknown(*shape, *more) for more in ((), (), (), (TALLIES,), (FORMS,))))
    steps, rows = np.full((*shape, FORMS - 1), np.nan), np.zeros(len(lines))
    named: list[dict[int, tuple[Sequence[str], Estimate]]] = [{} for _ in columns]
    number_places = []
    for line, own in enumerate(lines):
        sums, (at, category_at) = Sums(own), _places(own, columns)
        rows[line], steps[line, at[at >= 0]] = sums.rows, sums.steps[at >= 0]
        number_places.append(at)
        both = np.append(at, category_at)
        cells[line, both[both >= 0]] = sums.cells[both >= 0]
        _put(filled, line, both, sums.filled)
        for whole, part in zip(numbers, sums.numbers(), strict=True):
            _put(whole, line, at, part)
        for place, category, shares in zip(
            category_at, own.schema.categories, sums.categories(), strict=True
        ):
            if place >= 0 and category.values:
                named[place][line] = category.values, shares
        for place, column in enumerate(columns):
            if own.site in column.declared and is_empty(column.declared[own.site]):  # a handful of cells
                filled.value[line, place], filled.noise[line, place] = 0, 5 / sums.rows

    values, rounding = {}, {}
    for place, column in enumerate(columns):
        if column.is_number:
            values[place] = Shares(range(TALLIES), numbers.tallies.at(place))
            rounding[place] = _by_step(steps[:, place], numbers.forms.at(place).at(slice(1, None)))
        elif named[place]:
            values[place] = _by_name(named[place], len(lines))
    return Figures(
        [each.site for each in lines],
        [each.name for each in columns],
        np.array([each.is_number for each in columns], bool),
        rows,
        cells,
        filled,
        numbers.level,
        numbers.spread,
        numbers.outside.value,
        Estimate(1 - numbers.forms.value[..., 0], numbers.forms.noise[..., 0]),
        values,
        rounding,
        *relations(lines, number_places),
    )


def _places(rows: Rows, columns: Sequence[Column]) -> list[Ints]:
    """Where the site's numbers and categories go, or -1 for one that is left out or held as another kind."""
    places = {each.key: place for place, each in enumerate(columns) if rows.site in each.declared}
    return [
        np.array([places.get(match_key(each.name), -1) for each in own], np.int64)
        for own in (rows.schema.numbers, rows.schema.categories)
    ]


def _put(target: Estimate, line: int, places: Ints, estimate: Estimate) -> None:
    for whole, part in zip(target, estimate, strict=True):
        whole[line, places[places >= 0]] = np.broadcast_to(part, estimate.value.shape)[places >= 0]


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
    unnamed = np.isnan(shares.value)
    usual = np.maximum(np.nansum(shares.value, axis=0) / len(named), 1e-9)
    likely = np.minimum(other * usual / (unnamed @ usual)[:, None], 2 * usual)
    value = np.where(unnamed, likely, shares.value)
    return Shares(list(spellings.values()), Estimate(value, shares.noise))
