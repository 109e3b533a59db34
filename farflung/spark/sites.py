"""Each file, folder or DataFrame is one site, however many partitions it spans."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from coordinator.sites import Job, Sites
from farflung.spark.describe import describe
from farflung.spark.explain import explain
from farflung.spark.held import Held, job_of
from farflung.spark.parts import Part, union
from farflung.spark.reading import Reader
from farflung.spark.regions import Block, RegionJob, SparkJob
from farflung.spark.session import plain_failures
from farflung.spark.spread import Spread, pick, spread
from protocol.messages.base import Done, ReplyT, Request
from protocol.messages.columns import Adopt, Describe, FeatureSpace
from protocol.messages.top import ROW_BITS, Explain
from site_node.features import encode_rows
from site_node.halves import SiteJob

FIT_CELLS = 1 << 24  # one task fits a site's model, to a sample if the table has more cells than this
_SITES_AT_ONCE = 16


class SparkSites(Sites):
    def __init__(self, session: Any, sources: Mapping[str, Any], min_group: int) -> None:
        self.session, self.sources, self.min_group = session, dict(sources), min_group
        self.names = list(sources)

    def label(self, name: str) -> str:
        """What messages call a site's table."""
        source = self.sources[name]
        return os.fsdecode(source) if isinstance(source, str | os.PathLike) else name

    @contextmanager
    def job(self) -> Iterator["TableJob"]:
        job = TableJob(self)
        try:
            with plain_failures():
                yield job
        finally:
            with suppress(Exception):  # if Spark itself is gone, so is what it cached
                for rdd in job.cached:
                    rdd.unpersist()


class TableJob(SparkJob):
    def __init__(self, sites: SparkSites) -> None:
        super().__init__()
        self.sites, self.names = sites, sites.names
        self.cached: list[Any] = []
        self._tables: dict[str, Spread] = {}
        self._held: dict[str, Held] = {}  # for `fit`

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        with ThreadPoolExecutor(_SITES_AT_ONCE) as threads:  # Spark runs their jobs side by side
            return self.recorded(requests, threads.map(self._answer, requests, requests.values()))

    def regrouped(self) -> Job:
        tables = [self._tables[name] for name in self.names]
        blocks = [each.parts.map(partial(_block, site, self._space)) for site, each in enumerate(tables)]
        rows = sum(each.rows for each in tables)
        job = RegionJob(self.sites.session.sparkContext.union(blocks), rows, self._space, self.cached)
        job.traffic = self.traffic
        return job

    def read(self, name: str, reader: Reader) -> Spread:
        self._tables[name] = spread(self.sites.session, self.sites.sources[name], reader, self.cached)
        return self._tables[name]

    def _answer(self, name: str, request: Request[Any]) -> Any:
        min_group = self.sites.min_group
        if isinstance(request, Describe):
            table = self.read(name, Reader(request.options, self.sites.label(name)))
            if request.job == "top":
                return describe(request, table, min_group)
            self._held[name] = Held(_in_one_task(table, min_group), self.cached)
        if name in self._held:
            return self._held[name].ask({0: request})[0]
        if isinstance(request, Adopt):
            self._space = request.space
            return Done()
        assert isinstance(request, Explain)
        return explain(request, self._tables[name], self._space, min_group)


def _block(site: int, space: FeatureSpace, part: Part) -> Block:
    return Block(part.rows + (site << ROW_BITS), encode_rows(part.table, space))


def _in_one_task(table: Spread, min_group: int) -> Any:
    parts, empty = table.parts, Part(np.empty(0, np.int64), table.columns)
    if table.rows > (most := FIT_CELLS // max(len(table.columns.names), 1)):
        rows = np.sort(np.random.default_rng(0).choice(table.rows, most, replace=False))
        parts = parts.mapPartitions(partial(pick, rows))

    def gathered(keyed: Iterator[tuple[int, Part]]) -> Iterator[tuple[int, SiteJob]]:
        yield 0, job_of(union([empty, *(part for _, part in keyed)]).table, min_group=min_group)

    return parts.keyBy(lambda _: 0).partitionBy(1).mapPartitions(gathered, preservesPartitioning=True)
