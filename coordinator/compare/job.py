"""The job: ask each site for its release, and compare them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.causes import explain, voice_of
from coordinator.compare.changes import changes
from coordinator.compare.contrasts import contrasts_of, tested
from coordinator.compare.figures import Figures, Rows, figures_of
from coordinator.compare.finding import Finding
from coordinator.compare.layout import line_up
from coordinator.compare.measures import measures_of
from protocol.errors import InputError
from protocol.listing import some_of
from protocol.messages.columns import match_key
from protocol.messages.release import Release

_WIDEST_DOUBT = 0.1  # the standard error of a share, beyond which a site is too small for most tests


@dataclass(frozen=True)
class Survey:
    """`sites` are those that have published rows. They are the lines of `errors` and of each picture."""

    findings: list[Finding]
    sites: list[str]
    columns: list[str]
    errors: (
        Floats  # by site and column: the largest gap that would matter, in standard errors; NaN if untested
    )
    small: list[str]
    labels: dict[str, str]  # the columns that are not compared, and why


def survey(
    releases: Mapping[str, Release], ignore: Sequence[str] = (), optional: Sequence[str] = ()
) -> Survey:
    lines = [Rows(site, each.declared, each.batches) for site, each in releases.items() if each.rows]
    if len(lines) < 2:
        empty = [site for site, each in releases.items() if not each.rows]
        raise InputError(
            f"compare needs two sites with rows, and there are too few at {some_of(empty)}."
            if empty and len(releases) > 1
            else "compare needs two sites or more. If one table holds them all, pass --site COLUMN."
        )
    layout = line_up({each.site: each.schema for each in lines}, set(map(match_key, ignore)))
    if not layout.columns:
        left = "; ".join(f"{name}: {note}" for name, note in list(layout.labels.items())[:10])
        raise InputError(f"No column is left to compare. {left}".strip())
    with np.errstate(all="ignore"):  # NaN stands for unknown throughout
        figures = figures_of(lines, layout.columns)
        tests = [
            tested(each, each.test(each.values, each.variances, each.natural), len(figures.columns))
            for each in measures_of(figures)
        ]
        contrasts = contrasts_of(figures, tests)
        measured = explain(figures, [(each, voice_of(figures, each)) for each in contrasts])
        changed = changes(lines, layout.columns)
    errors = 0 * figures.filled.value
    for measure, standing, chances in tests:
        gaps = np.where(np.isfinite(chances), np.nan_to_num(np.abs(standing.errors)), 0)
        np.maximum.at(errors.T, measure.columns, gaps.T)
    findings = _one_each(layout.findings, changed, measured)
    return Survey(findings, figures.sites, figures.columns, errors, _small(figures), layout.labels)


def _one_each(declared: list[Finding], changed: list[Finding], measured: list[Finding]) -> list[Finding]:
    """What a schema states is surer than what is measured, and a date says more than a difference."""
    found: dict[tuple[str | None, str], Finding] = {}
    for each in (*declared, *changed, *measured):
        first = found.setdefault((each.site, each.column), each)
        if first.kind == "unit" and not first.picture:
            found[each.site, each.column] = replace(first, picture=each.picture)
    return sorted(found.values(), key=lambda each: each.rank)


def _small(figures: Figures) -> list[str]:
    doubts = np.hypot(np.median(figures.filled.noise, axis=1), 0.5 / np.sqrt(figures.rows))
    return [site for site, doubt in zip(figures.sites, doubts, strict=True) if doubt > _WIDEST_DOUBT]
