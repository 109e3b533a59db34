"""Turns one site's noisy sums into figures in the table's own units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.estimate import Estimate
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.profile import FARTHEST, FORMS, TALLIES, steps
from protocol.messages.release import Batch
from protocol.messages.schema import Schema

_FEWEST_CELLS = 5
_SCHEMA_ERROR = 0.45  # in scales: how well a drafted centre and scale stand for the level and spread
_LEAST_SPREAD = 0.02  # in scales


class Rows(NamedTuple):
    """Some or all of a site's batches."""

    site: str
    schema: Schema
    batches: Sequence[Batch]


class Numbers(NamedTuple):
    """Each has a line for each of the site's numbers. Shares are of its filled cells."""

    level: Estimate  # the mean, with far cells pulled in
    spread: Estimate  # the mean distance from the middle, likewise
    outside: Estimate  # -1 or 1 if nearly all cells lie far below or above the declared range, or else 0
    tallies: Estimate
    forms: Estimate


class Sums:
    """A site's profiles added up. A small batch has as much noise as a large one, so it counts for less."""

    def __init__(self, rows: Rows) -> None:
        self._schema, self._profiles = rows.schema, [batch.profile for batch in rows.batches]
        trust = np.array([1 / (1 + each.filled.noise**2 / max(each.weight, 1)) for each in self._profiles])
        self._trust = trust / trust.max()
        self.rows = max(float(self._trust @ [each.weight for each in self._profiles]), 1)
        declared = [(each.centre, each.scale) for each in rows.schema.numbers]
        self._centres, self._scales = np.reshape(declared, (-1, 2)).T
        self.steps = steps(self._scales).T
        count, self._count_noise = self._sum("filled")
        self.filled = Estimate(count / self.rows, self._count_noise / self.rows)
        # Most columns are full. Taking them so keeps this noise out of every other figure.
        full = count >= self.rows - 2.5 * self._count_noise
        self.cells = np.where(full, self.rows, np.maximum(count, 1))
        self._count = np.where(
            full | (count >= np.maximum(_FEWEST_CELLS - 0.5, 2 * self._count_noise)), self.cells, np.nan
        )

    def numbers(self) -> Numbers:
        count, scales = self._count[: len(self._scales)], self._scales
        # A draft pulls the farthest cells in, so a small site's scale is too small and cuts many cells short.
        pulled = np.fmin(DEFAULT_MIN_GROUP / count, 0.5)
        # Where noise has swallowed the count, the schema still says where the cells lie.
        some = np.nan_to_num(count, nan=_FEWEST_CELLS) if self._count_noise else count
        level = _near_schema(self._mean(*self._sum("level"), some), 0)
        distance = _near_schema(self._mean(*self._sum("spread"), some), pulled)
        doubt = np.hypot(distance.noise, np.maximum(distance.value - 0.3, 0) * pulled)
        # The sum is of distances from the declared centre, which a site's later rows may have left.
        squared = np.maximum(1 + distance.value, 0) ** 2 - np.maximum(level.value**2 - 1, 0)
        outside = np.sign(level.value) * (np.abs(level.value) > 0.75 * FARTHEST)
        tallies, noise = self._sum("tallies")
        forms, form_noise = self._sum("forms")
        balance = self._mean(forms.reshape(FORMS, -1).T, form_noise, count[:, None])
        return Numbers(
            Estimate(self._centres + scales * level.value, scales * level.noise),
            Estimate(scales * np.sqrt(np.maximum(squared, _LEAST_SPREAD**2)), scales * doubt),
            Estimate(outside, np.zeros(1)),
            self._mean(tallies.reshape(-1, TALLIES), noise, count[:, None]),
            Estimate((1 + balance.value) / 2, balance.noise / 2),
        )

    def categories(self) -> list[Estimate]:
        """For each, the shares of its named values and then of all others."""
        values, noise = self._sum("values")
        parts = np.split(values, np.cumsum([len(each.values) + 1 for each in self._schema.categories]))
        counts = self._count[len(self._scales) :]
        return [self._mean(part, noise, count) for part, count in zip(parts, counts, strict=False)]

    def _sum(self, name: str) -> tuple[Floats, Floats]:
        sums = [getattr(each, name) for each in self._profiles]
        noise = np.sqrt(np.sum((self._trust * [each.noise for each in sums]) ** 2))
        return self._trust @ np.concatenate([each.values for each in sums]), noise

    def _mean(self, total: Floats, noise: Floats, count: Floats) -> Estimate:
        # The count's noise matters in proportion to the mean, which noise alone must not inflate.
        sure = np.sqrt(np.maximum(total**2 - noise**2, 0)) / count
        return Estimate(total / count, np.nan_to_num(np.hypot(noise, sure * self._count_noise) / count))


def _near_schema(offset: Estimate, expected: Floats | float) -> Estimate:
    """At a small site the public schema says more than the noisy sum, unless the sum contradicts it."""
    value, noise = offset.value - expected, offset.noise
    trust = _SCHEMA_ERROR**2 / (_SCHEMA_ERROR**2 + noise**2)
    trust[np.abs(value) > 3.5 * np.hypot(noise, _SCHEMA_ERROR)] = 1
    return Estimate(expected + value * trust, noise * np.sqrt(trust))
