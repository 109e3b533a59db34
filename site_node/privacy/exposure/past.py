"""Remembers which rows each exact total rested on, since two totals can be subtracted.

It is a SQLite file beside the ledger. Like the ledger, it knows rows by keyed hash, and holds no cell.
"""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from protocol.errors import SiteFailed
from site_node.settings import log

_VERSION = 1
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS tables (digest TEXT PRIMARY KEY, added TEXT, gone TEXT);
    CREATE TABLE IF NOT EXISTS sums (rows TEXT PRIMARY KEY);
    PRAGMA user_version = {_VERSION};
"""


class PastTotals:
    """With no path, it remembers in memory alone."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One job at a time. What is added is on disk when the block ends, unless it raises."""
        try:
            with self._lock, self._database:
                yield
        except sqlite3.Error as error:
            log.error("cannot use %s: %s", self._path, error)
            raise SiteFailed("it cannot keep its record of exact totals, so it sends nothing") from None

    def has_table(self, digest: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM tables WHERE digest = ?", [digest]).fetchone())

    def tables(self) -> Iterator[tuple[list[str], list[str]]]:
        """Each table whose moments left, oldest first, as the rows added and gone since the one before."""
        for added, gone in self._database.execute("SELECT added, gone FROM tables ORDER BY rowid"):
            yield added.split(), gone.split()

    def add_table(self, digest: str, added: Iterable[str], gone: Iterable[str]) -> None:
        values = [digest, " ".join(added), " ".join(gone)]
        self._database.execute("INSERT INTO tables VALUES (?, ?, ?)", values)

    def sums(self) -> list[dict[str, float]]:
        return [json.loads(rows) for (rows,) in self._database.execute("SELECT rows FROM sums")]

    def add_sums(self, sums: Iterable[dict[str, float]]) -> None:
        values = ([json.dumps(each, sort_keys=True)] for each in sums)
        self._database.executemany("INSERT OR IGNORE INTO sums VALUES (?)", values)

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path or ":memory:", check_same_thread=False)
        if database.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
            raise sqlite3.DatabaseError("a later version of farflung wrote it")
        database.executescript(_TABLES)
        return database
