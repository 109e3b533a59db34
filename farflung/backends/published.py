"""Private sites inside this process: `.release` files, and tables that are published as a daemon would."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, cast

from coordinator.sites import Job, Sites
from farflung.backends.embedded import EmbeddedSites
from protocol import codec
from protocol.errors import InputError, SiteRefused
from protocol.messages.base import Reply, ReplyT, Request
from protocol.messages.columns import Describe, Description, TableOptions
from protocol.messages.release import Release
from site_node.jobs.published import PublishedJob
from site_node.privacy.noise import rho_of
from site_node.privacy.release import publish
from site_node.privacy.schema import draft_schema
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
    schema, rho = draft_schema(table, min_group), None if epsilon is None else rho_of(epsilon)
    batches = (publish(replace(table, ids=None), schema, rho),) if len(table) >= min_group else ()
    return Release(site=name[:200], declared=schema, epsilon=epsilon and float(epsilon), batches=batches)


class PublishedSites(Sites):
    """Each table is published once, when a job first needs it. With no `epsilon`, tables stay as they are."""

    def __init__(self, owned: EmbeddedSites, epsilon: float | None, options: TableOptions) -> None:
        self.names, self._owned, self._options = owned.names, owned, options
        self._epsilon, self._rho = epsilon, None if epsilon is None else rho_of(epsilon)
        self._releases: dict[str, tuple[Release, Description] | None] = {}

    @contextmanager
    def job(self) -> Iterator[Job]:
        for name, source in self._owned.sources.items():
            if name not in self._releases:
                self._releases[name] = self._publish(name, source)
        with self._owned.job() as owned:
            yield _Job(owned, self._releases, self._owned.min_group)

    def _publish(self, name: str, source: Any) -> tuple[Release, Description] | None:
        """The release, and what a daemon would know from its settings: the id, and the ignored columns."""
        if isinstance(source, Release) or is_release(source):
            release = source if isinstance(source, Release) else read_release(source)
            return release, Description(rows=0)
        if self._rho is None:
            return None
        table = read_table(source, self._options, name)
        release = release_of(table, name, self._options, self._owned.min_group, self._epsilon)
        return release, Description(rows=0, ignored=table.ignored, id=table.id_name)


class _Job(Job):
    one_owner = False

    def __init__(
        self, owned: Job, releases: Mapping[str, tuple[Release, Description] | None], least: int
    ) -> None:
        super().__init__()
        self.names, self._owned = owned.names, owned
        self._published = {
            name: (PublishedJob(each[0], least), each[1]) for name, each in releases.items() if each
        }

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        replies = {name: cast(ReplyT, self._answer(name, request)) for name, request in requests.items()}
        for name, reply in replies.items():
            requests[name].check(reply)
            self.traffic[name].record(reply, len(codec.encode(reply)), len(codec.encode(requests[name])))
        return replies

    def _answer(self, name: str, request: Request[Any]) -> Reply:
        if name not in self._published:
            return cast(Reply, self._owned.ask({name: request})[name])
        job, known = self._published[name]
        try:
            reply = job.answer(request)
        except SiteRefused as error:
            raise SiteRefused(f"site {name}: {error}", [name]) from None
        if isinstance(request, Describe) and isinstance(reply, Description):
            return reply.model_copy(update={"ignored": (*reply.ignored, *known.ignored), "id": known.id})
        return reply


def is_release(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return isinstance(source, Release) or (is_path and os.fsdecode(source).lower().endswith(SUFFIX))
