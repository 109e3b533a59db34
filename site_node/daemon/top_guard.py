"""Answers the requests of one `top` job, and tells the gate which rows each reply gives away."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from protocol.messages.base import Disclosure, Reply, Request
from protocol.messages.columns import Describe
from protocol.messages.top import Offers
from site_node.jobs.dispatch import SiteJob, answer
from site_node.privacy.exposure.moments import exposed_rows
from site_node.privacy.gate import Gate
from site_node.tables.table import Table


class TopGuard:
    """`pinned` is the table as its operator offers it, before any of the job's options."""

    def __init__(self, gate: Gate, pinned: Table, job: SiteJob) -> None:
        self._gate, self._pinned, self._job = gate, pinned, job

    @contextmanager
    def answer(self, request: Request[Any]) -> Iterator[tuple[Reply, Disclosure]]:
        """The gate must release the reply inside the block."""
        job = self._job
        reply = answer(request, job)
        if isinstance(reply, Offers):
            reply = reply.model_copy(update={"room": min(self._gate.room, len(reply.keys))})
        exposed = exposed_rows(job.table.numbers, job.min_group) if isinstance(request, Describe) else ()
        yield reply, replace(reply.disclosure(), exposed=exposed)
