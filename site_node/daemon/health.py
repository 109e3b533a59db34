"""Whether the site could run a job now. Tables load in another thread, so the daemon's loop goes on."""

import os
import tempfile
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from pathlib import Path

from protocol.errors import JobLost, SiteError
from protocol.messages.columns import TableOptions
from protocol.messages.status import Fault, SiteStatus
from site_node.daemon.publishing import store_of
from site_node.daemon.source import Source, version_of
from site_node.daemon.warm_up import warm_up
from site_node.privacy.ledger import DiskLedger
from site_node.privacy.row_hashes import RowHashes
from site_node.privacy.state import Notes
from site_node.settings import SiteSettings, log, stamp
from site_node.tables.formats.database import queried
from site_node.tables.read import read_table

_BRIEF_SECONDS = 0.2  # a small table is then read before the answer, and is never seen loading
_TRIAL_BYTES = 1 << 16


class Health:
    def __init__(
        self, source: Source, ledger: DiskLedger, hashes: RowHashes, workers: Executor, settings: SiteSettings
    ) -> None:
        self._hashes = hashes
        self._source, self._ledger, self._workers = source, ledger, workers
        self._ledger_folder = settings.ledger.resolve().parent
        self._version = _version(settings)
        self._earlier: Future[None] | None = None  # which stands while a database is tried again
        self._waits = bool(settings.query)
        self._first = self._loading = workers.submit(self._start, settings)
        if self._waits:
            self._first.add_done_callback(_log_failure)

    def raise_if_start_failed(self) -> None:
        """A database that is down may come back."""
        if self._first.done() and not self._waits:
            self._first.result()

    def status(self, settings: SiteSettings, jobs: int) -> SiteStatus:
        """A table that has changed is read again, since it may be broken now. A database is always tried."""
        changed = self._version != (version := _version(settings))
        if self._loading.done() and (changed or settings.query):
            sound = not (changed or self._loading.exception())
            self._earlier = None if changed else self._loading
            self._version = version
            self._loading = self._workers.submit(_reach if sound else self._load, settings)
            self._loading.add_done_callback(_log_failure)
            wait([self._loading], _BRIEF_SECONDS)
        outcome = self._loading if self._loading.done() else self._earlier
        fault = "table" if outcome and outcome.exception() else self._storage_fault(settings)
        try:
            notes = store_of(settings, self._ledger).notes()
        except SiteError:
            notes, fault = Notes(spent=self._ledger.spending().epsilon), fault or "state"
        return SiteStatus(
            ready=bool(outcome) and not fault,
            fault=fault,
            jobs=jobs,
            epsilon=settings.epsilon,
            spent=notes.spent,
            rows_published=sum(notes.rows),
            published_on=notes.dates[-1] if notes.dates else None,
            min_group=settings.min_group,
            allow_rows=settings.allow_rows,
            rows_sent=len(self._ledger.rows_sent),
        )

    def _storage_fault(self, settings: SiteSettings) -> Fault | None:
        if not self._ledger.is_in_place():
            return "ledger"
        # The ledger is open already, so it needs room but no right to make a file.
        if (refusal := _trial_write(self._ledger_folder)) and not isinstance(refusal, PermissionError):
            return "disk"
        nearest = next(filter(os.path.lexists, [settings.worklists, *settings.worklists.parents]))
        return "worklists" if _trial_write(nearest) else None

    def _start(self, settings: SiteSettings) -> None:
        self._load(settings)
        if settings.allow_rows:
            warm_up()
        log.info("ready: epsilon = %g, allow_rows = %d", settings.epsilon, settings.allow_rows)

    def _load(self, settings: SiteSettings) -> None:
        with suppress(JobLost):  # the file is being written, and will be read again
            table = self._source.snapshot(settings).table
            if settings.allow_rows and not settings.query:  # each job runs a query anew
                self._hashes.all(table)


def _version(settings: SiteSettings) -> tuple[object, ...]:
    return version_of(settings), stamp(settings.schema_path)


def _reach(settings: SiteSettings) -> None:
    read_table(queried(settings.data, "SELECT 1 AS one", settings.password_file), TableOptions())


def _trial_write(folder: Path) -> OSError | None:
    """Only a real write meets quotas, reserved blocks and read-only mounts alike."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_TRIAL_BYTES))  # which no file system can compress away
    except OSError as error:
        return error
    return None


def _log_failure(loading: Future[None]) -> None:
    if error := loading.exception():
        log.error("%s", error)
