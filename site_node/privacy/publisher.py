"""Decides which rows are published and when, so that each is published once.

Every decision follows from the schema, the ids, the persons and the row count. None follows from a cell.
"""

from dataclasses import dataclass

import numpy as np

from protocol.messages.release import Release
from protocol.messages.standing import Standing
from site_node.privacy.noise import GROUPS_SHARE, PROFILE_SHARE, epsilon_of, rho_of
from site_node.privacy.release import publish
from site_node.privacy.rows import Chosen, RealRows
from site_node.privacy.state import State, Store
from site_node.settings import log
from site_node.tables.sampling import take_rows

FEWEST_NEW = 50
_RENEW = "Its operator can publish afresh with `farflung site renew`"


@dataclass(frozen=True)
class Publisher:
    site: str
    rows: RealRows
    store: Store
    epsilon: float
    min_group: int

    def release(self, *, hurry: bool = False) -> tuple[Release, Standing]:
        """Publishes the new rows first, if there are enough. With `hurry`, `min_group` is enough."""
        with self.store.held() as state:
            new, published = self._new(state), sum(state.notes.rows[at] for at in self._live(state))
            least = 0 if hurry or not published else max(FEWEST_NEW, published // 10)
            if self._owners_of(new) >= self.min_group and new.sum() >= least:
                self._publish(state, new, "publish")
            return self._as_it_stands(state)

    def stored(self) -> tuple[Release, Standing]:
        with self.store.held() as state:
            return self._as_it_stands(state)

    def renew(self) -> tuple[float, Standing]:
        """Publishes every row again, and adds that to what they have cost. It returns that cost too."""
        with self.store.held(afresh=True) as state:
            before = epsilon_of(state.notes.rho)
            self._publish(state, self._new(state), "renew")
            return before, self._as_it_stands(state)[1]

    def has_enough(self) -> bool:
        return self._owners_of(self._new(State())) >= self.min_group

    def _new(self, state: State) -> Chosen:
        """The rows that may be published: never before, nor any row of their person."""
        rows, declared = self.rows, state.notes.declared
        if declared and (not self._recognises(state) or declared.withdrawn_in(rows.schema)):
            return np.zeros(len(rows.table), bool)
        unknown_key = state.registers["batch"].look_up(rows.keys.distinct, -1) < 0
        unknown_person = state.registers["person"].look_up(rows.owners.distinct, 0) == 0
        # Two records of one patient may have been merged, under a code that was never published.
        unknown_person &= ~rows.owners.held_by(rows.keys.of_rows(~unknown_key))
        return rows.keys.of_rows(unknown_key) & rows.owners.of_rows(unknown_person)

    def _recognises(self, state: State) -> bool:
        return self.rows.is_stable and state.notes.published_by == self.rows.known_by

    def _owners_of(self, chosen: Chosen) -> int:
        """Persons, or else rows."""
        return int((self.rows.owners.held_by(chosen) if self.rows.persons else chosen).sum())

    def _publish(self, state: State, new: Chosen, purpose: str) -> None:
        rows, notes, registers, rho = self.rows, state.notes, state.registers, rho_of(self.epsilon)
        notes.declared, notes.published_by = notes.declared or rows.schema, rows.known_by
        table = rows.table if new.all() else take_rows(rows.table, np.flatnonzero(new))
        batch = publish(table, notes.declared, rho, rows.units[new], state.batches)
        marks = {"batch": (rows.keys.among(new), len(state.batches)), "cells": (rows.distinct_cells(new), 1)}
        if rows.owners is not rows.keys:
            marks["person"] = rows.owners.among(new), 1
        for name, (keys, value) in marks.items():
            registers[name] = registers[name].with_(keys, value)
        state.batches.append(batch)
        notes.dates.append(batch.date)
        notes.rows.append(batch.rows)
        notes.epsilon = max(notes.epsilon, self.epsilon)
        notes.charge("release", rho * (PROFILE_SHARE + GROUPS_SHARE))
        self.store.write(state, purpose, batch.rows)
        log.info("published %d rows at epsilon %g", batch.rows, self.epsilon)

    def _live(self, state: State) -> list[int]:
        """The batches of which at least half is still in the table."""
        count, register = len(state.batches), state.registers["batch"]
        if not self._recognises(state):
            return list(range(count))
        present = np.bincount(register.look_up(self.rows.keys.distinct, count), minlength=count + 1)[:count]
        return [*np.flatnonzero(2 * present >= np.bincount(register.values, minlength=count)).tolist()]

    def _as_it_stands(self, state: State) -> tuple[Release, Standing]:
        notes, live, waiting = state.notes, self._live(state), int(self._new(state).sum())
        self._log_changes(state)
        advice = f"{reason}. {_RENEW}" if (reason := self._why_stale(state, live, waiting)) else ""
        release = Release(
            site=self.site[:200],
            declared=notes.declared or self.rows.schema,
            epsilon=notes.epsilon or self.epsilon,
            batches=tuple(state.batches[at] for at in live),
            advice=advice,
        )
        highest = max(notes.epsilon, self.epsilon)
        return release, Standing(
            epsilon=self.epsilon,
            spent=notes.spent,
            promised=epsilon_of(notes.earlier_rho + rho_of(highest)) if notes.earlier_rho else highest,
            date=notes.dates[live[-1]] if live else None,
            rows=release.rows,
            waiting=waiting,
            advice=advice,
        )

    def _why_stale(self, state: State, live: list[int], waiting: int) -> str | None:
        rows, notes, count = self.rows, state.notes, len(self.rows.table)
        if notes.declared is None:
            return None
        if notes.declared.measured != rows.schema.measured:
            return "Its schema has changed since it published"
        if notes.published_by != rows.known_by:
            return "Its settings have changed since it published, so it cannot tell which rows are new"
        if not rows.is_stable:
            changed = abs(count - notes.rows[0]) > notes.rows[0] / 10
            return f"It has {count:,} rows now, and no id to tell the new ones by" if changed else None
        in_live = np.isin(state.registers["batch"].look_up(rows.keys.distinct, -1), live)
        published = min(int(rows.keys.of_rows(in_live).sum()), sum(notes.rows[at] for at in live))
        left_out = count - waiting - published
        return f"Its release leaves out {left_out:,} of its {count:,} rows" if left_out > count / 4 else None

    def _log_changes(self, state: State) -> None:
        """This does follow from the cells, so only the site's own log is told."""
        rows, known = self.rows, state.registers["cells"]
        if state.notes.published_by != rows.known_by:
            return
        published = state.registers["batch"].look_up(rows.keys.distinct, -1) >= 0
        cells = rows.distinct_cells(rows.keys.of_rows(published | (not rows.is_stable)))
        if (changed := int((known.look_up(cells, 0) == 0).sum())) > len(cells) / 10:
            log.warning(
                "%d rows differ from those that were published, and `fit` and `compare` still see the old "
                "ones. `farflung site renew` publishes afresh",
                changed,
            )
