"""Private sites inside this process: `.release` files, and tables that are published as a daemon would."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from typing import Any, TypeVar, cast

from threadpoolctl import threadpool_limits

from anomaly_math.runtime.cores import in_pieces
from coordinator.sites import Job, Sites
from farflung.backends.embedded import EmbeddedSites
from protocol import codec
from protocol.errors import InputError, SiteRefused
from protocol.limits import MAX_LEVELS
from protocol.messages.base import ReplyT, Request
from protocol.messages.columns import TableOptions
from protocol.messages.fit import CountRealScores
from protocol.messages.release import Release
from site_node.jobs.private import PrivateJob
from site_node.jobs.published import PublishedJob
from site_node.privacy.noise import rho_of
from site_node.privacy.publisher import Publisher
from site_node.privacy.release import publish
from site_node.privacy.rows import RowsOfOneRun
from site_node.privacy.schema import MOST_NAMED, draft_schema
from site_node.privacy.state import Store
from site_node.stand_in.release_file import SUFFIX, read_release
from site_node.tables.read import read_table
from site_node.tables.table import Table


def privately(sites: Sites, epsilon: float | None, options: TableOptions) -> Sites:
    """The same sites, unless `epsilon` is given or one of them is a `.release` file."""
    given: object = epsilon
    if given is not None and (not isinstance(given, Real) or isinstance(given, bool)):
        raise InputError(f"epsilon must be a number, such as 8, not {given!r}.")
    if not isinstance(sites, EmbeddedSites):
        if epsilon is not None:
            raise InputError(
                "--epsilon is for files on this machine. Each daemon sets its own, and Spark adds no noise."
            )
        return sites
    if epsilon is None and not any(map(is_release, sites.sources.values())):
        return sites
    return PublishedSites(sites, epsilon and float(epsilon), options)


def release_of(
    table: Table, name: str, options: TableOptions, min_group: int, epsilon: float | None = None
) -> Release:
    """As a new daemon would publish the table. With no `epsilon`, it gets no noise."""
    named, rho = (MAX_LEVELS, None) if epsilon is None else (MOST_NAMED, rho_of(epsilon))
    schema = draft_schema(table, min_group, keep=options.keep, most_named=named)
    batches = (publish(replace(table, ids=None), schema, rho),) if len(table) >= min_group else ()
    return Release(site=name[:200], declared=schema, epsilon=epsilon and float(epsilon), batches=batches)


Half = PublishedJob | PrivateJob
ResultT = TypeVar("ResultT")


class PublishedSites(Sites):
    """Each table is published once, when a job first needs it. With no `epsilon`, tables stay as they are."""

    def __init__(self, owned: EmbeddedSites, epsilon: float | None, options: TableOptions) -> None:
        self.names, self._owned, self._options, self._epsilon = owned.names, owned, options, epsilon
        if epsilon is not None:
            rho_of(epsilon)  # refuses one that is out of range
        self._halves: dict[str, Callable[[], Half] | None] = {}

    @contextmanager
    def job(self) -> Iterator[Job]:
        for name, source in self._owned.sources.items():
            if name not in self._halves:
                self._halves[name] = self._opener(name, source)
        with threadpool_limits(1):  # the sites take the cores
            halves = _side_by_side({name: opener for name, opener in self._halves.items() if opener})
        with self._owned.job() as owned:
            yield _Job(owned, halves)

    def _opener(self, name: str, source: Any) -> Callable[[], Half] | None:
        least = self._owned.min_group
        if is_release(source):
            return partial(
                PublishedJob, source if isinstance(source, Release) else read_release(source), least
            )
        if self._epsilon is None:
            return None
        table, epsilon = read_table(source, self._options, name), self._epsilon

        @cache
        def publisher() -> Publisher:
            schema = draft_schema(table, least, keep=self._options.keep)
            return Publisher(name, RowsOfOneRun(replace(table, ids=None), schema), Store(), epsilon, least)

        return lambda: PrivateJob(publisher(), table.ignored, table.id_name)


class _Job(Job):
    one_owner = False

    def __init__(self, owned: Job, published: Mapping[str, Half]) -> None:
        super().__init__()
        self.names, self._owned, self._published = owned.names, owned, published

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        asks = {name: partial(self._answer, name, request) for name, request in requests.items()}
        # The other requests are about short stand-ins, and use libraries that set process-wide state.
        counting = all(isinstance(request, CountRealScores) for request in requests.values())
        replies = _side_by_side(asks) if counting else {name: ask() for name, ask in asks.items()}
        for name, reply in replies.items():
            requests[name].check(reply)
            self.traffic[name].record(reply, len(codec.encode(reply)), len(codec.encode(requests[name])))
        return replies

    def _answer(self, name: str, request: Request[ReplyT]) -> ReplyT:
        if name not in self._published:
            return self._owned.ask({name: request})[name]
        try:
            return cast(ReplyT, self._published[name].answer(request))
        except SiteRefused as error:
            raise SiteRefused(f"site {name}: {error}", [name]) from None


def _side_by_side(works: Mapping[str, Callable[[], ResultT]]) -> dict[str, ResultT]:
    names = list(works)
    pieces = in_pieces(lambda start, stop: {name: works[name]() for name in names[start:stop]}, len(names))
    return {name: result for piece in pieces for name, result in piece.items()}


def is_release(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return isinstance(source, Release) or (is_path and os.fsdecode(source).lower().endswith(SUFFIX))
