"""Keeps the differences that neither chance nor the natural variety of sites explains."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.figures import Figures
from coordinator.compare.measures import Measure, Name
from coordinator.compare.standing import Standing, chance

FALSE_DISCOVERIES = 0.2  # a ceiling: most false alarms are also too small to matter


class Sign(NamedTuple):
    """One test that a site failed."""

    name: Name
    detail: int
    errors: float  # positive if the figure is higher here


@dataclass
class Contrast:
    """All that sets the lines `here` of some figures apart from the lines `there`, in one column."""

    column: int
    here: tuple[int, ...]
    there: tuple[int, ...]
    blames: bool
    signs: list[Sign] = field(default_factory=list)

    @property
    def strength(self) -> float:
        return max(abs(sign.errors) for sign in self.signs)

    def turned(self) -> "Contrast":
        signs = [each._replace(errors=-each.errors) for each in self.signs]
        return Contrast(self.column, self.there, self.here, self.blames, signs)

    def sign(self, name: Name) -> Sign | None:
        return max(
            (each for each in self.signs if each.name == name),
            key=lambda each: abs(each.errors),
            default=None,
        )


class Tested(NamedTuple):
    measure: Measure
    standing: Standing
    chances: Floats  # of so large a gap in any test of a clean site; infinite where it is too small to matter


def tested(measure: Measure, columns: int) -> Tested:
    standing = measure.test(measure.values, measure.variances, measure.naturals)
    chances = chance(standing) * columns / measure.allowance
    return Tested(
        measure, standing, np.where(measure.matters(measure.values, standing.usual), chances, np.inf)
    )


def alarm_level(tests: Sequence[Tested], sites: int) -> float:
    """Benjamini and Hochberg's level over the sites, each of which is judged by its worst test."""
    worst = np.sort(np.min([np.full(sites, np.inf), *(each.chances.min(axis=1) for each in tests)], axis=0))
    levels = FALSE_DISCOVERIES * np.arange(1, sites + 1) / max(sites, 4)
    # However many sites are at fault, a clean one is blamed as seldom as if a quarter were.
    return float(min(levels[worst <= levels].max(initial=levels[0]), FALSE_DISCOVERIES / 4))


def contrasts_of(figures: Figures, tests: Sequence[Tested]) -> list[Contrast]:
    """A relation is put down to the column that has lost most of its partners."""
    level = alarm_level(tests, len(figures.sites))
    found: dict[tuple[int, tuple[int, ...]], Contrast] = {}
    for measure, standing, chances in tests:
        for line, test in np.argwhere(chances <= level).tolist():
            column, camps = int(measure.columns[test]), standing.camp[:, test]
            here: tuple[int, ...] = (line,)
            there = tuple(other for other in range(len(camps)) if other != line)
            if camps[line]:
                here, there = (tuple(np.flatnonzero(camps == side).tolist()) for side in (1, -1))
                if (column, there) in found:
                    here, there = there, here
            if measure.name == "relation":
                column = _loosest(figures, measure, standing, line, test)
            contrast = found.setdefault((column, here), Contrast(column, here, there, not camps[line]))
            errors = standing.errors[line, test] * (1 if line in here else -1)
            contrast.signs.append(Sign(measure.name, int(measure.details[test]), errors))
    return list(found.values())


def _loosest(figures: Figures, measure: Measure, standing: Standing, line: int, test: int) -> int:
    pairs = figures.pairs[measure.details]
    lost = np.nan_to_num(-standing.errors[line] * np.sign(standing.usual[line]))
    # A partner that is kept speaks for a column, as one that is lost speaks against it.
    whole = np.nan_to_num(
        np.abs(standing.usual[line]) / np.sqrt(measure.variances[line] + measure.natural**2)
    )
    evidence = lost - whole / 2
    return int(max(pairs[test], key=lambda column: evidence[(pairs == column).any(axis=1)].sum()))
