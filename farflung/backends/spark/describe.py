"""Finds the exact figures that describe a spread table. The site half makes summaries of them."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from anomaly_math.runtime.kernel import Floats
from farflung.backends.spark.parts import Part
from farflung.backends.spark.spread_table import SpreadTable
from protocol.limits import MAX_LEVELS
from protocol.messages.columns import Describe, Description, match_key
from site_node.jobs.columns import Facts, Tally, common_levels, level_counts, summarise
from site_node.tables.looks.identifiers import number_look
from site_node.tables.looks.residue import is_residue

_HEAD = 1_000  # a column that does not look like an id in these rows is not one
_ROWS_FOR_IDS = 10_000_000  # one task holds this much of a column


def describe(request: Describe, site: SpreadTable, min_group: int) -> Description:
    if not site.rows:
        return Description(rows=0, ignored=site.columns.ignored, id=site.columns.id_name)
    found = _Survey(site, min_group)
    facts = Facts(
        site.rows,
        site.moments,
        lambda name: found.looks.get(name),
        found.is_residue,
        lambda name: found.tallies[name],
    )
    return summarise(request, site.columns, facts, min_group)


class _Survey:
    """Each property costs a shuffle, so it is found for all columns at once, and only if asked for."""

    def __init__(self, site: SpreadTable, min_group: int) -> None:
        self.site, self.min_group = site, min_group

    @cached_property
    def looks(self) -> dict[str, Any]:
        head = self.site.gather(np.arange(min(_HEAD, self.site.rows))).table
        looks = {name: number_look(name, head.numbers[:, at]) for at, name in enumerate(head.number_names)}
        suspects = [name for name, look in looks.items() if look]
        if not suspects or self.site.rows <= _HEAD:
            return looks
        return dict(self._whole_columns(suspects).map(_look).collect())

    def is_residue(self, name: str) -> bool:
        return bool(self._whole_columns([name]).values().map(is_residue).collect()[0])

    def _whole_columns(self, names: list[str]) -> Any:
        runs = self.site.parts.flatMap(partial(_number_columns, names)).groupByKey(len(names))
        return runs.mapValues(_in_order)

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """A value's spellings meet in one task, so the tasks' tallies add up."""
        shards = self.site.parts.getNumPartitions()
        counts = self.site.parts.flatMap(partial(_value_counts, shards)).reduceByKey(_added, shards)
        by_column = defaultdict(list)
        for name, *figures in counts.map(partial(_tally, self.min_group)).collect():
            by_column[name].append(figures)
        return {name: _total(by_column[name]) for name in self.site.columns.texts}


def _number_columns(names: list[str], part: Part) -> Iterator[tuple[str, tuple[int, Floats]]]:
    first, table = int(part.rows[0]), part.table
    for name in names if first < _ROWS_FOR_IDS else ():
        yield name, (first, table.numbers[: _ROWS_FOR_IDS - first, table.number_names.index(name)])


def _in_order(runs: Iterable[tuple[int, Floats]]) -> Floats:
    return np.concatenate([run for _, run in sorted(runs, key=lambda run: run[0])])


def _look(column: tuple[str, Floats]) -> tuple[str, Any]:
    return column[0], number_look(*column)


def _value_counts(shards: int, part: Part) -> Iterable[tuple[tuple[str, int], Counter[str]]]:
    counts: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for name, text in part.table.texts.items():
        if not text.is_date:
            for level, count in zip(text.levels, level_counts(text), strict=True):
                counts[name, zlib.crc32(match_key(level).encode()) % shards][level] = count
    return counts.items()


def _added(counts: Counter[str], more: Counter[str]) -> Counter[str]:
    counts.update(more)
    return counts


def _tally(min_group: int, shard: tuple[tuple[str, int], Counter[str]]) -> tuple[str, int, int, Any]:
    (name, _), counts = shard
    common = common_levels(list(counts), list(counts.values()), min_group)
    return name, counts.total(), len(counts), list(islice(common.items(), MAX_LEVELS + 1))  # enough to refuse


def _total(shards: list[Any]) -> Tally:
    common = sorted((level for each in shards for level in each[2]), key=lambda level: match_key(level[0]))
    return Tally(sum(each[0] for each in shards), sum(each[1] for each in shards), lambda: dict(common))
