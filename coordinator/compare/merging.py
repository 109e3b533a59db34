"""Leaves one finding for each fault."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from coordinator.compare.estimate import median
from coordinator.compare.figures import Figures
from coordinator.compare.finding import KINDS, Finding, Picture
from protocol.listing import some_of

_FEWEST_MERGED = 3  # two alike may well be two faults
_CLOSE_CORRELATION = 0.4
_CLOSE_SHARE = 0.1


def without_echoes(findings: Iterable[Finding]) -> list[Finding]:
    """A column's fault also upsets its relations, and a swap shows in two columns."""
    kept: list[Finding] = []
    explained: dict[str, set[str | None]] = defaultdict(set)  # by column: sites, or None for two halves
    for each in sorted(findings, key=lambda each: (KINDS.index(each.kind), -each.strength)):
        columns = (each.column, *each.other_columns)
        earlier = set().union(*(explained[column] for column in columns))
        if not (earlier if each.site is None else earlier & {None, each.site}):
            kept.append(each)
            for column in columns if each.kind == "swap" else columns[:1]:
                explained[column].add(each.site)
    return kept


def merged(figures: Figures, stated: list[Finding], measured: list[Finding]) -> list[Finding]:
    """Strongest first. In one site's column, the first of `stated` prevails, and borrows a picture."""
    found: dict[tuple[str | None, str], Finding] = {}
    for each in (*stated, *measured):
        first = found.setdefault((each.site, each.column), each)
        if first.kind == each.kind == "unit" and isinstance(each.picture, Picture):
            found[each.site, each.column] = replace(first, picture=each.picture)
    by_site = defaultdict(list)
    for each in sorted(found.values(), key=lambda each: each.rank):
        by_site[each.site, each.sites, each.kind].append(each)
    close = figures.pairs[np.abs(median(figures.correlation.value)) > _CLOSE_CORRELATION]
    partners = {frozenset(figures.columns[at] for at in pair) for pair in close.tolist()}
    joined = (each for own in by_site.values() for group in _groups(own, partners) for each in _joined(group))
    return sorted(joined, key=lambda each: each.rank)


def _groups(findings: list[Finding], partners: set[frozenset[str]]) -> list[list[Finding]]:
    groups: list[list[Finding]] = []
    for each in findings:
        home = next((group for group in groups if _belongs(each, group, partners)), None)
        if home:
            home.append(each)
        else:
            groups.append([each])
    return groups


def _belongs(finding: Finding, group: list[Finding], partners: set[frozenset[str]]) -> bool:
    """A form that was not filled in leaves many gaps, and another population moves related columns."""
    if finding.kind == "missing":
        return abs(_own_value(finding) - _own_value(group[0])) < _CLOSE_SHARE
    if finding.kind in ("level", "spread", "shares"):
        return any(frozenset((finding.column, each.column)) in partners for each in group)
    return finding.kind in ("column", "kind") and finding.text == group[0].text


def _own_value(finding: Finding) -> float:
    assert isinstance(finding.picture, Picture)
    return float(finding.picture.values[finding.picture.names.index(finding.sites[0])])


def _joined(group: list[Finding]) -> list[Finding]:
    if len(group) < _FEWEST_MERGED:
        return group
    first, others = group[0], tuple(each.column for each in group[1:])
    lead = "Related columns differ too:" if first.kind in ("level", "spread", "shares") else "Likewise"
    return [replace(first, text=f"{first.text} {lead} {some_of(others, 8)}.", other_columns=others)]
