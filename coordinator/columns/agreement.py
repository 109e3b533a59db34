"""Coordinator half of the agreement on columns: one feature space for all sites, from summaries alone."""

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from coordinator.columns.roles import ColumnRole, Scale, decide_roles
from coordinator.compare.gross import gross_remarks
from coordinator.sites import Job
from protocol.errors import Advice, InputError
from protocol.limits import MAX_FEATURES
from protocol.listing import some_of
from protocol.messages.columns import (
    Adopt,
    ColumnSummary,
    Describe,
    Description,
    FeatureSpace,
    TableOptions,
    match_key,
)
from protocol.messages.schema import TOO_FEW
from protocol.messages.standing import Standing


@dataclass(frozen=True)
class Agreement:
    space: FeatureSpace
    rows: dict[str, int]  # by site; may be FEW
    roles: list[ColumnRole]
    notes: list[str]  # what the user should check
    empty: list[str] = field(default_factory=list)  # "pulse at west", for a column with no value there
    published: dict[str, Standing] = field(default_factory=dict)  # of the private sites
    faults: list[str] = field(default_factory=list)  # a site's wrong unit, and the like

    @property
    def id(self) -> str | None:
        """The id column, which a site's own settings may have named."""
        return next((role.name for role in self.roles if role.role == "id"), None)

    def remarks(self) -> list[str]:
        """What a reader of the result must not miss: columns left out unasked, and the notes."""
        labels = [f"{role.name} ({role.note})" for role in self.roles if role.role == "label"]
        left_out = [f"Not measured: {some_of(labels)}."] if labels else []
        return left_out + self.notes + self.faults

    def missing_cells(self) -> str:
        """One line, however wide the table."""
        gaps = [role for role in self.roles if role.missing or role.more_missing]
        counts = [f"{role.name} ({role.missing_text})" for role in sorted(gaps, key=lambda r: -r.missing)]
        noise = " (noise may make some up)" * bool(self.published)
        parts = ("Wholly empty", self.empty), (f"Missing cells{noise}, the most first", counts)
        return " ".join(f"{title}: {some_of(items, 3)}." for title, items in parts if items)


def agree(job: Job, purpose: Literal["top", "fit"], options: TableOptions, scale: Scale) -> Agreement:
    if scale not in ("standard", "none"):
        raise InputError(f"scale must be 'standard' or 'none', not {scale!r}.")
    descriptions = job.ask(
        {name: Describe(job=purpose, site=site, options=options) for site, name in enumerate(job.names)}
    )
    summaries = _match_columns(descriptions)
    ignored = {match_key(name): name for each in descriptions.values() for name in each.ignored}
    ids = dict.fromkeys(each.id for each in descriptions.values() if each.id)
    _check_named(options, summaries.keys() | ignored.keys() | set(map(match_key, ids)))
    for name in ids:  # what names the rows at one site measures nothing at another
        summaries.pop(match_key(name), None)
    roles = decide_roles(summaries, descriptions, scale)
    _check_held([summaries[match_key(role.name)] for role in roles if role.column], descriptions)
    space = _feature_space(roles)
    job.ask_all(Adopt(space=space))
    roles += [ColumnRole(name, "id") for name in ids] + [
        ColumnRole(name, "ignored") for name in ignored.values()
    ]
    rows = {name: each.rows for name, each in descriptions.items()}
    notes = [role.advice for role in roles if role.advice]
    faults = gross_remarks([summaries[match_key(column.name)] for column in space.columns])
    for advice in notes + faults:
        warnings.warn(advice, Advice, stacklevel=1)
    if purpose == "top":  # a model has notes of its own on absent sites
        notes += [f"Site {name} has no rows." for name, count in rows.items() if not count]
    columns = (pair for by_site in summaries.values() for pair in by_site.items())
    gaps = ((site, each) for site, each in columns if each.kind == "empty" and each.note in ("", TOO_FEW))
    empty = [f"{column.name} at {site}" for site, column in gaps]
    published = {name: each.standing for name, each in descriptions.items() if each.standing}
    return Agreement(space, rows, roles, notes + _publication_notes(published), empty, published, faults)


def _publication_notes(published: dict[str, Standing]) -> list[str]:
    by_date = defaultdict(list)
    for name, each in published.items():
        by_date[each.date].append(f"{name} ({each.rows:,} rows)")
    dates = [f"on {date}: {some_of(sites)}" for date, sites in by_date.items() if date]
    stale = [f"Site {name}: {each.advice}." for name, each in published.items() if each.advice]
    return [f"Published with noise {'; '.join(dates)}."] * bool(dates) + stale


def _match_columns(descriptions: dict[str, Description]) -> dict[str, dict[str, ColumnSummary]]:
    """Each column's summary at each site that has rows."""
    described = {site: each for site, each in descriptions.items() if each.rows > 0}
    if not described:
        few = any(each.rows for each in descriptions.values())
        raise InputError("Every site has too few rows to take part." if few else "The sites have no rows.")
    summaries: dict[str, dict[str, ColumnSummary]] = {}
    for site, description in described.items():
        for column in description.columns:
            summaries.setdefault(match_key(column.name), {})[site] = column
    return summaries


def _check_held(measured: list[dict[str, ColumnSummary]], descriptions: dict[str, Description]) -> None:
    """Labels need not match: one site may offer the surnames that another keeps back."""
    for by_site in measured:
        if lacking := [site for site, each in descriptions.items() if each.rows > 0 and site not in by_site]:
            holder, column = next(iter(by_site.items()))
            raise InputError(
                f"Site {holder} has a column {column.name!r} that site {', '.join(lacking)} lacks. "
                f"Give it the same name at each site, pass --optional {column.name!r} to count it "
                f"as missing there, or pass --ignore {column.name!r}."
            )


def _check_named(options: TableOptions, known: set[str]) -> None:
    for option in ("ignore", "keep", "text"):
        for name in getattr(options, option):
            if match_key(name) not in known:
                some = ", ".join(sorted(known)[:30])
                raise InputError(f"--{option} {name!r}: no site has that column. They have {some}.")


def _feature_space(roles: list[ColumnRole]) -> FeatureSpace:
    # Sorted by name, so that no site's column order can change a sum's rounding.
    columns = sorted((role.column for role in roles if role.column), key=lambda each: _natural(each.name))
    if not columns:
        left = "; ".join(f"{role.name}: {role.note}" for role in roles[:10])
        raise InputError(f"No column is left to measure distance by. {left}".strip())
    if sum(column.width for column in columns) > MAX_FEATURES:
        widest = max(columns, key=lambda column: column.width)
        raise InputError(
            f"Numbers and categories make more than {MAX_FEATURES:,} features. "
            f"Ignore the columns with most categories, such as {widest.name!r}."
        )
    return FeatureSpace(columns=tuple(columns))


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), match_key(name))
