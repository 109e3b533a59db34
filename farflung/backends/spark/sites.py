"""Each file, folder or DataFrame is one site, however many partitions it spans."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

from coordinator.sites import Job, Progress, ResultT
from farflung.backends.owned import Chunks, Output, OwnedSites
from farflung.backends.spark.describe import describe
from farflung.backends.spark.explain import explain
from farflung.backends.spark.failures import plain_failures
from farflung.backends.spark.fit import FitSite
from farflung.backends.spark.parts import Part
from farflung.backends.spark.reading import Reader
from farflung.backends.spark.regions import KeyedPoints, RegionJob, SparkJob
from farflung.backends.spark.session import open_session
from farflung.backends.spark.site_tasks import persisted
from farflung.backends.spark.split import SplitReading, SpreadSite, SpreadSplit
from farflung.backends.spark.spread_table import SpreadTable, spread
from protocol.errors import FarflungError
from protocol.messages.base import Done, ReplyT, Request
from protocol.messages.columns import Adopt, Describe, FeatureSpace, TableOptions
from protocol.messages.top import ROW_BITS, Explain
from site_node.output.whole_files import CannotWrite
from site_node.output.worklist import HEADINGS, csv_line
from site_node.scoring.features import coded_rows, layout
from site_node.scoring.tally import Scoring, Tallies
from site_node.tables.read import read_chunks, source_name
from site_node.tables.table import Table

_SITES_AT_ONCE = 16


@contextmanager
def spark_sites(
    named: Mapping[str, Any],
    master: str | None,
    min_group: int,
    site: str | None,
    options: TableOptions,
    output: Output,
) -> Iterator["SparkSites"]:
    """A source is a file, folder or glob at any URI that Spark reads, a DataFrame, or a table in memory."""
    with open_session(master, named.values(), output) as session:
        if site is not None:
            (source,) = named.values()
            with plain_failures():
                named = SpreadSplit(source, site).sites(session, options)
        yield SparkSites(session, named, min_group)


class SparkSites(OwnedSites):
    def __init__(self, session: Any, sources: Mapping[str, Any], min_group: int) -> None:
        self.session, self.sources, self.min_group = session, dict(sources), min_group
        self.names = list(sources)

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

    def score(self, scoring: Scoring, chunks: Chunks, output: Output, progress: Progress) -> Tallies:
        """The executors score and write. `output` is a new folder, and each part in it has the header."""
        context, folder = self.session.sparkContext, output and os.path.expanduser(output)
        with self.job() as job:
            narrowed = partial(_narrowed, chunks, scoring.model.space)
            scored = context.union(
                job.each(
                    lambda name: job.read(name, narrowed).parts.map(partial(_scored, scoring, name)),
                    self.names,
                )
            )
            scored = persisted(scored, job.cached) if folder else scored
            tallies: Tallies = scored.keys().treeAggregate({}, scoring.merge, scoring.merge)
            try:
                if folder:
                    with plain_failures():
                        scored.values().mapPartitions(_with_header).saveAsTextFile(folder)
            except FarflungError as error:
                raise CannotWrite(f"Cannot write {folder}: {error}", result=tallies) from None
        return tallies


class TableJob(SparkJob):
    def __init__(self, sites: SparkSites) -> None:
        super().__init__()
        self.sites, self.names = sites, sites.names
        self.cached: list[Any] = []
        self._split = SplitReading(sites.session, self.cached)
        self._tables: dict[str, SpreadTable] = {}
        self._fitting: dict[str, FitSite] = {}

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        return self.recorded(requests, self.each(lambda name: self._answer(name, requests[name]), requests))

    def each(self, work: Callable[[str], ResultT], names: Iterable[str]) -> list[ResultT]:
        """Spark runs the jobs of several threads side by side."""
        with ThreadPoolExecutor(_SITES_AT_ONCE) as threads:
            return list(threads.map(work, names))

    def regrouped(self) -> Job:
        tables = [self._tables[name] for name in self.names]
        blocks = [each.parts.map(partial(_block, site, self._space)) for site, each in enumerate(tables)]
        rows = sum(each.rows for each in tables)
        job = RegionJob(self.sites.session.sparkContext.union(blocks), rows, self._space, self.cached)
        job.traffic = self.traffic
        return job

    def read(self, name: str, chunks: Callable[..., Iterator[Table]]) -> SpreadTable:
        source = self.sites.sources[name]
        if isinstance(source, SpreadSite):
            self._tables[name] = self._split.of(source, chunks)
        else:
            reader = Reader(source_name(source, name), chunks)
            self._tables[name] = spread(self.sites.session, source, reader, self.cached)
        return self._tables[name]

    def _answer(self, name: str, request: Request[Any]) -> Any:
        min_group = self.sites.min_group
        if isinstance(request, Describe):
            table = self.read(name, partial(read_chunks, options=request.options))
            if request.job == "top":
                return describe(request, table, min_group)
            self._fitting[name] = FitSite(table, min_group, self.cached)
        if name in self._fitting:
            return self._fitting[name].answer(request)
        if isinstance(request, Adopt):
            self._space = request.space
            return Done()
        assert isinstance(request, Explain)
        return explain(request, self._tables[name], self._space, min_group)


def _narrowed(chunks: Chunks, space: FeatureSpace, source: Any, name: str) -> Iterator[Table]:
    """Only the model's columns, so that the pieces need not agree on the others."""
    for table in chunks(source, name=name):
        yield table.narrowed([name for _, name, _ in layout(table, space)] if table.names else [])


def _scored(scoring: Scoring, site: str, part: Part) -> tuple[Tallies, str]:
    return scoring.chunk(site, part.table, int(part.rows[0]))


def _with_header(blocks: Iterable[str]) -> Iterable[str]:
    return (text.removesuffix("\n") for text in chain([csv_line(HEADINGS)], blocks))  # Spark adds it


def _block(site: int, space: FeatureSpace, part: Part) -> KeyedPoints:
    return KeyedPoints(part.rows + (site << ROW_BITS), coded_rows(part.table, space))
