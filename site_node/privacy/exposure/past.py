"""Remembers which rows each exact total rested on, since totals can be combined.

It is a SQLite file beside the ledger. Like the ledger, it knows rows by keyed hash.
"""

import json
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Ints
from protocol.errors import SiteFailed
from site_node.settings import log

SUFFIX = ".totals"

_VERSION = 1
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS sketches (subject TEXT, digest BLOB, sketch BLOB, UNIQUE (subject, digest));
    CREATE TABLE IF NOT EXISTS sums (id INTEGER PRIMARY KEY, told REAL, derived INTEGER, terms TEXT);
    CREATE TABLE IF NOT EXISTS members (row TEXT, distance REAL, sum INTEGER, derived INTEGER);
    CREATE INDEX IF NOT EXISTS by_row ON members (row, distance);
    PRAGMA user_version = {_VERSION};
"""
_AMONG = "row IN (SELECT value FROM json_each(?))"


class Term(NamedTuple):
    """One row's part in a sum, as far as the coordinator knew it before."""

    distance: float
    width: float  # of the interval that it was known to lie in
    bits: float  # that it takes to say which of the distances possible there it is


class Sum(NamedTuple):
    terms: dict[str, Term]  # by row
    told: float  # bits that the sum adds to what was known
    derived: bool = False  # it follows from other totals, and so tells nothing more of a row than they do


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

    def restore(self, path: Path) -> None:
        """Start from what a site has on disk, as a preview must."""
        if path.exists():
            with self.transaction(), closing(sqlite3.connect(path)) as stored:
                stored.backup(self._database)

    def differences(self, subject: str, sketch: Ints) -> Iterator[Ints]:
        """Stores the sketch, and subtracts each other one of this subject from it."""
        plain = sketch.astype("<i8").tobytes()
        key = [subject, sha256(plain).digest()]
        self._database.execute(
            "INSERT OR IGNORE INTO sketches VALUES (?, ?, ?)", [*key, zlib.compress(plain, 1)]
        )
        others = self._database.execute("SELECT sketch FROM sketches WHERE subject = ? AND digest != ?", key)
        return (
            sketch - np.frombuffer(zlib.decompress(each), "<i8").reshape(sketch.shape) for (each,) in others
        )

    def add(self, total: Sum) -> None:
        values = [total.told, total.derived, json.dumps(total.terms)]
        number = self._database.execute("INSERT INTO sums VALUES (NULL, ?, ?, ?)", values).lastrowid
        members = ([row, term.distance, number, total.derived] for row, term in total.terms.items())
        self._database.executemany("INSERT INTO members VALUES (?, ?, ?, ?)", members)

    def sums_over(self, rows: Iterable[str]) -> list[int]:
        """The numbers of those that rest on any of these rows."""
        return self._numbers(f"SELECT sum FROM members WHERE {_AMONG}", json.dumps(list(rows)))

    def sums_like(self, total: Sum, tolerance: float, most: int) -> list[int]:
        """The numbers of those of its kind that share the most rows with it at nearly the same distances."""
        query = """
            SELECT sum FROM json_each(?1) CROSS JOIN members
            ON row = key AND distance BETWEEN value * (1 - ?2) AND value * (1 + ?2) AND derived = ?3
            GROUP BY sum ORDER BY count(*) DESC, total(abs(distance - value)) LIMIT ?4
        """
        distances = {row: term.distance for row, term in total.terms.items()}
        return self._numbers(query, json.dumps(distances), tolerance, total.derived, most)

    def _numbers(self, query: str, *values: object) -> list[int]:
        return sorted({number for (number,) in self._database.execute(query, values)})

    def sum(self, number: int) -> Sum:
        """A transaction that fails frees its numbers, so keep none past one."""
        query = "SELECT terms, told, derived FROM sums WHERE id = ?"
        terms, told, derived = self._database.execute(query, [number]).fetchone()
        return Sum({row: Term(*term) for row, term in json.loads(terms).items()}, told, bool(derived))

    def uses(self, rows: Iterable[str]) -> dict[str, int]:
        """In how many sums that left each row stands."""
        query = f"SELECT row, count(*) FROM members WHERE NOT derived AND {_AMONG} GROUP BY row"
        return dict(self._database.execute(query, [json.dumps(list(rows))]))

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path or ":memory:", check_same_thread=False)
        if database.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
            raise sqlite3.DatabaseError("a later version of farflung wrote it")
        database.executescript(f"BEGIN; {_TABLES} COMMIT;")
        return database
