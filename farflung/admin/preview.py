"""What a site would send: its release or an example of one, and a rehearsal of `top`. Nothing is spent."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import farflung
from coordinator.network.replies import read_reply
from coordinator.sites import Job, Progress, Sites
from protocol.envelope import Envelope
from protocol.errors import FarflungError, SiteRefused
from protocol.keys import CoordinatorCard, KeyPair
from protocol.messages.base import Message, Reply, ReplyT, Request
from protocol.messages.release import Release, SendRelease
from protocol.messages.schema import Schema
from protocol.messages.standing import Standing
from site_node.daemon.publishing import publisher_of
from site_node.daemon.session import Session
from site_node.daemon.source import Source
from site_node.privacy.exposure.past import SUFFIX
from site_node.privacy.gate import Gate
from site_node.privacy.ledger import Ledger, read_entries
from site_node.privacy.noise import DELTA, rho_of
from site_node.privacy.release import publish
from site_node.settings import SiteSettings, log
from site_node.tables.table import Table, Text

_NOBODY = CoordinatorCard(name="preview", key="0" * 64)
_USUAL_K = 50
_MOST_EXAMPLE_ROWS = 20_000


@dataclass
class JobPreview:
    replies: list[tuple[Reply, int]] = field(default_factory=list)  # each with its size in bytes
    result: Any = None
    obstacle: str | None = None  # why the job does not get to its end


@dataclass(frozen=True)
class Preview:
    """`top` is run as if the site permitted it, so that an operator can look before consenting."""

    settings: SiteSettings
    schema: Schema
    is_checked: bool  # False for a schema that a daemon drafted
    rows: int
    standing: Standing
    release: Release
    is_example: bool  # the site has published nothing, so `release` is one of made-up rows
    rows_sent: int  # so far, by the ledger
    new_rows: int  # that this `top` would add to them
    top: JobPreview

    @property
    def permits_top(self) -> bool:
        cap = self.settings.allow_rows
        return cap > 0 and self.new_rows <= max(0, cap - self.rows_sent)

    @property
    def promise(self) -> str:
        unit = "person" if self.settings.person else "row"
        return (
            f"All that this site ever sends looks almost the same with any one {unit}'s cells as without "
            f"them, whoever asks and however often. It is differentially private for each {unit}, at "
            f"epsilon {round(self.standing.promised, 1):g} and delta {DELTA:g}."
        )

    def as_dict(self) -> dict[str, Any]:
        replies = [
            {"reply": type(reply).__name__, "bytes": size, "content": _plain(reply)}
            for reply, size in self.top.replies
        ]
        top = {"obstacle": self.top.obstacle, "permitted": self.permits_top, "new_rows": self.new_rows}
        return {
            "site": self.settings.name,
            "promise": self.promise,
            "schema": _plain(self.schema.columns),
            "standing": _plain(self.standing),
            "example" if self.is_example else "release": _plain(self.release),
            "rows_sent": self.rows_sent,
            "jobs": {"top": top | {"replies": replies}},
        }


def preview_site(settings: SiteSettings, progress: Progress) -> Preview:
    log.addHandler(logging.NullHandler())  # refusals are part of the preview
    ledger, source = Ledger(), Source()
    for entry in read_entries(settings.ledger):
        ledger.append(entry)
    ledger.past.restore(settings.ledger.with_suffix(SUFFIX))
    snapshot, rows_sent = source.snapshot(settings), len(ledger.rows_sent)
    rows, (release, standing) = len(snapshot.table), publisher_of(settings, snapshot, ledger).stored()
    if is_example := not release.batches:
        batch = publish(_made_up(snapshot.schema, rows), snapshot.schema, rho_of(settings.epsilon))
        release = Release(
            site="example", declared=snapshot.schema, epsilon=settings.epsilon, batches=(batch,)
        )

    trial = settings.model_copy(update={"coordinators": (_NOBODY,), "allow_rows": 1 << 61})
    sites = _Rehearsal(Gate(lambda: trial, ledger, KeyPair.read(settings.key_file).secret), source)
    try:
        sites.found.result = farflung.top(sites, k=max(1, min(_USUAL_K, rows - 1)), progress=progress)
    except FarflungError as error:
        sites.found.obstacle = str(error)
    new_rows = len(ledger.rows_sent) - rows_sent
    schema = snapshot.schema, snapshot.is_checked
    return Preview(settings, *schema, rows, standing, release, is_example, rows_sent, new_rows, sites.found)


def _made_up(schema: Schema, rows: int) -> Table:
    random, rows = np.random.default_rng(0), min(max(rows, 1), _MOST_EXAMPLE_ROWS)
    centres, scales = ([getattr(each, name) for each in schema.numbers] for name in ("centre", "scale"))
    texts = {
        each.name: Text(
            random.integers(len(each.values) or 1, size=rows, dtype=np.int32), each.values or ("?",)
        )
        for each in schema.categories
    }
    names = tuple(each.name for each in schema.numbers)
    return Table(
        "example", (*names, *texts), names, random.normal(centres, scales, (rows, len(names))), texts
    )


class _Rehearsal(Sites, Job):
    """One job at one site, with no socket. The site withholds its release, since asking would publish it."""

    one_owner = False

    def __init__(self, gate: Gate, source: Source) -> None:
        super().__init__()
        self.names, self.found = [gate.settings().name], JobPreview()
        self._session = Session(gate, source, _NOBODY.key, b"")

    @contextmanager
    def job(self) -> Iterator[Job]:
        yield self

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        replies = {}
        for name, request in requests.items():
            if isinstance(request, SendRelease):
                raise SiteRefused("a preview publishes nothing", [name])
            letter = Envelope().holding(request)
            envelope = self._session.respond(letter)
            replies[name] = reply = read_reply(name, request, envelope)
            self.traffic[name].record(reply, envelope.size, letter.size)
            self.found.replies.append((reply, envelope.size))
        return replies


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {name: _plain(each) for name, each in value}
    if isinstance(value, np.ndarray | list | tuple):
        return [_plain(each) for each in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return None if value == math.inf else value  # JSON has no infinity
