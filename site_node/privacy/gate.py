"""The policy gate. Every request passes `admit`, and every reply passes `release` or `record`, or stays."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from protocol.errors import ProtocolError, SiteFailed, SiteRefused
from protocol.messages.base import FEW, Disclosure, Request
from protocol.messages.top import Shortlist
from site_node.privacy.ledger import Entry, Ledger
from site_node.privacy.row_hashes import RowHashes
from site_node.settings import SiteSettings, log
from site_node.tables.table import Table

_WHAT_WORKS = "`compare`, `fit` and `score` need no rows"


@dataclass
class Account:
    """Whose job this is, and what it has been given."""

    key: str
    job: str
    purpose: str
    table: Table  # as the operator pinned it: a job's options must not make different rows hash alike
    rows_sent: set[int] = field(default_factory=set)


class Gate:
    def __init__(self, settings: Callable[[], SiteSettings], ledger: Ledger, secret: bytes) -> None:
        self.settings = settings
        self.ledger = ledger
        self.hashes = RowHashes(secret)
        self._lock = threading.Lock()  # jobs share one cap

    def admit(self, request: Request[Any], account: Account) -> None:
        if request.needs_consent():
            self._require_consent(account)
        if isinstance(request, Shortlist) and not self._covers(account.table):
            raise SiteRefused(
                f"this method sends every row, which its cap (allow_rows = {self.settings().allow_rows}) "
                "does not cover. Use the default method"
            )

    def release(self, request: Request[Any], disclosure: Disclosure, size: int, account: Account) -> None:
        """Returns only if the reply may leave, and is in the ledger."""
        settings = self.settings()
        coordinator = settings.coordinator_named_by(account.key)
        if coordinator is None:
            raise SiteRefused("key not accepted")
        if any(count not in (0, FEW) and count < settings.min_group for count in disclosure.counts):
            raise SiteRefused(f"the reply would describe fewer than min_group = {settings.min_group} rows")
        if replace(disclosure, counts=()) != Disclosure():
            self._require_consent(account)
        if not account.rows_sent.issuperset(disclosure.identified):
            raise ProtocolError("ids leave only for rows that this job has been sent")
        if disclosure == Disclosure():
            return
        charged = disclosure.rows + disclosure.exposed
        hashes = [*self.hashes.of(account.table, charged), *disclosure.gone]
        with self._lock:
            entry = Entry(
                time=datetime.now(UTC),
                coordinator=coordinator,
                key=account.key,
                job=account.job,
                purpose=account.purpose,
                request=type(request).__name__,
                bytes=size,
                summaries=len(disclosure.counts),
                distances=disclosure.distances,
                rows=disclosure.rows,
                exposed=disclosure.exposed,
                gone=len(disclosure.gone),
                ids=disclosure.identified,
                new_rows=self._within_cap(hashes, settings.allow_rows, not disclosure.rows),
            )
            self._record(entry)
        account.rows_sent.update(disclosure.rows)

    def record(self, request: Request[Any], summaries: int, size: int, account: Account) -> None:
        """`release`, for a reply that comes from noisy sums alone."""
        coordinator = self.settings().coordinator_named_by(account.key)
        if coordinator is None:
            raise SiteRefused("key not accepted")
        fields: dict[str, Any] = {"coordinator": coordinator, "key": account.key, "job": account.job}
        fields |= {"purpose": account.purpose, "request": type(request).__name__}
        self._record(Entry(time=datetime.now(UTC), bytes=size, summaries=summaries, **fields))

    @property
    def room(self) -> int:
        """How many rows that have never left still may."""
        return max(0, self.settings().allow_rows - len(self.ledger.rows_sent))

    def _require_consent(self, account: Account) -> None:
        settings = self.settings()
        if not settings.allow_rows:
            raise SiteRefused(
                "it sends summaries only (allow_rows = 0), and `top` needs some rows. "
                f"Ask its operator to raise allow_rows in site.toml. {_WHAT_WORKS}"
            )
        if 0 < len(account.table) < settings.min_group:
            raise SiteRefused(
                f"it has too few rows for `top` (min_group = {settings.min_group}). "
                f"`--without {settings.name}` searches the other sites. {_WHAT_WORKS}"
            )

    def _within_cap(self, hashes: Sequence[str], cap: int, exposed: bool) -> tuple[str, ...]:
        sent = self.ledger.rows_sent
        new = tuple(each for each in dict.fromkeys(hashes) if each not in sent)
        if new and len(sent) + len(new) > cap:
            # How many would be exposed depends on cells, and a refusal is charged nothing.
            more = "more, which its exact figures would give away" if exposed else f"{len(new)} more"
            raise SiteRefused(
                f"its cap is reached (allow_rows = {cap}): {len(sent)} rows have left, and the job needs "
                f"{more}. Ask its operator to raise allow_rows in site.toml. {_WHAT_WORKS}"
            )
        return new

    def _covers(self, table: Table) -> bool:
        room = self.room
        return len(table) <= room or len(set(self.hashes.of(table)) - self.ledger.rows_sent) <= room

    def _record(self, entry: Entry) -> None:
        try:
            self.ledger.append(entry)
        except OSError as error:
            log.error("cannot write the ledger: %s", error.strerror)
            raise SiteFailed("it cannot write its ledger, so it sends nothing") from None
