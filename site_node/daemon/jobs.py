"""The open jobs, and what to do with each request that arrives. No sockets and no threads."""

from collections.abc import Callable
from dataclasses import dataclass

from protocol.envelope import Envelope
from protocol.messages.status import Cause, Failure
from site_node.daemon.session import Session
from site_node.settings import log


@dataclass(eq=False)
class OpenJob:
    key: str
    id: bytes
    session: Session
    route: bytes  # the link of its latest request
    seen: float  # when that link was last known to be there
    number: int = 0
    reply: Envelope | None = None  # to request `number`, kept in case the link lost it
    busy: bool = False
    closed: bool = False


class Jobs:
    def __init__(
        self, new_session: Callable[[str, bytes], Session], is_linked: Callable[[OpenJob], bool]
    ) -> None:
        self._is_linked = is_linked
        self._new_session = new_session
        self._open: dict[tuple[str, bytes], OpenJob] = {}  # by key too, so no one can join another's job

    def __len__(self) -> int:
        return len(self._open)

    def accept(
        self, key: str, route: bytes, letter: Envelope, now: float, limit: int
    ) -> OpenJob | Envelope | None:
        """The job that must now work on the request, or a reply to send at once, or nothing to do."""
        job = self._open.get((key, letter.job))
        if job is None:
            if letter.number != 1:
                return failure(letter, "lost", "it no longer holds the job: it restarted, or the job expired")
            if not self._make_room(limit):
                return failure(
                    letter, "failed", f"it is busy with other jobs (max_jobs = {limit}). Try later"
                )
            job = OpenJob(key, letter.job, self._new_session(key, letter.job), route, now)
            self._open[key, letter.job] = job
        job.route, job.seen = route, now
        if letter.number == job.number:
            return job.reply
        if job.busy or letter.number != job.number + 1:
            return failure(letter, "protocol", "request out of order")
        job.number, job.reply, job.busy = letter.number, None, True
        return job

    def finish(self, job: OpenJob, reply: Envelope) -> None:
        job.reply, job.busy = reply, False
        if job.closed:
            self._drop(job, "ended")

    def close(self, key: str, job_id: bytes) -> None:
        if job := self._open.get((key, job_id)):
            job.closed = True
            if not job.busy:
                self._drop(job, "ended")

    def sweep(self, now: float, expiry: float) -> None:
        """Time alone ends no job, since it may be waiting for a slower site."""
        for job in list(self._open.values()):
            if now - job.seen < min(1, expiry / 2):
                continue
            if self._is_linked(job):
                job.seen = now
            elif now - job.seen > expiry and not job.busy:
                self._drop(job, "expired")

    def _make_room(self, limit: int) -> bool:
        for job in sorted(self._open.values(), key=lambda job: job.seen):
            if len(self) >= limit and not job.busy and not self._is_linked(job):
                self._drop(job, "expired early, to make room")
        return len(self) < limit

    def _drop(self, job: OpenJob, how: str) -> None:
        del self._open[job.key, job.id]
        log.info("job %s: %s", job.session.name, how)


def failure(letter: Envelope, cause: Cause, text: str) -> Envelope:
    return letter.holding(Failure(cause=cause, text=text))
