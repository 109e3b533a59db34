"""The one interface through which a coordinator half reaches its sites.

Embedded sites, ZeroMQ and Spark each implement it.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from protocol.errors import InputError, JobLost
from protocol.messages.base import Reply, ReplyT, Request
from protocol.messages.top import ROW_BITS, Rows

ResultT = TypeVar("ResultT")
Progress = Callable[[str], None]

_ATTEMPTS = 4


def silent(_line: str) -> None:
    """The progress callback that shows nothing."""


def check_progress(progress: object) -> None:
    if not callable(progress):
        raise InputError(f"progress must be a function that takes a line, such as print, not {progress!r}.")


@dataclass
class Traffic:
    """What one site sent and received, counted from the messages themselves."""

    bytes_sent: int = 0
    bytes_received: int = 0
    summaries: int = 0
    distances: int = 0
    ids: int = 0
    rows: set[int] = field(default_factory=set)  # by key, since regrouped rows come from several sites
    exposed: set[int] = field(default_factory=set)  # places of the rows that stayed, but can be worked out

    def record(self, reply: Reply, sent: int, received: int) -> None:
        disclosure = reply.disclosure()
        self.bytes_sent += sent
        self.bytes_received += received
        self.summaries += len(disclosure.counts)
        self.distances += disclosure.distances
        self.ids += len(disclosure.identified)
        if isinstance(reply, Rows):
            self.rows.update(reply.candidates.keys.tolist())
        self.exposed.difference_update(disclosure.rows)
        if disclosure.exposed:
            self.exposed |= set(disclosure.exposed) - {key % (1 << ROW_BITS) for key in self.rows}

    def as_dict(self) -> dict[str, int]:
        return {**vars(self), "rows": len(self.rows), "exposed": len(self.exposed)}


class Job(ABC):
    """One job's line to its sites."""

    names: Sequence[str]
    one_owner: bool  # nothing is refused or capped, so few rounds matter more than few rows

    def __init__(self) -> None:
        self.traffic: defaultdict[str, Traffic] = defaultdict(Traffic)

    @abstractmethod
    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        """Every reply, in the order of `requests`, or an error that names the sites that failed.

        Each reply has passed its request's `check`, and is recorded in `traffic`.
        """

    def ask_all(self, request: Request[ReplyT]) -> dict[str, ReplyT]:
        return self.ask(dict.fromkeys(self.names, request))

    def labels(self, site: str, rows: Sequence[int]) -> list[dict[str, str | None]]:
        """Each row's dates and other unmeasured cells, where the rows are at hand. No message holds them."""
        return [{} for _ in rows]

    def regrouped(self) -> "Job":
        """The same points and keys, held however they are searched best. It shares this job's `traffic`.

        Only rows with one owner may move. Call it once the sites have adopted a feature space.
        """
        return self


class Sites(ABC):
    """Sites that can run any number of jobs."""

    names: Sequence[str]
    left_out: Sequence[str] = ()  # sites that the user chose to go on without

    @abstractmethod
    def job(self) -> AbstractContextManager[Job]:
        """Open a job. Leaving the context frees its state at the sites."""

    def run(self, work: Callable[[Job], ResultT]) -> ResultT:
        """Run a coordinator half, from the start again if a site restarts under it."""
        traffic: defaultdict[str, Any] = defaultdict(Traffic)
        attempts_left = _ATTEMPTS
        while True:
            with self.job() as job:
                job.traffic = traffic  # what left in a failed attempt has still left
                try:
                    return work(job)
                except JobLost:
                    attempts_left -= 1
                    if not attempts_left:
                        raise
