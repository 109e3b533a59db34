"""Drafts a schema from a table, for its operator to check. The schema is public, so a draft is coarse."""

import math
from collections import defaultdict

import numpy as np

from anomaly_math.arrays import Floats
from protocol.limits import MAX_LEVEL_CHARS, MAX_LEVELS, MAX_MAGNITUDE
from protocol.messages.columns import match_key
from protocol.messages.schema import (
    DATES,
    FREE_TEXT,
    LOOKS,
    PERSONAL,
    TOO_FEW,
    Declared,
    DeclaredCategory,
    DeclaredLabel,
    DeclaredNumber,
    Schema,
)
from site_node.privacy.personal import is_personal_number, is_personal_text
from site_node.tables.looks.identifiers import named_as_calendar, named_as_id, number_look
from site_node.tables.looks.residue import is_residue, without_residue
from site_node.tables.table import Table, Text

MOST_NAMED = 24
_SAMPLE = 50_000
_GLANCE = 200


def draft_schema(
    table: Table,
    min_group: int,
    persons: Text | None = None,
    keep: tuple[str, ...] = (),
    most_named: int = MOST_NAMED,
) -> Schema:
    """The columns in `keep` are measured, even if they look like ids or look personal."""
    kept, columns = set(map(match_key, keep)), []
    for name in table.names:
        suspect = not table.from_array and match_key(name) not in kept
        if name in table.texts:
            column = _of_text(name, table.texts[name], min_group, persons, suspect)
            too_many = column.kind == "category" and len(column.values) > most_named
            columns.append(DeclaredCategory(name=name) if too_many else column)
        else:
            cells = table.numbers[:, table.number_names.index(name)].copy()
            columns.append(_of_numbers(name, cells, min_group, persons, table.units.get(name), suspect))
    return Schema(columns=tuple(columns))


def _of_numbers(
    name: str, cells: Floats, min_group: int, persons: Text | None, unit: str | None, suspect: bool
) -> Declared:
    """The scale is the mean distance from the median, with far cells pulled in, as a power of two."""
    filled = ~np.isnan(cells)
    look, cells = number_look(name, cells) if suspect else None, cells[filled]
    if (np.count_nonzero(np.bincount(persons.codes[filled] + 1)) if persons else len(cells)) < min_group:
        return DeclaredLabel(name=name, note=TOO_FEW, numeric=True, unit=unit)
    if len(cells) > _SAMPLE:  # at random, since a stride may fall in step with the rows
        cells = cells[np.random.default_rng(0).integers(len(cells), size=max(_SAMPLE, 4 * min_group))]
    cells = np.sort(cells)  # which is several times faster than `np.median`
    median = float(cells[(len(cells) - 1) // 2 : len(cells) // 2 + 1].mean())
    if note := PERSONAL if suspect and is_personal_number(name, median) else LOOKS.get(look or ""):
        return DeclaredLabel(name=name, note=note, numeric=True, unit=unit)
    if suspect and is_residue(cells):
        cells = np.full(len(cells), median := without_residue(median))
    distances = np.abs(cells - median)
    rank = min(min_group, (len(cells) + 1) // 2)
    spread = float(np.mean(np.minimum(distances, np.partition(distances, -rank)[-rank]) / MAX_MAGNITUDE**0.1))
    spread = spread * MAX_MAGNITUDE**0.1 or abs(median) / 16 or 1.0
    scale = 2.0 ** min(max(round(math.log2(spread)), -990), 990)
    centre = min(max(median - math.remainder(median, scale / 2), -MAX_MAGNITUDE), MAX_MAGNITUDE)
    return DeclaredNumber(name=name, centre=centre, scale=scale, unit=unit)


def _of_text(name: str, text: Text, min_group: int, persons: Text | None, suspect: bool) -> Declared:
    if text.is_date:
        return DeclaredLabel(name=name, note=DATES)
    if suspect and (named_as_id(name) or named_as_calendar(name)):
        return DeclaredLabel(name=name, note=LOOKS["id" if named_as_id(name) else "date"])
    filled = int((text.codes >= 0).sum())
    if filled < min_group:
        return DeclaredLabel(name=name, note=TOO_FEW)
    common = _common_values(text, min_group, persons) if len(text.levels) <= filled / 2 + 1 else []
    if suspect and is_personal_text(name, common or text.levels[:_GLANCE]):
        return DeclaredLabel(name=name, note=PERSONAL)
    if not common and len(text.levels) > MOST_NAMED:
        return DeclaredLabel(name=name, note=FREE_TEXT)
    return DeclaredCategory(name=name, values=tuple(common) if len(common) <= MAX_LEVELS else ())


def _common_values(text: Text, min_group: int, persons: Text | None) -> list[str]:
    """Those that `min_group` rows, or persons, share: each in its commonest spelling, sorted."""
    rows = np.bincount(text.codes + 1, minlength=len(text.levels) + 1)[1:]
    spellings = defaultdict(list)
    for code, level in enumerate(text.levels):
        if len(level) <= MAX_LEVEL_CHARS:
            spellings[match_key(level)].append(code)
    common = [codes for _, codes in sorted(spellings.items()) if sum(rows[codes].tolist()) >= min_group]
    if persons:
        value_of = np.full(len(text.levels) + 1, len(common))
        for place, codes in enumerate(common):
            value_of[codes] = place
        pairs = np.unique(value_of[text.codes] << 32 | np.maximum(persons.codes, 0))
        holders = np.bincount(pairs >> 32, minlength=len(common))
        common = [codes for codes, count in zip(common, holders, strict=False) if count >= min_group]
    return [text.levels[max(codes, key=lambda code: rows[code])] for codes in common]
