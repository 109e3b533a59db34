"""What each job would send from one site, found by running the real jobs through the real gate."""

import logging
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import farflung
from coordinator.network.replies import read_reply
from coordinator.sites import Job, Progress, Sites
from protocol.envelope import Envelope
from protocol.errors import FarflungError
from protocol.keys import CoordinatorCard, KeyPair
from protocol.messages.base import Message, Reply, ReplyT, Request
from site_node.daemon.session import Session
from site_node.daemon.source import Source
from site_node.privacy.gate import Gate
from site_node.privacy.ledger import Ledger, read_entries
from site_node.settings import SiteSettings, log

_NOBODY = CoordinatorCard(name="preview", key="0" * 64)
_USUAL_K = 50


@dataclass
class JobPreview:
    replies: list[tuple[Reply, int]] = field(default_factory=list)  # each with its size in bytes
    result: Any = None
    obstacle: str | None = None  # why the job does not get to its end


@dataclass(frozen=True)
class Preview:
    """`top` is run as if the site permitted it, so that an operator can look before consenting."""

    settings: SiteSettings
    rows: int
    rows_sent: int  # so far, by the ledger
    new_rows: int  # that this `top` would add to them
    jobs: dict[str, JobPreview]

    @property
    def permits_top(self) -> bool:
        cap = self.settings.allow_rows
        return cap > 0 and self.new_rows <= max(0, cap - self.rows_sent)

    def as_dict(self) -> dict[str, Any]:
        jobs = {
            name: {
                "obstacle": job.obstacle,
                "replies": [
                    {"reply": type(reply).__name__, "bytes": size, "content": _plain(reply)}
                    for reply, size in job.replies
                ],
            }
            for name, job in self.jobs.items()
        }
        jobs["top"] |= {"permitted": self.permits_top, "new_rows": self.new_rows}  # type: ignore[dict-item]
        return {"site": self.settings.name, "rows_sent": self.rows_sent, "jobs": jobs}


def preview_site(settings: SiteSettings, progress: Progress) -> Preview:
    log.addHandler(logging.NullHandler())  # refusals are part of the preview
    ledger, source = Ledger(), Source()
    for entry in read_entries(settings.ledger):
        ledger.append(entry)
    rows_sent, rows = len(ledger.rows_sent), len(source.snapshot(settings).table)
    secret = KeyPair.read(settings.key_file).secret

    def rehearse(work: Callable[[Sites], Any], peers: int = 0, **changes: Any) -> JobPreview:
        trial = settings.model_copy(update={"coordinators": (_NOBODY,), **changes})
        sites = _Rehearsal(Gate(lambda: trial, ledger, secret), source, peers)
        try:
            sites.found.result = work(sites)
        except FarflungError as error:
            sites.found.obstacle = str(error)
        return sites.found

    # Models are compared only among several sites, so a copy of this one stands in for the others.
    fit = rehearse(lambda sites: farflung.fit(sites, progress=progress), peers=1)
    score = JobPreview(obstacle="there is no model to try it with")
    if fit.result:
        with tempfile.TemporaryDirectory() as folder:
            score = rehearse(lambda sites: farflung.score(fit.result, sites), worklists=Path(folder))
    k = max(1, min(_USUAL_K, rows - 1))
    top = rehearse(lambda sites: farflung.top(sites, k=k, progress=progress), allow_rows=1 << 61)
    jobs = {"fit": fit, "score": score, "top": top}
    return Preview(settings, rows, rows_sent, len(ledger.rows_sent) - rows_sent, jobs)


class _Rehearsal(Sites, Job):
    """One job at one site, with no socket. Each of `peers` repeats the site's replies."""

    one_owner = False

    def __init__(self, gate: Gate, source: Source, peers: int) -> None:
        super().__init__()
        self.names = [gate.settings().name, *(f"/{number}" for number in range(peers))]
        self.found = JobPreview()
        self._session = Session(gate, source, _NOBODY.key, b"")

    @contextmanager
    def job(self) -> Iterator[Job]:
        yield self

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        if not requests:
            return {}
        name = self.names[0]
        letter = Envelope().holding(requests[name])
        envelope = self._session.respond(letter)
        reply = read_reply(name, requests[name], envelope)
        self.traffic[name].record(reply, envelope.size, letter.size)
        self.found.replies.append((reply, envelope.size))
        return dict.fromkeys(requests, reply)


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {name: _plain(each) for name, each in value}
    if isinstance(value, np.ndarray | list | tuple):
        return [_plain(each) for each in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return None if value == math.inf else value  # JSON has no infinity
