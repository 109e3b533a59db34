"""Jobs over site daemons. Plain blocking sockets, so it also works inside a running event loop."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import zmq

from coordinator.network.interrupts import uninterrupted
from coordinator.network.link import Link
from coordinator.network.replies import joined, read_reply
from coordinator.network.settings import ClusterSettings
from coordinator.sites import Job, Sites
from protocol.envelope import MAX_BODY_BYTES, Envelope
from protocol.errors import FarflungError, InputError, SiteFailed
from protocol.keys import KeyPair
from protocol.messages.base import ReplyT, Request
from protocol.messages.status import SiteStatus, Status

_TICK_MS = 50


class ClusterSites(Sites):
    """The sites of a cluster.toml. Each job has links of its own, so threads may share this object."""

    def __init__(self, settings: ClusterSettings, keys: KeyPair, without: Iterable[str] = ()) -> None:
        self._settings = settings
        self._keys = keys
        known, without = [site.name for site in settings.sites], list(without)
        if unknown := [name for name in without if name not in known]:
            raise InputError(f"the cluster has no site named {unknown[0]}. Its sites: {', '.join(known)}")
        self.names = tuple(name for name in known if name not in without)
        self.left_out = tuple(name for name in known if name in without)
        if not self.names:
            raise InputError(
                "no site is left to ask" if known else "no sites yet: run `farflung cluster add`"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Nothing stays open between jobs."""

    @contextmanager
    def job(self) -> Iterator["ClusterJob"]:
        with self._links() as links:
            for link in links.values():
                link.open()
            yield ClusterJob(links, self._settings.max_rows)

    def status(self, wait: float = 0) -> dict[str, SiteStatus | FarflungError]:
        """Each site's status or failure, as soon as all are ready or once `wait` seconds have passed."""
        give_up = time.monotonic() + wait
        while True:
            found = self._status_once()
            ready = all(isinstance(each, SiteStatus) and each.ready for each in found.values())
            if ready or time.monotonic() > give_up:
                return found
            time.sleep(0.1)

    def _status_once(self) -> dict[str, SiteStatus | FarflungError]:
        found: dict[str, Any] = {}
        brief = self._settings.timeout / 3  # nothing is lost by giving up on a status
        with self._links(timeout=brief, deadline=self._settings.grace) as links:
            for name, link in links.items():
                try:
                    link.open()
                except FarflungError as error:
                    found[name] = error
            for link in links.values():
                link.ask(Envelope().holding(Status()))
            while pending := [link for name, link in links.items() if name not in found]:
                found |= _wait(pending, pending)
                found |= {
                    link.site.name: _status(link.site.name, link.reply) for link in pending if link.reply
                }
        return {name: found[name] for name in self.names}

    @contextmanager
    def _links(self, **changes: float) -> Iterator[dict[str, Link]]:
        settings, job = self._settings.model_copy(update=changes), os.urandom(16)
        with zmq.Context() as context, ExitStack() as stack:
            context.set(zmq.MAX_SOCKETS, 3 * len(self.names) + 1)
            links = {}
            # Ctrl-C inside pyzmq can leave a socket that its context does not know, and waits on for ever.
            try:
                with uninterrupted():
                    for site in (site for site in settings.sites if site.name in self.names):
                        links[site.name] = Link(context, site, self._keys, settings, job)
                        stack.callback(links[site.name].close)
            except zmq.ZMQError as error:
                raise InputError(f"cannot make a link to each site: {error}. Raise `ulimit -n`") from None
            try:
                yield links
            finally:
                with uninterrupted():
                    stack.close()


class ClusterJob(Job):
    one_owner = False

    def __init__(self, links: Mapping[str, Link], max_rows: int) -> None:
        super().__init__()
        self.names = tuple(links)
        self._links = links
        self._rows_left = dict.fromkeys(links, max_rows)

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        distinct = {id(request): request for request in requests.values()}
        sealed = {key: _seal(request) for key, request in distinct.items()}  # once, however many sites get it
        asked = [self._links[name] for name in requests]
        for link, request in zip(asked, requests.values(), strict=True):
            link.ask(sealed[id(request)])
        errors = _wait(asked, list(self._links.values()))
        if errors:  # name every site that is away, not only the first whose time ran out
            errors = {name: link.why_down() for name, link in self._links.items() if link.lost} | errors
        replies = {}
        for name, request in requests.items():
            try:
                if envelope := self._links[name].reply:
                    replies[name] = self._accept(name, request, envelope)
            except FarflungError as error:
                errors[name] = error
        if errors:
            raise joined(errors)
        return replies

    def _accept(self, name: str, request: Request[ReplyT], envelope: Envelope) -> ReplyT:
        reply = read_reply(name, request, envelope)
        self._rows_left[name] -= len(reply.disclosure().rows)
        if self._rows_left[name] < 0:
            raise SiteFailed(f"site {name}: it sent more rows than `max_rows` in cluster.toml allows", [name])
        self.traffic[name].record(reply, sent=envelope.size, received=self._links[name].request.size)
        return reply


def _status(name: str, envelope: Envelope) -> SiteStatus | FarflungError:
    try:
        return read_reply(name, Status(), envelope)
    except FarflungError as error:
        return error


def _seal(request: Request[Any]) -> Envelope:
    letter = Envelope().holding(request)
    if len(letter.body) > MAX_BODY_BYTES:
        raise InputError(f"a {letter.kind} request would pass the limit of {MAX_BODY_BYTES >> 20} MiB")
    return letter


def _wait(asked: Sequence[Link], watched: Sequence[Link]) -> dict[str, FarflungError]:
    """Wait until each of `asked` has its reply, or any of `watched` is given up."""
    poller = zmq.Poller()
    for link in watched:
        poller.register(link.endpoint.socket, zmq.POLLIN)
        poller.register(link.endpoint.monitor, zmq.POLLIN)
    errors: dict[str, FarflungError] = {}
    due, last_round = watched, time.monotonic()
    while True:
        for link in due:
            try:
                link.advance(waiting=link in asked)
            except FarflungError as error:
                errors[link.site.name] = error
        if errors or all(link.reply for link in asked):
            return errors
        ready = dict(poller.poll(_TICK_MS))
        due = [link for link in watched if link.endpoint.socket in ready or link.endpoint.monitor in ready]
        if time.monotonic() - last_round >= _TICK_MS / 1000:
            due, last_round = watched, time.monotonic()
