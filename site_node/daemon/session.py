"""One job at this site: a request's bytes in, through the gate and a site half, and a reply's bytes out."""

from collections.abc import Callable
from typing import Any

from protocol.codec import decode
from protocol.envelope import MAX_BODY_BYTES, Envelope
from protocol.errors import InputError, JobLost, ProtocolError, SiteFailed, SiteRefused
from protocol.messages import columns, fit, release, score, top
from protocol.messages.base import Done, Reply, Request
from protocol.messages.columns import Adopt, Describe
from protocol.messages.release import SendRelease
from protocol.messages.status import MAX_FAILURE_CHARS, Cause, Failure
from site_node.daemon.job_options import check_options, table_for
from site_node.daemon.publishing import publisher_of, whole_release
from site_node.daemon.source import Snapshot, Source
from site_node.daemon.terms import Terms
from site_node.daemon.top_guard import TopGuard
from site_node.jobs.dispatch import SiteJob
from site_node.jobs.private import PrivateJob
from site_node.jobs.score import ScoreJob
from site_node.privacy.counts import Counts
from site_node.privacy.gate import Account, Gate
from site_node.privacy.state import StateLost
from site_node.settings import log

Half = TopGuard | Callable[[Request[Any]], Reply]  # only the first is given real rows to describe

REQUESTS: dict[str, type[Request[Any]]] = {
    name: kind
    for module in (columns, top, fit, score, release)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Request) and hasattr(kind, "reply_type")
}
# A job keeps to its purpose. Otherwise `top` could run the halves of `fit` on real rows.
_MODULE_OF = {"top": top.__name__, "fit": fit.__name__, "score": score.__name__}
_CAUSES: dict[type[Exception], Cause] = {
    SiteRefused: "refused",
    StateLost: "refused",
    ProtocolError: "protocol",
    JobLost: "lost",
    SiteFailed: "failed",
}


class Session:
    def __init__(self, gate: Gate, source: Source, key: str, job: bytes) -> None:
        self.name = job.hex()[:8]
        self._gate = gate
        self._source = source
        self._key = key
        self._opened: tuple[Account, Half] | None = None
        self._snapshot: Snapshot | None = None
        self._terms: Terms | None = None
        self._adopted = False

    def respond(self, letter: Envelope) -> Envelope:
        """Never raises: whatever goes wrong becomes a `Failure`."""
        try:
            return self._answer(letter)
        except Exception as error:
            return letter.holding(self._failure(letter.kind, error))

    def _answer(self, letter: Envelope) -> Envelope:
        if letter.kind not in REQUESTS:
            raise ProtocolError(f"unknown request {letter.kind}")
        request = decode(letter.body, REQUESTS[letter.kind])
        if self._opened and self._terms:
            self._terms.require_unchanged(self._gate.settings())
        if isinstance(request, SendRelease):  # any job may ask, at any time
            return self._send_release(letter, request)
        account, half = self._open(request) if isinstance(request, Describe) else self._continue(request)
        self._gate.admit(request, account)
        if isinstance(half, TopGuard):
            with half.answer(request) as (reply, disclosure):
                sealed = _sealed(letter, reply)
                self._gate.release(request, disclosure, sealed.size, account)
        else:
            sealed = self._recorded(letter, request, half(request), account)
        self._opened = account, half
        self._adopted |= isinstance(request, Adopt)
        return sealed

    def _recorded(self, letter: Envelope, request: Request[Any], reply: Reply, account: Account) -> Envelope:
        sealed = _sealed(letter, reply)
        if not isinstance(reply, Done):
            self._gate.record(request, len(reply.disclosure().counts), sealed.size, account)
        return sealed

    def _send_release(self, letter: Envelope, request: SendRelease) -> Envelope:
        settings = self._gate.settings()
        snapshot = (self._opened and self._snapshot) or self._source.snapshot(settings)
        account = self._opened[0] if self._opened else self._account("compare", snapshot)
        reply, _ = whole_release(publisher_of(settings, snapshot, self._gate.ledger))
        return self._recorded(letter, request, reply, account)

    def _account(self, purpose: str, snapshot: Snapshot) -> Account:
        log.info(
            "job %s: %s for %s", self.name, purpose, self._gate.settings().coordinator_named_by(self._key)
        )
        return Account(self._key, self.name, purpose, snapshot.table)

    def _open(self, request: Describe) -> tuple[Account, Half]:
        if self._opened:
            raise ProtocolError("request out of order: the job is already open")
        settings = self._gate.settings()
        incoming = request.job == "score" and settings.has_incoming
        snapshot = self._source.snapshot(settings, incoming)
        self._snapshot, self._terms = None if incoming else snapshot, Terms(settings, snapshot.schema)
        account = self._account(request.job, snapshot)
        check_options(request, snapshot)
        if request.job == "top":
            job = SiteJob(lambda _: table_for(request, snapshot), settings.min_group)
            job.keep(snapshot.schema)
            return account, TopGuard(self._gate, account.table, job)
        publisher = publisher_of(settings, snapshot, self._gate.ledger)
        if request.job == "fit":
            return account, PrivateJob(publisher, settings.ignore, snapshot.table.id_name).answer
        counts = Counts(snapshot.rows, publisher.store, settings.epsilon)
        table, published = table_for(request, snapshot), None if incoming else publisher
        files = settings.worklists, settings.memory_path
        return account, ScoreJob(request.options, table, snapshot.misfits, *files, counts, published).answer

    def _continue(self, request: Request[Any]) -> tuple[Account, Half]:
        if not self._opened:
            raise ProtocolError("request out of order: a job starts with Describe")
        account, half = self._opened
        if isinstance(request, Adopt) and account.purpose != "score":
            if self._adopted:
                raise ProtocolError("request out of order: the job already has a feature space")
        elif type(request).__module__ != _MODULE_OF[account.purpose]:
            raise ProtocolError(f"{type(request).__name__} is no part of `{account.purpose}`")
        return account, half

    def _failure(self, kind: str, error: Exception) -> Failure:
        cause: Cause
        if isinstance(error, InputError):
            cause, text = "input", error.public
        elif type(error) in _CAUSES:
            cause, text = _CAUSES[type(error)], str(error)
        else:
            # Its text could quote a cell.
            log.error("job %s: %s failed", self.name, kind, exc_info=error)
            return Failure(cause="failed", text=f"it failed at {kind}. The site's log has the details")
        log.warning("job %s: %s not answered: %r", self.name, kind, str(error)[:MAX_FAILURE_CHARS])
        return Failure(cause=cause, text=text[:MAX_FAILURE_CHARS])


def _sealed(letter: Envelope, reply: Reply) -> Envelope:
    sealed = letter.holding(reply)
    if len(sealed.body) > MAX_BODY_BYTES:
        raise ProtocolError(f"the reply would pass the limit of {MAX_BODY_BYTES >> 20} MiB")
    return sealed
