"""Runs site halves in Spark tasks, one site a partition, and carries their state from job to job.

Each state is an RDD made from the one before by a pure function. So a task may run twice, and Spark
rebuilds what a lost executor held by replaying the requests.
"""

import gc
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from protocol import codec
from protocol.errors import FarflungError
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.base import Done, Reply, Request
from protocol.messages.columns import FeatureSpace
from protocol.messages.top import Fetch, Measure
from site_node.jobs.dispatch import SiteJob, answer
from site_node.tables.read import read_table
from site_node.tables.table import Table

_LONGEST_CHAIN = 12  # a task carries every step back to the last shuffle

Step = dict[int, tuple[type[Request[Any]], bytes]]  # by site


class _State(NamedTuple):
    site: int
    states: dict[type, Any]
    reply: Reply | FarflungError | None


def persisted(rdd: Any, cached: list[Any]) -> Any:
    from pyspark import StorageLevel

    cached.append(rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER))  # spares the JVM a copy on each read
    return rdd


def job_of(table: Table, space: FeatureSpace | None = None, min_group: int = DEFAULT_MIN_GROUP) -> SiteJob:
    job = SiteJob(partial(read_table, table), min_group)
    if space:
        job.keep(table)
        job.keep(space)
    return job


class SiteTasks:
    """`jobs` is an RDD of (i, SiteJob), partitioned by i. It holds the rows, and never changes."""

    def __init__(self, jobs: Any, cached: list[Any]) -> None:
        self._jobs, self._cached = persisted(jobs, cached), cached
        self._state: Any = None
        self._steps: list[Step] = []  # not yet part of `_state`
        self._chain = 0

    def ask(self, requests: Mapping[int, Request[Any]]) -> dict[int, Any]:
        step, kind = _encoded(requests), type(next(iter(requests.values())))
        if kind is Measure:  # it neither reads nor changes the state
            replies = self._glance(self._jobs, [step])
        else:
            self._steps = [*self._steps, step]
            if kind.reply_type is Done:
                return dict.fromkeys(requests, Done())
            # Fetching again with the next request is cheaper than storing a state for it.
            replies = self._glance(self._current(), self._steps) if kind is Fetch else self._advance()
        for reply in replies.values():
            if isinstance(reply, FarflungError):
                raise reply
        return {site: replies[site] for site in requests}

    def _current(self) -> Any:
        """With equal partitioners, a union pairs up the partitions and moves nothing."""
        return self._jobs if self._state is None else self._jobs.union(self._state)

    def _glance(self, source: Any, steps: list[Step]) -> dict[int, Any]:
        def replies(items: Iterable[Any]) -> Iterator[tuple[int, Any]]:
            return ((site, state.reply) for site, state in _replay(steps, items))

        return dict(source.context.runJob(source, replies, sorted(steps[-1])))

    def _advance(self) -> dict[int, Any]:
        state = self._current().mapPartitions(partial(_replay, self._steps), preservesPartitioning=True)
        self._chain += 1
        if self._chain % _LONGEST_CHAIN == 0:  # unlike a local checkpoint, a shuffle survives its executor
            state = state.map(tuple).partitionBy(state.getNumPartitions()).mapValues(_State._make)
        replies = dict(persisted(state, self._cached).mapValues(lambda each: each.reply).collect())
        if self._state is not None:
            self._cached.remove(self._state.unpersist())
        self._state, self._steps = state, []
        return replies


def _encoded(requests: Mapping[int, Request[Any]]) -> Step:
    """Equal requests share their bytes, so candidates travel once however many sites there are."""
    distinct: dict[bytes, bytes] = {}
    encoded = ((site, type(request), codec.encode(request)) for site, request in requests.items())
    return {site: (kind, distinct.setdefault(data, data)) for site, kind, data in encoded}


def _replay(steps: list[Step], items: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, _State]]:
    (site, job), *earlier = items
    for _, state in earlier:
        job.site, job.states = state.site, state.states
    reply: Reply | FarflungError | None = None
    try:
        for kind, data in (step[site] for step in steps if site in step):
            reply = answer(codec.decode(data, kind), job)
    except FarflungError as error:
        reply = error
    _spare_the_collector()
    yield site, _State(job.site, job.states, reply)


@cache
def _spare_the_collector() -> None:
    """Spark collects garbage after every task, and walking Numba's objects takes longer than most tasks."""
    gc.freeze()
