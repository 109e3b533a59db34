"""Whether the site could run a job now. Tables load in another thread, so the daemon's loop goes on."""

from concurrent.futures import Executor, Future, wait
from contextlib import suppress

from protocol.errors import JobLost
from protocol.messages.status import SiteStatus
from site_node.daemon.source import Source, version_of
from site_node.daemon.warm_up import warm_up
from site_node.privacy.ledger import DiskLedger
from site_node.settings import SiteSettings, log

_BRIEF_SECONDS = 0.2  # a small table is then read before the answer, and is never seen loading


class Health:
    def __init__(self, source: Source, ledger: DiskLedger, workers: Executor, settings: SiteSettings) -> None:
        self._source, self._ledger, self._workers = source, ledger, workers
        self._version = version_of(settings)
        self._first = self._loading = workers.submit(self._start, settings)

    def raise_if_start_failed(self) -> None:
        if self._first.done():
            self._first.result()

    def status(self, settings: SiteSettings, jobs: int) -> SiteStatus:
        """A table that has changed is read again, since it may be broken now."""
        if self._loading.done() and self._version != (version := version_of(settings)):
            self._version, self._loading = version, self._workers.submit(self._load, settings)
            self._loading.add_done_callback(_log_failure)
            wait([self._loading], _BRIEF_SECONDS)
        loaded = self._loading.done()
        broken, has_ledger = loaded and self._loading.exception(), self._ledger.is_in_place()
        return SiteStatus(
            ready=loaded and has_ledger and not broken,
            fault="table" if broken else None if has_ledger else "ledger",
            jobs=jobs,
            min_group=settings.min_group,
            allow_rows=settings.allow_rows,
            rows_sent=len(self._ledger.rows_sent),
        )

    def _start(self, settings: SiteSettings) -> None:
        self._load(settings)
        if settings.allow_rows:
            warm_up()
        log.info("ready: min_group = %d, allow_rows = %d", settings.min_group, settings.allow_rows)

    def _load(self, settings: SiteSettings) -> None:
        with suppress(JobLost):  # the file is being written, and will be read again
            self._source.snapshot(settings)


def _log_failure(loading: Future[None]) -> None:
    if error := loading.exception():
        log.error("%s", error)
