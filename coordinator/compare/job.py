"""Sets each site's release against the others'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.causes import explain
from coordinator.compare.changes import changes
from coordinator.compare.contrasts import Contrast, contrasts_of, tested
from coordinator.compare.figures import Figures, figures_of
from coordinator.compare.finding import KINDS, Finding, Picture
from coordinator.compare.layout import line_up
from coordinator.compare.measures import measures_of
from coordinator.compare.merging import merged, without_echoes
from coordinator.compare.pictures import overview
from coordinator.compare.sums import Rows
from coordinator.compare.wording import Voice
from protocol.errors import InputError
from protocol.listing import some_of
from protocol.messages.columns import match_key
from protocol.messages.release import Release

_OF_PAIRS = ("relation", "swap")
_WIDEST_DOUBT = 0.1  # the standard error of a share, beyond which a site is too small for most tests


@dataclass(frozen=True)
class Survey:
    """`sites` are those that have published rows. They are the lines of `errors` and of each picture."""

    findings: list[Finding]
    sites: list[str]
    columns: list[str]
    overview: list[Picture]  # by column
    errors: Floats  # by site and column: the largest gap that would matter, in standard errors
    small: list[str]
    labels: dict[str, str]  # the columns that are not compared, and why


def survey(
    releases: Mapping[str, Release], ignore: Sequence[str] = (), optional: Sequence[str] = ()
) -> Survey:
    """It is no finding if a site lacks a column in `optional`."""
    lines = [Rows(site, each.declared, each.batches) for site, each in releases.items() if each.rows]
    if len(lines) < 2:
        empty = [site for site, each in releases.items() if not each.rows]
        raise InputError(f"compare needs two sites with rows, and there are too few at {some_of(empty)}.")
    schemas = {each.site: each.schema for each in lines}
    layout = line_up(schemas, set(map(match_key, ignore)), set(map(match_key, optional)))
    if not layout.columns:
        left = "; ".join(f"{name}: {note}" for name, note in list(layout.labels.items())[:10])
        raise InputError(f"No column is left to compare. {left}".strip())
    with np.errstate(all="ignore"):  # NaN stands for unknown throughout
        figures = figures_of(lines, layout.columns)
        tests = [tested(each, len(figures.columns)) for each in measures_of(figures)]
        causes = (_cause(figures, each) for each in contrasts_of(figures, tests))
        # What a schema states is surer than what is measured, and a date says more than a difference.
        stated = layout.findings + changes(lines, layout.columns)
        findings = merged(figures, stated, without_echoes(filter(None, causes)))
        pictures = [overview(figures, column) for column in range(len(figures.columns))]
    errors = np.zeros(figures.cells.shape)
    for measure, standing, chances in (each for each in tests if each.measure.name not in _OF_PAIRS):
        gaps = np.where(np.isfinite(chances), np.nan_to_num(np.abs(standing.errors)), 0)
        np.maximum.at(errors.T, measure.columns, gaps.T)
    own = {figures.columns[at]: "describes the site" for at in np.flatnonzero(figures.describes_site)}
    return Survey(
        findings, figures.sites, figures.columns, pictures, errors, _small(figures), layout.labels | own
    )


def _cause(figures: Figures, contrast: Contrast) -> Finding | None:
    """Of two halves, either may be the one with the fault."""
    ways = [contrast] if contrast.blames else [contrast, contrast.turned()]
    found = filter(None, (explain(figures, each, _voice(figures, each)) for each in ways))
    return min(found, key=lambda each: KINDS.index(each.kind), default=None)


def _voice(figures: Figures, contrast: Contrast) -> Voice:
    here, there = ([figures.sites[line] for line in side] for side in (contrast.here, contrast.there))
    return Voice.blaming(here[0]) if contrast.blames else Voice.between(here, there)


def _small(figures: Figures) -> list[str]:
    doubts = np.hypot(np.median(figures.filled.noise, axis=1), 0.5 / np.sqrt(figures.rows))
    return [site for site, doubt in zip(figures.sites, doubts, strict=True) if doubt > _WIDEST_DOUBT]
