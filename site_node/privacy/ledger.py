"""The append-only record of what has left the site: one JSON object a line, after a version line."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel, ValidationError

from protocol.errors import InputError
from site_node.output.durable import locked, sync, sync_folder
from site_node.privacy.exposure.past import SUFFIX, PastTotals

_HEADING = b'{"ledger":"farflung","version":1}\n'


class Spending(BaseModel):
    """Noise was drawn for `rows` rows. `rho` and `epsilon` are the most that any row has cost so far."""

    serial: int = 0  # of the state that holds the result
    rows: int = 0
    rho: float = 0.0
    epsilon: float = 0.0


class Entry(BaseModel):
    """One reply, or one `spending`. It names rows by place and by keyed hash, and holds no cell."""

    time: datetime
    coordinator: str
    key: str
    job: str
    purpose: str
    request: str
    bytes: int
    summaries: int = 0
    distances: int = 0
    rows: tuple[int, ...] = ()
    exposed: tuple[int, ...] = ()
    gone: int = 0  # exposed rows that have no place, since the table no longer holds them
    ids: tuple[int, ...] = ()
    new_rows: tuple[str, ...] = ()  # hashes of the rows that had never left before
    spending: Spending | None = None

    def spending_record(self) -> dict[str, Any] | None:
        if not self.spending:
            return None
        figures = self.spending.model_dump(exclude={"serial"})
        return {"time": self.time.strftime("%Y-%m-%dT%H:%M:%SZ"), "noise_for": self.purpose, **figures}


@dataclass
class JobTotals:
    first: Entry
    bytes: int = 0
    summaries: int = 0
    distances: int = 0
    new_rows: int = 0
    gone: int = 0
    rows: set[int] = field(default_factory=set)
    exposed: set[int] = field(default_factory=set)
    ids: set[int] = field(default_factory=set)

    def add(self, entry: Entry) -> None:
        self.bytes += entry.bytes
        self.summaries += entry.summaries
        self.distances += entry.distances
        self.new_rows += len(entry.new_rows)
        self.rows.update(entry.rows)
        self.exposed.update(set(entry.exposed) - self.rows)
        self.exposed.difference_update(entry.rows)
        self.gone += entry.gone
        self.ids.update(entry.ids)

    def record(self, *, places: bool = False) -> dict[str, Any]:
        """With `places`, rows are listed by their place in the table, not counted."""
        first = self.first
        return {
            "time": first.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "coordinator": first.coordinator,
            "job": first.job,
            "purpose": first.purpose,
            "summaries": self.summaries,
            "distances": self.distances,
            "rows": sorted(self.rows) if places else len(self.rows),
            "exposed": sorted(self.exposed) if places else len(self.exposed) + self.gone,
            "new_rows": self.new_rows,
            "ids": sorted(self.ids) if places else len(self.ids),
            "bytes": self.bytes,
        }


def by_job(entries: Iterable[Entry]) -> list[JobTotals]:
    jobs: dict[tuple[str, str], JobTotals] = {}
    for entry in entries:
        if not entry.spending:
            jobs.setdefault((entry.key, entry.job), JobTotals(entry)).add(entry)
    return list(jobs.values())


def read_entries(path: Path) -> Iterator[Entry]:
    return (entry for entry, _ in _entries_and_ends(path))


def _entries_and_ends(path: Path, start: int = 0) -> Iterator[tuple[Entry, int]]:
    """A last line without its end is a write that a crash cut short. Its reply was never sent."""
    try:
        with path.open("rb") as file:
            if not _HEADING.startswith(file.readline()):
                raise InputError(f"{path} is not a ledger that this version of farflung can read")
            file.seek(max(start, file.tell()))
            for number, line in enumerate(file, 2):
                if line.endswith(b"\n"):
                    yield _parse(line, f"{path}, line {number}" if not start else str(path)), file.tell()
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot read the ledger {path}: {error.strerror}") from None


def _parse(line: bytes, place: str) -> Entry:
    try:
        return Entry.model_validate_json(line)
    except ValidationError:
        raise InputError(f"{place} is damaged, so the cap cannot be kept. Restore it from a backup") from None


class Ledger:
    """Knows the rows that have left. This one remembers new entries in memory alone, as a preview needs."""

    def __init__(self) -> None:
        self.rows_sent: set[str] = set()
        self.past = PastTotals()
        self._spending = Spending()

    def append(self, entry: Entry) -> None:
        self.rows_sent.update(entry.new_rows)
        self._spending = entry.spending or self._spending

    def spend(self, purpose: str, spending: Spending) -> None:
        nobody: dict[str, Any] = {"coordinator": "", "key": "", "job": "", "request": ""}
        self.append(Entry(time=datetime.now(UTC), purpose=purpose, bytes=0, spending=spending, **nobody))

    def spending(self) -> Spending:
        """The latest."""
        return self._spending


class DiskLedger(Ledger):
    """One daemon at a time may hold it. An operator's command may add to it while the daemon runs."""

    def __init__(self, path: Path, *, for_daemon: bool = True) -> None:
        super().__init__()
        self._path, self.past = path, PastTotals(path.with_suffix(SUFFIX))
        self._end = 0  # of the last whole entry
        try:
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115 (its lock lasts as long as the daemon)
            if for_daemon:
                _lock(self._file, path)
            with self._caught_up():
                if not self._end:
                    self._write(_HEADING)
                    sync_folder(path.parent)
        except OSError as error:
            raise InputError(f"cannot write the ledger {path}: {error.strerror}") from None

    def append(self, entry: Entry) -> None:
        """Returns once the entry is on disk."""
        with self._caught_up():
            self._write(entry.model_dump_json(exclude_defaults=True).encode() + b"\n")
            super().append(entry)

    def spending(self) -> Spending:
        if os.fstat(self._file.fileno()).st_size > self._end:
            with self._caught_up():
                pass
        return self._spending

    @contextmanager
    def _caught_up(self) -> Iterator[None]:
        """Takes in what another process has written, and keeps it from writing more."""
        with locked(self._path):
            if self.is_in_place() and os.fstat(self._file.fileno()).st_size > self._end:
                for entry, end in _entries_and_ends(self._path, self._end):
                    super().append(entry)
                    self._end = end
            yield

    def close(self) -> None:
        self._file.close()

    def is_in_place(self) -> bool:
        end, found = self._end, os.fstat(self._file.fileno())  # in this order, as another thread may append
        try:
            return os.path.samestat(found, os.stat(self._path)) and found.st_size >= end
        except OSError:
            return False

    def _write(self, line: bytes) -> None:
        if not self.is_in_place():
            raise OSError(0, "it was moved, replaced or emptied under the running daemon")
        if os.fstat(self._file.fileno()).st_size > self._end:
            self._file.truncate(self._end)  # a write that failed, whose reply was never sent
        if self._file.write(line) != len(line):
            raise OSError(0, "the disk is full")
        sync(self._file.fileno())
        self._end += len(line)


def require_idle(path: Path) -> None:
    """Raises if a daemon holds this ledger."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        _lock(file, path)


def _lock(file: IO[bytes], path: Path) -> None:
    import fcntl  # POSIX only, as the daemon is; a coordinator need not be

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"this site is already running: another daemon holds {path}") from None
