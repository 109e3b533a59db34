"""Decides what each column is (a number, a category or a label) and how it is scaled."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from anomaly_math.columns.moments import Moments, pooled
from protocol.errors import InputError
from protocol.limits import MAX_LEVELS
from protocol.messages.base import FEW
from protocol.messages.columns import CategoryColumn, ColumnSummary, Description, NumberColumn, match_key
from protocol.messages.schema import FREE_TEXT, PERSONAL, TOO_FEW

Scale = Literal["standard", "none"]
BySite = dict[str, ColumnSummary]

_RESIDUE = 1e-13
_KEPT_BITS = 40  # of a column's spread; the last bits of a mean depend on how the rows are split


@dataclass(frozen=True)
class ColumnRole:
    name: str
    role: Literal["number", "category", "label", "id", "ignored"]
    note: str = ""
    missing: int = 0
    more_missing: bool = False  # some site said only "few"
    advice: str = ""
    column: NumberColumn | CategoryColumn | None = None

    @property
    def missing_text(self) -> str:
        if self.more_missing:
            return f"over {self.missing:,}" if self.missing else "a few"
        return f"{self.missing:,}"

    def as_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "column"}


def decide_roles(
    summaries: dict[str, BySite], descriptions: dict[str, Description], scale: Scale
) -> list[ColumnRole]:
    rows = {site: each.rows for site, each in descriptions.items()}
    roles = [_role(by_site, rows, scale) for by_site in summaries.values()]
    if len(roles) == 1 and not roles[0].column:  # a table's only column is what its user wants measured
        (by_site,) = summaries.values()
        if all(each.kind == "number" for each in by_site.values()):
            return [_number(roles[0].name, by_site, rows, scale)]
    return roles


def _role(by_site: BySite, rows: dict[str, int], scale: Scale) -> ColumnRole:
    name = next(iter(by_site.values())).name
    kinds = {each.kind: site for site, each in by_site.items() if each.kind != "empty"}
    looks: Counter[str | None] = Counter()
    for site, each in by_site.items():
        looks[each.looks_like] += rows[site] if each.kind != "empty" or each.looks_like else 0
    notes = [each.note for each in by_site.values() if each.note]
    if PERSONAL in notes:
        return ColumnRole(name, "label", f"{PERSONAL}; --keep measures it")
    if not kinds:
        return ColumnRole(name, "label", notes[0] if notes else TOO_FEW)
    if looks["date"] > looks.total() / 2:
        return ColumnRole(name, "label", "a date or part of one; --keep measures it")
    if looks["id"] + looks["counter"] > looks.total() / 2:
        note = "counts rows" if looks["counter"] > looks["id"] else "identifies rows"
        return ColumnRole(name, "label", f"{note}; --keep measures it")
    if "number" in kinds and len(kinds) > 1:
        raise InputError(
            f"Column {name!r} holds numbers at site {kinds['number']} and text at site "
            f"{kinds.get('text', kinds.get('date'))}. "
            f"Pass --ignore {name!r}, or --text {name!r} if it is a category."
        )
    if "date" in kinds:
        return ColumnRole(name, "label", "dates or times")
    if "text" in kinds:
        return _category(name, by_site, rows)
    role = _number(name, by_site, rows, scale)
    if looks["clock"] > looks.total() / 2:
        advice = f"Column {name!r} is measured, so rows at unusual times stand out."
        return replace(role, advice=f"{advice} If they should not, pass --ignore; if they should, --keep.")
    if looks[None] < looks.total() / 2:
        advice = f"Column {name!r} is measured, but its whole numbers nearly all differ."
        return replace(role, advice=f"{advice} If it is an id, pass --id or --ignore; if not, --keep.")
    return role


def _number(name: str, by_site: BySite, rows: dict[str, int], scale: Scale) -> ColumnRole:
    parts = np.array([[each.count, each.mean, each.deviation] for each in by_site.values()])
    _, mean, deviation = (float(each[0]) for each in pooled(Moments(*parts.T[:, :, None])))
    if deviation <= abs(mean) * _RESIDUE and not parts[:, 2].any():  # 0.3 at one site, 0.1 + 0.2 at another
        deviation = 0.0
    if deviation:
        quantum = max(math.ldexp(1, math.frexp(deviation)[1] - _KEPT_BITS), math.ulp(0))
        mean, deviation = (value - math.remainder(value, quantum) for value in (mean, deviation))
    centre, unit = (mean, deviation or 1.0) if scale == "standard" else (0.0, 1.0)
    column = NumberColumn(name=name, mean=mean, deviation=deviation, centre=centre, scale=unit)
    missing = [rows[site] - each.count or each.missing for site, each in by_site.items()]
    return ColumnRole(name, "number", "" if deviation else "constant", *_total(missing), column=column)


def _category(name: str, by_site: BySite, rows: dict[str, int]) -> ColumnRole:
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for each in by_site.values():
        for level, count in each.levels.items():
            counts[match_key(level)] += count
            spellings.setdefault(match_key(level), level)
    missing, more_missing = _total([each.missing for each in by_site.values()])
    unnamed = sum(abs(each.unnamed) for each in by_site.values())  # "few" counts as one
    present = sum(rows[site] for site in by_site) - missing
    if not counts.total() or unnamed > present / 2:
        return ColumnRole(
            name, "label", next((each.note for each in by_site.values() if each.note), FREE_TEXT)
        )
    if len(counts) > MAX_LEVELS:
        raise InputError(f"Column {name!r} has more than {MAX_LEVELS:,} categories. Pass --ignore {name!r}.")
    keys = sorted(counts)
    column = CategoryColumn(
        name=name,
        levels=tuple(spellings[key] for key in keys),
        shares=tuple(counts[key] / counts.total() for key in keys),
        rare=math.sqrt(max(present, 1) / max(unnamed, 1)),  # what standard scaling makes of so rare a 1
    )
    return ColumnRole(name, "category", f"{len(keys)} named", missing, more_missing, column=column)


def _total(counts: list[int]) -> tuple[int, bool]:
    return sum(count for count in counts if count > 0), FEW in counts
