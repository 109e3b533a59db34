"""Site half of the agreement on columns: describe the table by summaries, then adopt the feature space."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from anomaly_math.moments import column_moments
from protocol.errors import InputError
from protocol.limits import MAX_LEVEL_CHARS, MAX_LEVELS
from protocol.messages.base import FEW, Done, few_if_small
from protocol.messages.columns import Adopt, ColumnSummary, Describe, Description, match_key
from site_node.identifiers import named_as_id, number_look
from site_node.job import SiteJob, answer
from site_node.tables.table import Table, Text
from site_node.taming import tame


@dataclass(frozen=True)
class Original:
    """The table as it was read. In `fit`, the job's own table is the tamed one."""

    table: Table


@answer.register
def describe(request: Describe, job: SiteJob) -> Description:
    table = job.load(request.options)
    job.site = request.site
    job.keep(Original(table))
    job.keep(table)
    # `top` is exact only with exact moments. The gate refuses it for a site with too few rows.
    exact = request.job == "top"
    rows = len(table) if exact else few_if_small(len(table), job.min_group)
    if request.job == "score" or rows in (0, FEW):
        return Description(rows=rows, ignored=table.ignored, id=table.id_name)
    if not exact:
        table = tame(table, job.min_group)
        job.keep(table)
    kept = set(map(match_key, request.options.keep))
    suspects = {name for name in table.names if not table.from_array and match_key(name) not in kept}
    summaries = _summarise_numbers(table, suspects, job.min_group, exact) | {
        name: _summarise_text(name, text, name in suspects, job.min_group)
        for name, text in table.texts.items()
    }
    columns = tuple(summaries[name] for name in table.names)
    return Description(rows=rows, columns=columns, ignored=table.ignored, id=table.id_name)


@answer.register
def adopt(request: Adopt, job: SiteJob) -> Done:
    job.keep(request.space)
    return Done()


def _summarise_numbers(
    table: Table, suspects: set[str], min_group: int, exact: bool
) -> dict[str, ColumnSummary]:
    moments = column_moments(table.numbers)
    summaries = {}
    for place, name in enumerate(table.number_names):
        count = int(moments.present[place])
        missing = few_if_small(len(table) - count, min_group)
        look = number_look(name, table.numbers[:, place]) if name in suspects and count else None
        summaries[name] = ColumnSummary(
            name=name,
            kind="number" if count else "empty",
            looks_like=look,
            missing=missing,
            count=len(table) if missing == FEW and not exact else count,  # or subtraction tells how few
            mean=moments.mean[place],
            deviation=moments.deviation[place],
        )
    return summaries


def _summarise_text(name: str, text: Text, suspect: bool, min_group: int) -> ColumnSummary:
    if text.is_date:
        return ColumnSummary(name=name, kind="date")
    if suspect and named_as_id(name):
        return ColumnSummary(name=name, kind="text", looks_like="id")
    counts = np.bincount(text.codes + 1, minlength=len(text.levels) + 1)
    missing, present = int(counts[0]), int(counts[1:].sum())
    free_text = len(text.levels) > max(present / 2, 10 * MAX_LEVELS)
    levels = {} if free_text else _common_levels(text, counts[1:].tolist(), min_group)
    if len(levels) > MAX_LEVELS:
        raise InputError(f"Column {name!r} has more than {MAX_LEVELS:,} categories. Pass --ignore {name!r}.")
    return ColumnSummary(
        name=name,
        kind="text",
        missing=few_if_small(missing, min_group),
        # Rounded down, or the row count minus these would tell how few the rest are.
        levels={level: count - count % min_group for level, count in levels.items()},
        unnamed=few_if_small(present - sum(levels.values()), min_group),
    )


def _common_levels(text: Text, counts: list[int], min_group: int) -> dict[str, int]:
    """Each value that `min_group` rows share, in its commonest spelling."""
    totals: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for count, level in sorted(zip(counts, text.levels, strict=True)):
        if len(level) <= MAX_LEVEL_CHARS:
            key = match_key(level)
            totals[key] += count
            spellings[key] = level
    return {spellings[key]: totals[key] for key in sorted(totals) if totals[key] >= min_group}
