"""Messages about the daemon and the link. No cell affects them."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.messages.base import Count, Disclosure, Message, Reply, Request
from protocol.messages.standing import Date

MAX_FAILURE_CHARS = 2_000
Cause = Literal["refused", "input", "protocol", "lost", "failed"]
Fault = Literal["table", "ledger", "disk", "worklists", "state"]


class SiteStatus(Reply):
    ready: bool  # False while the site loads its table, or has a fault
    fault: Fault | None = None
    jobs: Count
    epsilon: float  # its privacy level
    spent: float  # the most that any row has cost, as epsilon
    rows_published: Count
    published_on: Date | None  # the latest batch
    min_group: Count
    allow_rows: Count
    rows_sent: Count

    def disclosure(self) -> Disclosure:
        return Disclosure()


class Status(Request[SiteStatus]):
    """Answered at once, outside any job, even while the site computes."""

    reply_type = SiteStatus


class Close(Message):
    """Frees a job's state. It has no reply."""


class Probe(Message):
    """A site's test of whether an idle job's link is still there. It has number 0 and no reply."""


class Failure(Message):
    """Takes the place of any reply."""

    cause: Cause
    text: Annotated[str, Field(max_length=MAX_FAILURE_CHARS)]
