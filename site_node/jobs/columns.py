"""Site half of the agreement on columns: describe the table by summaries, then adopt the feature space."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anomaly_math.columns.moments import Moments, column_moments
from protocol.errors import InputError, SiteRefused
from protocol.limits import MAX_LEVEL_CHARS, MAX_LEVELS
from protocol.messages.base import FEW, Done, few_if_small
from protocol.messages.columns import (
    Adopt,
    ColumnSummary,
    Describe,
    Description,
    Look,
    TableOptions,
    match_key,
)
from protocol.messages.schema import DATES, LOOKS, PERSONAL, Declared, Schema
from site_node.jobs.state import SiteJob, answer
from site_node.privacy.personal import is_personal_number, is_personal_text
from site_node.tables.looks.identifiers import named_as_calendar, named_as_id, number_look
from site_node.tables.looks.residue import is_residue, may_be_residue, without_residue
from site_node.tables.table import Table, Text


class Tally(NamedTuple):
    """A column of text: its filled cells, its distinct values, and the counts of the common ones."""

    present: int
    distinct: int
    common: Callable[[], dict[str, int]]


@dataclass(frozen=True)
class Facts:
    """Exact figures, which never leave a site as they are. The costly ones are found on demand."""

    rows: int
    moments: Moments
    look: Callable[[str], Look | None]
    residue: Callable[[str], bool]
    tally: Callable[[str], Tally]


@answer.register
def describe(request: Describe, job: SiteJob) -> Description:
    schema: Schema | None = job.states.get(Schema)  # a daemon's, or a release's
    if schema:
        _refuse_other_kinds(request.options, schema)
    table = job.load(request.options).with_columns(request.options.optional)
    job.site = request.site
    job.keep(table)
    # `top` is exact only with exact moments. The gate refuses it for a site with too few rows.
    exact = request.job == "top"
    rows = len(table) if exact else few_if_small(len(table), job.min_group)
    if rows in (0, FEW):
        return Description(rows=rows, ignored=table.ignored, id=table.id_name)
    facts = Facts(
        rows,
        column_moments(table.numbers),
        lambda name: number_look(name, table.numbers[:, table.number_names.index(name)]),
        lambda name: is_residue(table.numbers[:, table.number_names.index(name)]),
        lambda name: _tally(table.texts[name], job.min_group),
    )
    return summarise(request, table, facts, job.min_group, schema)


@answer.register
def adopt(request: Adopt, job: SiteJob) -> Done:
    job.keep(request.space)
    return Done()


def summarise(
    request: Describe, table: Table, facts: Facts, min_group: int, schema: Schema | None = None
) -> Description:
    """`table` gives only the names and kinds of the columns, so the rows may be held elsewhere.

    With a `schema`, that says what each column is and which values may be named. Without, the cells do.
    """
    kept = set(map(match_key, request.options.keep))
    guessed = () if schema or table.from_array else table.names
    suspects = {name for name in guessed if match_key(name) not in kept}
    summaries = _summarise_numbers(table, facts, suspects, kept, min_group, exact=request.job == "top")
    declared = schema.by_name if schema else {}
    for name, text in table.texts.items():
        named = getattr(declared.get(match_key(name)), "values", ()) if schema else None
        summaries[name] = _summarise_text(name, text, facts, name in suspects, min_group, named)
    columns = tuple(
        _as_declared(summaries[name], declared.get(match_key(name)), kept) for name in table.names
    )
    return Description(rows=facts.rows, columns=columns, ignored=table.ignored, id=table.id_name)


def _refuse_other_kinds(options: TableOptions, schema: Schema) -> None:
    ignored = set(map(match_key, options.ignore))
    for option, kind in (("text", "number"), ("number", "category")):
        for name in getattr(options, option):
            key = match_key(name)
            if key not in ignored and key in schema.by_name and schema.by_name[key].kind == kind:
                raise SiteRefused(
                    f"it declares {name} as a {kind}. Ask its operator for `{option}` in site.toml, and then "
                    "for `farflung site schema --draft`, or `farflung site renew` if it has published"
                )


def _as_declared(summary: ColumnSummary, declared: Declared | None, kept: set[str]) -> ColumnSummary:
    if declared and declared.kind == "category" and not declared.values:
        return summary.model_copy(update={"note": "a site's schema names none of its values"})
    if declared and declared.kind != "category":
        summary = summary.model_copy(update={"unit": declared.unit})
    if declared is None or declared.kind != "label":
        return summary
    if declared.note == DATES:
        return ColumnSummary(name=summary.name, kind="date")
    look = next((look for look, note in LOOKS.items() if note == declared.note), None)
    look = None if match_key(summary.name) in kept else look
    return summary.model_copy(update={"looks_like": look, "note": declared.note or "declared a label"})


def level_counts(text: Text) -> list[int]:
    return [*np.bincount(text.codes + 1, minlength=len(text.levels) + 1)[1:].tolist()]


def _tally(text: Text, min_group: int) -> Tally:
    counts = level_counts(text)
    return Tally(sum(counts), len(text.levels), lambda: common_levels(text.levels, counts, min_group))


def _summarise_numbers(
    table: Table, facts: Facts, suspects: set[str], kept: set[str], min_group: int, exact: bool
) -> dict[str, ColumnSummary]:
    moments = facts.moments
    summaries = {}
    for place, name in enumerate(table.number_names):
        count = int(moments.present[place])
        missing = few_if_small(facts.rows - count, min_group)
        mean, deviation = moments.mean[place], moments.deviation[place]
        if may_be_residue(mean, deviation) and match_key(name) not in kept and facts.residue(name):
            mean, deviation = without_residue(mean), 0
        if name in suspects and count and is_personal_number(name, mean):
            summaries[name] = ColumnSummary(name=name, kind="empty", note=PERSONAL)
            continue
        summaries[name] = ColumnSummary(
            name=name,
            kind="number" if count else "empty",
            looks_like=facts.look(name) if name in suspects and count else None,
            missing=missing,
            count=facts.rows if missing == FEW and not exact else count,  # or subtraction tells how few
            mean=mean,
            deviation=deviation,
            unit=table.units.get(name),
        )
    return summaries


def _summarise_text(
    name: str, text: Text, facts: Facts, suspect: bool, min_group: int, named: Sequence[str] | None
) -> ColumnSummary:
    if text.is_date:
        return ColumnSummary(name=name, kind="date")
    if suspect and named_as_calendar(name):
        return ColumnSummary(name=name, kind="text", looks_like="date")
    if suspect and named_as_id(name):
        return ColumnSummary(name=name, kind="text", looks_like="id")
    present, distinct, common = facts.tally(name)
    free_text = distinct > max(present / 2, 10 * MAX_LEVELS)
    levels = {} if free_text else common()
    if named is not None:
        spellings = {match_key(value): value for value in named}
        levels = {spellings[key]: n for level, n in levels.items() if (key := match_key(level)) in spellings}
    if suspect and levels and is_personal_text(name, list(levels)):
        return ColumnSummary(name=name, kind="empty", note=PERSONAL)
    if len(levels) > MAX_LEVELS:
        raise InputError(f"Column {name!r} has more than {MAX_LEVELS:,} categories. Pass --ignore {name!r}.")
    return ColumnSummary(
        name=name,
        kind="text",
        missing=few_if_small(facts.rows - present, min_group),
        # Rounded down, or the row count minus these would tell how few the rest are.
        levels={level: count - count % min_group for level, count in levels.items()},
        unnamed=few_if_small(present - sum(levels.values()), min_group),
    )


def common_levels(levels: Sequence[str], counts: Sequence[int], min_group: int) -> dict[str, int]:
    """Each value that `min_group` rows share, in its commonest spelling."""
    totals: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for count, level in sorted(zip(counts, levels, strict=True)):
        if len(level) <= MAX_LEVEL_CHARS:
            key = match_key(level)
            totals[key] += count
            spellings[key] = level
    return {spellings[key]: totals[key] for key in sorted(totals) if totals[key] >= min_group}
