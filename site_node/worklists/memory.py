"""What a site has listed and what its staff have dismissed, in an SQLite file beside its ledger.

SQLite makes each change whole or not at all, and lets `site dismiss` take its turn with the daemon.
The file is not among the worklists, whose folder may be cleared out, or be a network share.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from site_node.worklists.checked import Line
from site_node.worklists.prints import Prints

_FORMAT = 1
_WAIT = 120  # seconds, for whoever is using the file
_TABLES = (
    "CREATE TABLE names (name TEXT PRIMARY KEY)",
    "CREATE TABLE layouts (layout INTEGER PRIMARY KEY, columns TEXT NOT NULL UNIQUE)",
    """CREATE TABLE entries (
        entry INTEGER PRIMARY KEY, id TEXT, dates TEXT NOT NULL, layout INTEGER NOT NULL REFERENCES layouts,
        cells BLOB NOT NULL, first_seen TEXT NOT NULL, new_in TEXT NOT NULL, dismissed INTEGER NOT NULL,
        row INTEGER, reasons TEXT
    )""",
)


@dataclass
class Entry:
    """A row that has been listed. `reasons` are its latest, and `row` is its place if it is still flagged."""

    entry: int | None
    id: str | None
    dates: str
    layout: int
    cells: bytes
    first_seen: str
    new_in: str  # the run that first listed it, or that brought it back
    dismissed: bool = False
    row: int | None = None
    reasons: str | None = None


class Memory:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def note(self, site: str, prints: Prints, reasons: Sequence[str], run: str, today: str) -> list[Entry]:
        """An entry for each flagged row: the one that it had, if it was ever listed."""
        run_sql, columns = self._database.execute, json.dumps(prints.columns)
        run_sql("INSERT OR IGNORE INTO names VALUES (?)", [site])
        run_sql("INSERT OR IGNORE INTO layouts (columns) VALUES (?)", [columns])
        (layout,) = run_sql("SELECT layout FROM layouts WHERE columns = ?", [columns]).fetchone()
        known = self._entries(set(prints.ids))
        unchanged = self._unchanged(known, prints)
        # An edited row is the same row, but the same patient on another day is not.
        edited = {(each.id, each.dates): each for each in known}
        entries = []
        for at, (id_, dates) in enumerate(zip(prints.ids, prints.dates, strict=True)):
            entry = unchanged.get(at) or (edited.get((id_, dates)) if prints.named[at] else None)
            entry = entry or Entry(None, id_, dates, layout, b"", today, run)
            if entry.dismissed and at not in unchanged:
                entry.dismissed, entry.new_in = False, run
            entry.dates, entry.layout, entry.cells = dates, layout, prints.cells[at].tobytes()
            entry.row, entry.reasons = prints.rows[at], reasons[at]
            entries.append(entry)
        run_sql("UPDATE entries SET row = NULL WHERE row IS NOT NULL")
        values = (tuple(vars(each).values()) for each in entries)
        self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?,?,?,?,?,?,?,?,?,?)", values)
        return entries

    def names(self) -> set[str]:
        """What the lists have called this site. A coordinator may know it by another name than its own."""
        return {name for (name,) in self._database.execute("SELECT name FROM names")}

    def _entries(self, ids: Container[str | None] | None = None) -> list[Entry]:
        stored = self._database.execute("SELECT * FROM entries ORDER BY entry")
        return [Entry(*each) for each in stored if ids is None or each[1] in ids]

    def _unchanged(self, known: Iterable[Entry], prints: Prints) -> dict[int, Entry]:
        """By place in `prints`. Only the columns of both times count, since a refit may change them."""
        by_layout = defaultdict(list)
        for entry in known:
            by_layout[entry.layout].append(entry)
        found: dict[int, Entry] = {}
        for layout, names in self._database.execute("SELECT * FROM layouts ORDER BY layout DESC").fetchall():
            places = {name: place for place, name in enumerate(json.loads(names))}
            now = [place for place, name in enumerate(prints.columns) if name in places]
            then = [places[prints.columns[place]] for place in now]
            entries, waiting = by_layout[layout][::-1], defaultdict(list)
            if not (now and entries):
                continue
            stored = np.frombuffer(b"".join(each.cells for each in entries), "<u8").reshape(len(entries), -1)
            for entry, cells in zip(entries, _each_row(stored[:, then]), strict=True):
                waiting[entry.id, cells].append(entry)
            for at, key in enumerate(zip(prints.ids, _each_row(prints.cells[:, now]), strict=True)):
                if at not in found and (alike := waiting.get(key)):
                    found[at] = alike.pop()
        return found

    def dismiss(self, lines: Iterable[Line], undo: bool = False) -> tuple[int, list[Line]]:
        """How many rows the lines name, and the lines that name none."""
        finder, chosen, unknown = _Finder(self._entries()), set[int | None](), []
        for line in lines:
            entries = finder.named_by(line)
            chosen.update(each.entry for each in entries)
            unknown += [] if entries else [line]
        changes = [(not undo, entry) for entry in chosen]
        self._database.executemany("UPDATE entries SET dismissed = ? WHERE entry = ?", changes)
        return len(chosen), unknown


class _Finder:
    """Which entries a typed id, or a line of a list, stands for."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._latest = {str(each.row): each for each in entries if each.row is not None}
        self._by_id: defaultdict[str | None, list[Entry]] = defaultdict(list)
        self._by_reasons: defaultdict[tuple[str | None, str | None], list[Entry]] = defaultdict(list)
        self._padded: dict[str, str | None] = {}  # a spreadsheet saves 007 as 7
        for each in entries:
            self._by_reasons[each.id, each.reasons].append(each)
            if each.id:
                self._by_id[each.id].append(each)
        for id_ in filter(str.isdigit, filter(None, self._by_id)):
            self._padded[id_.lstrip("0")] = None if id_.lstrip("0") in self._padded else id_

    def named_by(self, line: Line) -> list[Entry]:
        if line.row is None:
            if entries := self._by_id.get(line.id):
                return [each for each in entries if each.row is not None] or entries
            there = self._latest.get(line.id or "")  # without ids, it is a row of the latest list
            return [there] if there and there.id is None else []
        id_ = line.id and (self._padded.get(line.id) or line.id)
        # Rows move, so a place proves nothing by itself. It only chooses where the id is shared or absent.
        there = self._latest.get(line.row)
        if there and (there.id, there.reasons) == (id_, line.reasons or ""):
            return [there]
        choices = self._by_id.get(id_, []), self._by_reasons.get((id_, line.reasons), [])
        return next((entries for entries in choices if len(entries) == 1), [])


def _each_row(cells: NDArray[np.uint64]) -> list[bytes]:
    whole, size = cells.tobytes(), cells.itemsize * cells.shape[1]
    return [whole[start : start + size] for start in range(0, len(whole), size)]


@contextmanager
def remembering(path: Path) -> Iterator[Memory]:
    """The memory, for this caller alone. Changes count once the block ends without an error."""
    if not path.exists():
        path.touch(0o600)  # it holds cells
    with closing(sqlite3.connect(path, _WAIT, isolation_level=None)) as database:
        database.execute("PRAGMA fullfsync = ON")
        database.execute("BEGIN IMMEDIATE")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > _FORMAT:
            raise sqlite3.NotSupportedError("a later farflung wrote it")
        if not version:
            for statement in (*_TABLES, f"PRAGMA user_version = {_FORMAT}"):
                database.execute(statement)
        yield Memory(database)
        database.commit()
