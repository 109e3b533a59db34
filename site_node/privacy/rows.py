"""A site's real rows, and what each is known by from one month to the next."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from anomaly_math.arrays import Floats, Ints
from anomaly_math.columns.hashes import Hashes, combined, hash_numbers, hash_texts
from protocol.messages.columns import match_key
from protocol.messages.schema import Schema
from site_node.tables.table import Table, Text

Chosen = NDArray[np.bool_]  # for each row, or each key


@dataclass(frozen=True)
class Keys:
    """Row i is known by `distinct[places[i]]`. A row whose place is -1 has no key, and is never used."""

    distinct: Hashes  # ascending
    places: Ints

    @classmethod
    def of(cls, text: Text) -> Self:
        distinct, places = np.unique(hash_texts(text.levels), return_inverse=True)
        return cls(distinct, np.append(places, -1)[text.codes])

    def of_rows(self, chosen: Chosen) -> Chosen:
        """From a choice among the keys to the rows that hold them."""
        return np.asarray(np.append(chosen, False)[self.places])

    def held_by(self, rows: Chosen) -> Chosen:
        """From a choice among the rows to the keys that they hold."""
        return np.bincount(self.places[rows] + 1, minlength=len(self.distinct) + 1)[1:] > 0

    def greatest(self, values: Floats, others: "Keys") -> Floats:
        """From a number for each of the `others` to the greatest among each key's rows, or 0."""
        found = np.zeros(len(self.distinct) + 1)
        np.maximum.at(found, self.places, np.append(values, 0)[others.places])
        return found[:-1]

    def among(self, rows: Chosen) -> Hashes:
        return self.distinct[self.held_by(rows)]


@dataclass(frozen=True)
class RealRows:
    """`reading` stands for the settings that decide what each cell is read as."""

    table: Table
    schema: Schema
    persons: Text | None = None
    person_name: str | None = None
    reading: str = ""

    @property
    def is_stable(self) -> bool:
        """Whether a row can be recognised after its cells have changed."""
        return bool(self.table.ids or self.persons)

    @property
    def known_by(self) -> str:
        """Where this differs, keys mean something else, and old rows would pass for new."""
        if self.is_stable:
            return repr([match_key(name or "") for name in (self.table.id_name, self.person_name)])
        return repr([self._measured, self.reading])

    @cached_property
    def keys(self) -> Keys:
        """By id, or else by person, or else by the cells and the place among rows with equal cells."""
        if text := self.table.ids or self.persons:
            return Keys.of(text)
        order = np.argsort(self.cells)
        ordered, places = self.cells[order], np.arange(len(order))
        firsts = np.maximum.accumulate(places * (ordered != np.roll(ordered, 1)))
        order = np.sort(firsts << 32 | order) & 0xFFFFFFFF  # as a stable sort gives, in a third of the time
        copies = np.empty(len(order), np.uint64)
        copies[order] = places - firsts
        return Keys(*np.unique(combined(self.cells, copies), return_inverse=True))

    @cached_property
    def owners(self) -> Keys:
        """Whose budget each row spends."""
        return Keys.of(self.persons) if self.persons and self.table.ids else self.keys

    @cached_property
    def units(self) -> Ints:
        """Rows with equal numbers share one row's weight: those of one person. -1 is no one."""
        places = self.owners.places
        return places if self.persons else np.where(places < 0, -1, np.arange(len(places)))

    @cached_property
    def identity(self) -> bytes:
        """The same for the same rows in any order."""
        digest = hashlib.sha256(self.known_by.encode())
        for keys in (self.keys, self.owners):
            digest.update(keys.distinct.tobytes() + np.bincount(keys.places + 1).tobytes())
        return digest.digest()

    def distinct_cells(self, rows: Chosen) -> Hashes:
        ordered = np.sort(self.cells[rows])
        distinct: Hashes = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
        return distinct

    @cached_property
    def cells(self) -> Hashes:
        """Of the measured cells alone, since a label may only say when the table was exported."""
        table = self.table
        numbers = {match_key(name): place for place, name in enumerate(table.number_names)}
        texts = {match_key(name): text for name, text in table.texts.items()}
        places = [numbers[key] for key, _ in self._measured if key in numbers]
        hashes = hash_numbers(table.numbers, np.array(places, np.int64))
        for text in (texts[key] for key, _ in self._measured if key in texts):
            hashes = combined(hashes, np.append(hash_texts(text.levels), np.uint64(0))[text.codes])
        return hashes

    @property
    def _measured(self) -> list[tuple[str, str]]:
        return sorted(
            (key, getattr(each, "unit", "") or each.kind) for key, each in self.schema.measured.items()
        )


class RowsOfOneRun(RealRows):
    """For a table that no later one will follow. A row is known by its place, and nothing is hashed."""

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.cells, np.arange(len(self.table)))

    @cached_property
    def cells(self) -> Hashes:
        return np.arange(len(self.table), dtype=np.uint64)


def places_in(known: Hashes, keys: Hashes) -> Ints:
    """Where each key stands among the ascending `known`, or -1. It is quick if `keys` ascend too."""
    if np.array_equal(known, keys):  # as for a table that has not changed
        return np.arange(len(keys))
    places = np.searchsorted(known, keys)
    return np.where((places < len(known)) & (np.append(known, np.uint64(0))[places] == keys), places, -1)
