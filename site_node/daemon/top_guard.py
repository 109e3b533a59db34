"""Answers the requests of one `top` job, and tells the gate which rows each reply gives away."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from protocol.errors import SiteRefused
from protocol.messages.base import Disclosure, Exposing, Reply, Request
from protocol.messages.columns import Describe, Description
from protocol.messages.top import Measure, Offers
from site_node.jobs.dispatch import SiteJob, answer
from site_node.privacy.exposure.moments import exposed_by
from site_node.privacy.exposure.secrets import Secrets
from site_node.privacy.gate import Gate
from site_node.tables.table import Table


class TopGuard:
    """`pinned` is the table as its operator offers it, before any of the job's options."""

    def __init__(self, gate: Gate, pinned: Table, job: SiteJob) -> None:
        self._gate, self._pinned, self._job = gate, pinned, job
        self._all_exposed = False

    @contextmanager
    def answer(self, request: Request[Any]) -> Iterator[tuple[Reply, Disclosure]]:
        """The gate must release the reply inside the block."""
        gate, job = self._gate, self._job
        if Secrets not in job.states:  # with them, the site halves blur whatever they are not charged for
            job.keep(Secrets(gate.hashes.all(self._pinned), gate.ledger.rows_sent, gate.ledger.past))
        secrets = job.state(Secrets)
        secrets.cap, secrets.charged = gate.settings().allow_rows, set()
        if isinstance(request, Describe):
            self._check_tokens(request)
        with secrets.past.transaction() if issubclass(request.reply_type, Exposing) else nullcontext():
            reply = answer(request, job)
            if isinstance(reply, Offers):
                reply = reply.model_copy(update={"room": min(gate.room, len(reply.keys))})
            if isinstance(reply, Description):
                exposed = exposed_by(reply, job.table, self._pinned, secrets, job.min_group)
                reply = reply.exposing(exposed)
            disclosure, rows = reply.disclosure(), len(self._pinned)
            exact = isinstance(request, Measure) and not request.coarse
            places = range(rows) if exact and not self._all_exposed else disclosure.exposed
            gone = tuple(secrets.gone[place - rows] for place in places if place >= rows)
            yield reply, replace(disclosure, exposed=tuple(at for at in places if at < rows), gone=gone)
        self._all_exposed |= exact

    def _check_tokens(self, request: Describe) -> None:
        """Refuses before it looks, since a refusal for want of room would tell that cells hold the tokens."""
        settings = self._gate.settings()
        tokens = set(request.options.missing) - set(settings.reading.missing)
        if len(tokens) * settings.min_group > self._gate.room:
            raise SiteRefused(
                "its cap has too little room for the cells that --missing may point to. Ask its operator to "
                "raise allow_rows, or to put the token under `missing`, in site.toml"
            )
