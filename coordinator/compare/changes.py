"""Sets each site's latest batches against its own earlier ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coordinator.compare.causes import explain
from coordinator.compare.contrasts import FALSE_DISCOVERIES, Contrast, Sign
from coordinator.compare.figures import figures_of
from coordinator.compare.finding import Finding, Picture
from coordinator.compare.layout import Column
from coordinator.compare.measures import measures_of
from coordinator.compare.merging import without_echoes
from coordinator.compare.standing import Standing, chance, stand_out
from coordinator.compare.sums import Rows
from coordinator.compare.wording import Voice

_LATEST = (1, 2, 4, 8)  # batches; an older change has made the site differ as a whole
_FREEDOM = 16


def changes(lines: Sequence[Rows], columns: Sequence[Column]) -> list[Finding]:
    """The clearest change in each site's column."""
    found = [each for latest in _LATEST for each in _since(lines, columns, latest)]
    found.sort(key=lambda each: each.strength)
    return list({(each.site, each.column): each for each in found}.values())


def _since(lines: Sequence[Rows], columns: Sequence[Column], latest: int) -> list[Finding]:
    grown = [each for each in lines if len(each.batches) > latest]
    if not grown:
        return []
    halves = (slice(-latest, None), slice(-latest))
    figures = figures_of(
        [each._replace(batches=each.batches[half]) for half in halves for each in grown], columns
    )
    contrasts: dict[tuple[int, int], Contrast] = {}
    level = FALSE_DISCOVERIES / max(len(lines), 4) / len(_LATEST) / len(columns)
    for measure in measures_of(figures):
        later, earlier = np.split(measure.values, 2)
        variances = np.add(*np.split(measure.variances, 2))
        errors = (later - earlier) / np.sqrt(variances + measure.natural**2)
        # A season moves every site. So where others have grown too, the change must be this site's own.
        among = stand_out(later - earlier, variances, measure.naturals)
        among_errors = np.where(among.camp, np.nan, among.errors)
        errors = np.copysign(np.fmin(np.abs(errors), np.abs(among_errors)), errors) + 0 * errors
        if len(grown) == 2:
            errors[np.abs(errors[::-1]) > np.abs(errors) / 2] = 0
        chances = chance(Standing(earlier, errors, np.full(errors.shape, _FREEDOM), among.camp))
        matters = measure.matters(measure.values, np.concatenate([earlier, later]))[: len(grown)]
        for line, test in np.argwhere(matters & (chances <= level * measure.allowance)).tolist():
            column = int(measure.columns[test])
            contrast = contrasts.setdefault(
                (line, column), Contrast(column, (line,), (line + len(grown),), True)
            )
            contrast.signs.append(Sign(measure.name, int(measure.details[test]), errors[line, test]))
    dates = {each.site: each.batches[-latest].date for each in grown}
    voices = [
        Voice.blaming(site, f"in the rows published since {date}", "before") for site, date in dates.items()
    ]
    found = without_echoes(
        filter(None, (explain(figures, each, voices[line]) for (line, _), each in contrasts.items()))
    )
    return [replace(each, kind="change", picture=_both(each, dates[each.sites[0]])) for each in found]


def _both(finding: Finding, date: str) -> Picture:
    """Only the site's own two lines: later, then earlier."""
    picture = finding.picture
    assert isinstance(picture, Picture)
    own = [line for line, site in enumerate(picture.names) if site == finding.site]
    reach = None if picture.reach is None else picture.reach[own]
    return replace(picture, names=(f"since {date}", "before"), values=picture.values[own], reach=reach)
