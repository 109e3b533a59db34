"""What a site must never forget: its release, the rows in it, and what each row has paid for counts.

All of it is one file, which is replaced whole and is on disk before anything drawn from it leaves. The ledger
holds its serial number, so a file that was lost, or put back from an older copy, is noticed.
"""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from anomaly_math.columns.hashes import Hashes
from protocol import codec
from protocol.errors import InputError, ProtocolError, SiteFailed, SiteRefused
from protocol.messages.release import Batch
from protocol.messages.schema import Schema
from site_node.output.durable import locked, sync_folder
from site_node.output.whole_files import replacing
from site_node.privacy.ledger import Ledger, Spending
from site_node.privacy.noise import epsilon_of
from site_node.privacy.rows import places_in
from site_node.settings import log

_REGISTERS = {
    "batch": np.int32,  # the batch that each published row is in
    "person": np.int8,  # 1 for each published person
    "cells": np.int8,  # 1 for each published row's cells, as they then were
    "fit": np.float64,  # the rho that each row, or person, has paid for these counts
    "score": np.float64,
    "fit_by_id": np.float64,  # the same for each row of a person, since it may pass to another
    "score_by_id": np.float64,
    "scored": np.int8,  # 1 for each row that `score` has met
}


class StateLost(SiteRefused):
    def __init__(self) -> None:
        super().__init__(
            "its record of what it has published is lost, damaged or out of date, and fresh noise could be "
            "averaged away. Its operator must put the file back, or run `farflung site renew`"
        )


@dataclass(frozen=True)
class Register:
    """A number for each of some keys, which ascend."""

    keys: Hashes
    values: NDArray[Any]

    @classmethod
    def empty(cls, name: str) -> Self:
        return cls(np.empty(0, np.uint64), np.empty(0, _REGISTERS[name]))

    def look_up(self, keys: Hashes, otherwise: float) -> NDArray[Any]:
        return np.append(self.values, np.array(otherwise, self.values.dtype))[places_in(self.keys, keys)]

    def with_(self, keys: Hashes, values: NDArray[Any] | float) -> Self:
        """`keys` ascend too, so the stable sort only merges two runs."""
        others = places_in(keys, self.keys) < 0
        joined = np.concatenate([self.keys[others], keys])
        numbers = np.concatenate([self.values[others], np.full(len(keys), values, self.values.dtype)])
        order = np.argsort(joined, kind="stable")
        return type(self)(joined[order], numbers[order])


class Answer(BaseModel):
    """Noisy counts, kept so that the same question costs nothing the second time."""

    date: str
    counts: list[float]
    noise: float
    rows: list[int]  # examined


class Notes(BaseModel):
    """The small part of the state. All but `serial` and `earlier_rho` starts afresh with `renew`."""

    version: Literal[1] = 1
    serial: int = 0
    earlier_rho: float = 0.0  # the most that a row can have cost before the last `renew`
    most: dict[str, float] = {}  # the rho that any row has paid: for the release, for `fit` and for `score`
    spent: float = 0.0  # all of that, as epsilon

    epsilon: float = 0.0  # the highest level at which a batch was published
    declared: Schema | None = None  # as it was at the first batch
    published_by: str | None = None  # see `RealRows.known_by`
    dates: list[str] = []  # of each batch
    rows: list[int] = []  # in each batch

    counted_by: str | None = None
    presumed: dict[
        str, float
    ] = {}  # what an unknown row is taken to have paid, once `counted_by` has changed
    answers: dict[str, Answer] = {}

    @property
    def rho(self) -> float:
        return self.earlier_rho + sum(self.most.values())

    def charge(self, purpose: str, rho: float) -> None:
        """Some row has now paid this much in all for the purpose."""
        self.most[purpose] = max(self.most.get(purpose, 0), rho)


@dataclass
class State:
    notes: Notes = field(default_factory=Notes)
    batches: list[Batch] = field(default_factory=list)
    registers: dict[str, Register] = field(
        default_factory=lambda: {name: Register.empty(name) for name in _REGISTERS}
    )


class Store:
    """Keeps the state in memory, for a file that is published for one run."""

    def __init__(self) -> None:
        self._state = State()

    @contextmanager
    def held(self, afresh: bool = False) -> Iterator[State]:
        """The state, for one holder at a time. `afresh` forgets all but what the rows have cost."""
        yield self._state

    def write(self, state: State, purpose: str, rows: int) -> None:
        """Call it inside `held`. Once it returns, what was drawn may leave."""


class DiskStore(Store):
    """`marked` says that noise was drawn before, and `mark` notes that somewhere else than in the ledger."""

    def __init__(self, path: Path, ledger: Ledger, marked: bool, mark: Callable[[], None]) -> None:
        self.path, self._ledger, self._marked, self._mark = path, ledger, marked, mark

    def notes(self) -> Notes:
        with self._opened() as (notes, _):
            return notes

    @contextmanager
    def held(self, afresh: bool = False) -> Iterator[State]:
        try:
            with locked(self.path):
                yield self._renewed() if afresh else self._read()
        except OSError as error:
            raise self._failed(error) from None

    def write(self, state: State, purpose: str, rows: int) -> None:
        state.notes.serial += 1
        state.notes.spent = epsilon_of(state.notes.rho)
        parts = {"notes": state.notes.model_dump_json().encode()}
        parts |= {f"release{i}": codec.encode(batch) for i, batch in enumerate(state.batches)}
        arrays: dict[str, Any] = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
        for name, register in state.registers.items():
            arrays |= {f"{name}_keys": register.keys, name: register.values}
        try:
            with replacing(self.path, binary=True) as file:
                os.fchmod(file.fileno(), 0o600)
                np.savez(file, **arrays)
        except InputError as error:
            raise self._failed(error) from None
        self._witness(state.notes, purpose, rows)

    def _read(self) -> State:
        with self._opened() as (notes, file):
            if file is None:
                return State()
            batches = [codec.decode(file[f"release{i}"].tobytes(), Batch) for i in range(len(notes.dates))]
            registers = {name: Register(file[f"{name}_keys"], file[name]) for name in _REGISTERS}
        if notes.serial > self._ledger.spending().serial:  # a crash came between the two writes
            self._witness(notes, "recover", sum(notes.rows))
        return State(notes, batches, registers)

    def _renewed(self) -> State:
        last = self._ledger.spending()
        try:
            notes = self.notes()
        except StateLost:
            return State(Notes(serial=last.serial, earlier_rho=last.rho))
        return State(Notes(serial=notes.serial, earlier_rho=notes.rho))

    def _witness(self, notes: Notes, purpose: str, rows: int) -> None:
        sync_folder(self.path.resolve().parent)
        self._ledger.spend(
            purpose, Spending(serial=notes.serial, rows=rows, rho=notes.rho, epsilon=notes.spent)
        )
        self._mark()

    def _failed(self, error: Exception) -> SiteFailed:
        log.error("cannot record what is published: %s", error)
        return SiteFailed("it cannot use the files of its ledger and its release, so it sends nothing")

    @contextmanager
    def _opened(self) -> Iterator[tuple[Notes, Any]]:
        least = self._ledger.spending().serial  # first, since the file is always written before the ledger
        try:
            if not (least or self._marked or self.path.exists()):
                yield Notes(), None
                return
            with self.path.open("rb") as handle, np.load(handle) as file:
                notes = Notes.model_validate_json(file["notes"].tobytes())
                if notes.serial < least:
                    raise ValueError("it is older than the ledger")
                yield notes, file
        except PermissionError as error:  # it is not lost, so `renew` is no remedy
            raise self._failed(error) from None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, ProtocolError) as error:
            log.error("cannot use %s: %s", self.path, getattr(error, "strerror", None) or error)
            raise StateLost from None
