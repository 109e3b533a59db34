"""Noisy counts of real rows: the histogram that sets the alert level, and the flagged rows of `score`.

They share each row's last fifth of rho. A row, or a person, is in one bin at most, and a blank row in none.
Which rows are examined follows from their identities and from earlier questions, and all of them pay.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from anomaly_math.arrays import Floats, Ints
from protocol import codec
from protocol.messages.fit import CountRealScores, RealScoreCounts
from protocol.messages.score import NoisyCount, ScoreRows
from site_node.privacy.cells import Cells
from site_node.privacy.noise import COUNTS_SHARE, Budget, rho_of
from site_node.privacy.rows import Chosen, RealRows
from site_node.privacy.state import Answer, Register, State, Store
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table

QUESTIONS = {"fit": 3, "score": 4}  # for each row. The two have equal allowances
# `fit` examines from 20,000 to 50,000 rows: more, the more noise there is. A larger site asks other rows each
# time, and so has more questions.
_FOR_FIT, _FOR_FIT_BY_EPSILON = (20_000, 50_000), 160_000


@dataclass(frozen=True)
class _Bins:
    """What each row, or each person, adds to a count."""

    choices: Ints
    weights: Floats
    size: int
    rows: list[int]


@dataclass(frozen=True)
class Counts:
    rows: RealRows
    store: Store
    epsilon: float

    def histogram(self, request: CountRealScores, scores_of: Callable[[Table], Floats]) -> RealScoreCounts:
        """A row's score must follow from that row and the request alone."""

        def bins(_: State, chosen: Chosen) -> _Bins:
            places = np.flatnonzero(self.rows.owners.of_rows(chosen))
            table = take_rows(self.rows.table, places)
            units, sizes = np.unique(self.rows.units[places], return_inverse=True, return_counts=True)[1:]
            choices = np.searchsorted(request.edges, scores_of(table))
            return _Bins(choices, ~self._blank(table) / sizes[units], len(request.edges) + 1, [len(sizes)])

        most = int(np.clip(_FOR_FIT_BY_EPSILON / self.epsilon, *_FOR_FIT))
        found, _ = self._ask("fit", codec.encode(request), bins, most)
        if found is None:
            return RealScoreCounts(counts=np.zeros(len(request.edges) + 1), noise=0, rows=0)
        return RealScoreCounts(counts=np.array(found.counts), noise=found.noise, rows=found.rows[0])

    def flagged(
        self, request: ScoreRows, flags: Chosen, missing: Sequence[str] = ()
    ) -> tuple[NoisyCount, NoisyCount | None]:
        """Of all rows examined, and of those that came since the last time. A flag is as a score above.

        `missing` are the job's tokens, which are part of the question.
        """
        keys, owners = self.rows.keys, self.rows.owners

        def bins(state: State, chosen: Chosen) -> _Bins:
            met, examined = state.registers["scored"], owners.of_rows(chosen)
            state.registers["scored"] = met.with_(keys.distinct, 1)
            new = examined & keys.of_rows(met.look_up(keys.distinct, 0) == 0)
            rows = [int(examined.sum()), *[int(new.sum())] * bool(len(met.keys))]
            size = 1 + bool(0 < new.sum() < examined.sum())  # the last bin is that of the new rows
            places = np.flatnonzero(flags & examined)
            places = places[~self._blank(take_rows(self.rows.table, places))]
            units, among = np.unique(self.rows.units[places], return_inverse=True)
            choices = np.zeros(len(units), np.int64)
            choices[among[new[places]]] = size - 1
            return _Bins(choices, np.ones(len(units)), size, rows)

        question = codec.encode(request.model) + ascii([request.site, sorted(missing)]).encode()
        found, again = self._ask("score", question, bins, len(flags))
        if found is None:
            return NoisyCount(rows=0, flagged=0, margin=0), None

        def told(rows: int, counts: list[float]) -> NoisyCount:
            return NoisyCount(
                rows=rows,
                flagged=round(sum(counts)),
                margin=round(2 * found.noise * len(counts) ** 0.5 + 0.5) if counts else 0,
                persons=self.rows.persons is not None,
                date=found.date if again else None,
            )

        arrived = [told(rows, found.counts[-1:] * bool(rows)) for rows in found.rows[1:]]
        return told(found.rows[0], found.counts), arrived[0] if arrived else None

    def _ask(
        self, purpose: str, question: bytes, bins: Callable[[State, Chosen], _Bins], most: int
    ) -> tuple[Answer | None, bool]:
        """The answer, if any row can pay for it, and whether it was given before."""
        allowance = rho_of(self.epsilon) * COUNTS_SHARE / len(QUESTIONS)
        cost = allowance / QUESTIONS[purpose] * (1 - 1e-9)
        name = hashlib.sha256(purpose.encode() + self.rows.identity + question).hexdigest()
        with self.store.held() as state:
            notes = state.notes
            if name in notes.answers:
                return notes.answers[name], True
            self._settle_keys(state)
            paid = self._paid(state, purpose)
            chosen = self._least_asked(paid / cost, paid + cost <= allowance, most)
            if not chosen.any():
                return None, False
            found = bins(state, chosen)
            noisy = Budget(cost, found.weights).count(purpose, 1, found.choices[:, None], [found.size])
            today = f"{datetime.now(UTC):%Y-%m-%d}"
            answer = Answer(date=today, counts=noisy.values[0].tolist(), noise=noisy.noise, rows=found.rows)
            notes.answers[name] = answer
            self._charge(state, purpose, chosen, paid + cost)
            self.store.write(state, f"count for {purpose}", found.rows[0])
            return answer, False

    def _paid(self, state: State, purpose: str) -> Floats:
        """By owner. A person has paid as much as any of their rows, whoever that belonged to then."""
        keys, owners = self.rows.keys, self.rows.owners
        paid = state.registers[purpose].look_up(owners.distinct, state.notes.presumed.get(purpose, 0))
        if owners is keys:
            return paid
        by_id = state.registers[f"{purpose}_by_id"].look_up(keys.distinct, 0)
        return np.asarray(np.maximum(paid, owners.greatest(by_id, keys)))

    def _charge(self, state: State, purpose: str, chosen: Chosen, paid: Floats) -> None:
        """The chosen owners have now paid this much in all."""
        keys, owners, registers = self.rows.keys, self.rows.owners, state.registers
        state.notes.charge(purpose, float(paid[chosen].max()))
        registers[purpose] = registers[purpose].with_(owners.distinct[chosen], paid[chosen])
        if owners is not keys:
            by_id, name = keys.greatest(paid * chosen, owners), f"{purpose}_by_id"
            registers[name] = registers[name].with_(keys.distinct[by_id > 0], by_id[by_id > 0])

    def _settle_keys(self, state: State) -> None:
        """After a change of settings any row may be one that has paid the most, under another key."""
        notes = state.notes
        if notes.counted_by != self.rows.known_by:
            notes.counted_by, notes.presumed = self.rows.known_by, dict(notes.most)
            names = (*QUESTIONS, *(f"{purpose}_by_id" for purpose in QUESTIONS), "scored")
            state.registers |= {name: Register.empty(name) for name in names}

    def _least_asked(self, questions: Floats, able: Chosen, most: int) -> Chosen:
        """Ties go by the place in the table, since a key may follow from the cells."""
        if able.sum() <= most:
            return able
        places, draws = self.rows.owners.places, np.zeros(len(able) + 1)
        draws[places] = np.random.default_rng(0).random(len(places))
        chosen = np.zeros(len(able), bool)
        chosen[np.argpartition(np.where(able, questions + draws[:-1] / 2, np.inf), most)[:most]] = True
        return chosen

    def _blank(self, table: Table) -> Chosen:
        return Cells.of(table, self.rows.schema).blank
