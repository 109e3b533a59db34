"""One job at this site: a request's bytes in, through the gate and a site half, and a reply's bytes out."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from protocol.codec import decode
from protocol.envelope import MAX_BODY_BYTES, Envelope
from protocol.errors import InputError, JobLost, ProtocolError, SiteFailed, SiteRefused
from protocol.messages import columns, fit, score, top
from protocol.messages.base import Disclosure, Reply, Request
from protocol.messages.columns import Adopt, Describe, TableOptions
from protocol.messages.status import MAX_FAILURE_CHARS, Cause, Failure
from site_node.daemon.source import Source
from site_node.daemon.top_guard import TopGuard
from site_node.jobs.dispatch import SiteJob, answer
from site_node.privacy.gate import Account, Gate
from site_node.settings import log
from site_node.tables.table import Table

REQUESTS: dict[str, type[Request[Any]]] = {
    name: kind
    for module in (columns, top, fit, score)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Request) and hasattr(kind, "reply_type")
}
# A job keeps to its purpose. Otherwise `fit` could summarise a table that was not prepared for it.
_MODULE_OF = {"top": top.__name__, "fit": fit.__name__, "score": score.__name__}
_CAUSES: dict[type[Exception], Cause] = {
    SiteRefused: "refused",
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
        self._opened: tuple[Account, SiteJob] | None = None
        self._guard: TopGuard | None = None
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
        account, job = self._open(request) if isinstance(request, Describe) else self._continue(request)
        self._gate.admit(request, account)
        with self._reply(request, account, job) as (reply, disclosure):
            sealed = letter.holding(reply)
            if len(sealed.body) > MAX_BODY_BYTES:
                raise ProtocolError(f"the reply would pass the limit of {MAX_BODY_BYTES >> 20} MiB")
            self._gate.release(request, disclosure, sealed.size, account)
        self._opened = account, job
        self._adopted |= isinstance(request, Adopt)
        return sealed

    def _reply(
        self, request: Request[Any], account: Account, job: SiteJob
    ) -> AbstractContextManager[tuple[Reply, Disclosure]]:
        if isinstance(request, Describe):
            self._guard = TopGuard(self._gate, account.table, job) if account.purpose == "top" else None
        if self._guard:
            return self._guard.answer(request)
        reply = answer(request, job)
        return nullcontext((reply, reply.disclosure()))

    def _open(self, request: Describe) -> tuple[Account, SiteJob]:
        if self._opened:
            raise ProtocolError("request out of order: the job is already open")
        settings = self._gate.settings()
        log.info("job %s: %s for %s", self.name, request.job, settings.coordinator_named_by(self._key))
        snapshot = self._source.snapshot(settings)

        def load(options: TableOptions) -> Table:
            # A worklist stays here, and is of no use without its ids.
            return snapshot.for_job(
                options, permits_top=settings.allow_rows > 0, keep_ids=request.job == "score"
            )

        account = Account(self._key, self.name, request.job, snapshot.table)
        return account, SiteJob(load=load, min_group=settings.min_group, worklists=settings.worklists)

    def _continue(self, request: Request[Any]) -> tuple[Account, SiteJob]:
        if not self._opened:
            raise ProtocolError("request out of order: a job starts with Describe")
        account, job = self._opened
        if job.min_group != self._gate.settings().min_group:
            raise JobLost("its min_group changed during the job")
        if isinstance(request, Adopt):
            if self._adopted:
                raise ProtocolError("request out of order: the job already has a feature space")
        elif type(request).__module__ != _MODULE_OF[account.purpose]:
            raise ProtocolError(f"{type(request).__name__} is no part of `{account.purpose}`")
        return account, job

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
