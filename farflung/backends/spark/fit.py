"""Gathers a site into one task, where the site halves of `fit` run as they are."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from farflung.backends.spark.describe import describe
from farflung.backends.spark.parts import Part, union
from farflung.backends.spark.site_tasks import SiteTasks, job_of
from farflung.backends.spark.spread_table import SpreadTable, pick
from protocol.messages.base import Request
from protocol.messages.columns import Describe
from site_node.jobs.dispatch import SiteJob
from site_node.tables.table import Table

FIT_CELLS = 1 << 24  # a larger site is sampled down to this, which is still far more than the halves sample


class FitSite:
    def __init__(self, table: SpreadTable, min_group: int, cached: list[Any]) -> None:
        self.table, self.min_group = table, min_group
        parts, most = table.parts, max(FIT_CELLS // max(len(table.columns.names), 1), min_group)
        self.sampled = table.rows > most
        if self.sampled:
            rows = np.sort(np.random.default_rng(0).choice(table.rows, most, replace=False))
            parts = parts.mapPartitions(partial(pick, rows))
        together = parts.keyBy(lambda _: 0).partitionBy(1)
        jobs = together.mapPartitions(partial(_site, table.columns, min_group), preservesPartitioning=True)
        self._tasks = SiteTasks(jobs, cached)

    def answer(self, request: Request[Any]) -> Any:
        reply = self._tasks.ask({0: request})[0]
        if isinstance(request, Describe) and self.sampled:
            return describe(request, self.table, self.min_group)  # counts, categories and ids need all rows
        return reply


def _site(columns: Table, min_group: int, parts: Iterable[tuple[int, Part]]) -> Iterator[tuple[int, SiteJob]]:
    whole = union([Part(np.empty(0, np.int64), columns), *(part for _, part in parts)])
    yield 0, job_of(whole.table, min_group=min_group)
