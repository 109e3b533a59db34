"""What the coordinator knows so far: the leading rows with their weights, and so the lower bound."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.neighbours.ranking import NO_CUTOFF, Cutoff, best
from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.columns.agreement import Agreement
from coordinator.sites import Progress
from coordinator.top.plan import TopPlan
from protocol.errors import InputError
from protocol.limits import MAX_BATCH_CELLS, MAX_N
from protocol.messages.top import SUM_BITS

SUM_ERROR = 2.0 ** (1 - SUM_BITS)  # of a weight that is made of rounded sums

_MOST_ON_MAP = 2_000


@dataclass(frozen=True)
class Round:
    number: int
    lower_bound: float | None
    active_rows: int  # at the round's start
    rows_sent: int


class Leaders(NamedTuple):
    """Each row's weight lies from its low to its high end, and its k-th distance likewise."""

    keys: Ints
    points: Floats
    lows: Floats
    highs: Floats
    last_lows: Floats
    last_highs: Floats

    def take(self, which: Any) -> "Leaders":
        return Leaders(*(each[which] for each in self))

    @property
    def unsettled(self) -> np.ndarray:
        return self.highs > self.lows * (1 + 3 * SUM_ERROR)


class Standings:
    """Over daemons a weight is an interval until it is settled, so more than n rows may lead."""

    def __init__(self, plan: TopPlan, agreement: Agreement, progress: Progress) -> None:
        self.plan, self._progress = plan, progress
        self.space = agreement.space
        self.rows = np.array(list(agreement.rows.values()))
        self.largest_batch = MAX_BATCH_CELLS // max(plan.k, len(self.space.columns))
        self.leaders = Leaders(
            np.empty(0, np.int64), np.empty((0, len(self.space.columns))), *np.empty((4, 0))
        )
        self.lower_bound = NO_CUTOFF if plan.threshold is None else Cutoff(float(plan.threshold), -1)
        self.sent = 0
        self.rounds: list[Round] = []
        self._members: list[tuple[Ints, Floats, Floats]] = []  # all for a solving set, else a few

    @property
    def keys(self) -> Ints:
        return self.leaders.keys

    @property
    def doubt(self) -> float:
        """Settling the leaders could raise the lower bound as far as this."""
        n, highs = self.plan.n, self.leaders.highs
        return float(highs[n - 1]) if n and len(highs) >= n and self.leaders.unsettled.any() else -1.0

    @property
    def is_sifting(self) -> bool:
        """Whether nearly all candidates fail, as in a table without real outliers."""
        return self.sent > 16 * max(len(self.keys), self.plan.n or 0)

    def share(self, site: int) -> float:
        """Of all rows, that this site holds."""
        return float(self.rows[site] / self.rows.sum(dtype=float))

    def add(self, keys: Ints, points: Floats, weights: Floats) -> None:
        """Take in rows with their exact weights."""
        self.add_intervals(Leaders(keys, points, weights, weights, weights, weights))

    def add_intervals(self, new: Leaders) -> None:
        room = (
            len(new.keys)
            if self.plan.solving_set
            else _MOST_ON_MAP - sum(len(each[0]) for each in self._members)
        )
        if room > 0:
            self._members.append((new.keys[:room], new.points[:room].copy(), new.highs[:room]))
        new = new.take(self.lower_bound.passed_by(new.highs, new.keys))
        if self.plan.n is None and len(self.keys) + len(new.keys) > MAX_N:
            raise InputError(f"More than {MAX_N:,} rows are over the threshold. Raise it.")
        self._rank(Leaders._make(map(np.concatenate, zip(self.leaders, new, strict=True))))

    def settle(self, which: Ints, lows: Floats, highs: Floats) -> None:
        self.leaders.lows[which], self.leaders.highs[which] = lows, highs
        for keys, _, weights in self._members if self.plan.solving_set else ():
            _, here, there = np.intersect1d(keys, self.keys[which], return_indices=True)
            weights[here] = lows[there]
        self._rank(self.leaders)

    def end_round(self, active_rows: int, rows_sent: int) -> None:
        self.sent += rows_sent
        bound = None if self.lower_bound == NO_CUTOFF else self.lower_bound.weight
        self.rounds.append(Round(len(self.rounds) + 1, bound, active_rows, self.sent))
        self._progress(
            f"round {len(self.rounds)}, lower bound {'none yet' if bound is None else format(bound, '.6g')}, "
            f"{active_rows:,} active rows, {self.sent:,} rows sent"
        )

    def answer(self) -> tuple[Ints, Floats, Floats]:
        """The keys, points and weights of the list. A weight that is not settled is its interval's middle."""
        keys, points, lows, highs, _, _ = self.leaders
        weights = np.where(highs < np.inf, lows + (highs - lows) / 2, lows)
        weights = _tied(weights, (lows < highs) & ~self.leaders.unsettled, self.plan.threshold)
        over = np.flatnonzero(weights > (-1 if self.plan.threshold is None else self.plan.threshold))
        order = over[best(weights[over], keys[over], self.plan.n or MAX_N)]
        return keys[order], points[order], weights[order]

    def members(self) -> tuple[Floats, Floats]:
        """Candidates and their weights. Over daemons, one that is not listed has an upper bound instead."""
        empty = self.keys[:0], self.leaders.points[:0], self.leaders.highs[:0]
        keys, points, weights = map(np.concatenate, zip(empty, *self._members, strict=True))
        listed, _, exact = self.answer()
        _, here, there = np.intersect1d(keys, listed, return_indices=True)
        weights[here] = exact[there]
        return points, weights

    def _rank(self, leaders: Leaders) -> None:
        """Raise the lower bound, drop the rows under it, and put the rest in order of their high ends."""
        n = self.plan.n
        if n and len(leaders.keys) >= n:
            last = best(leaders.lows, leaders.keys, n)[-1]
            self.lower_bound = Cutoff(float(leaders.lows[last]), int(leaders.keys[last]))
        kept = np.flatnonzero(
            self.lower_bound.passed_by(leaders.highs, leaders.keys) | (leaders.keys == self.lower_bound.key)
        )
        self.leaders = leaders.take(kept[best(leaders.highs[kept], leaders.keys[kept], len(kept))])


def _tied(weights: Floats, rounded: np.ndarray, threshold: float | None) -> Floats:
    """A rounded weight that cannot be told from another weight, or from the threshold, becomes that one."""
    if not rounded.any():
        return weights
    every, rounded = np.append(weights, threshold or 0.0), np.append(rounded, False)
    order = np.argsort(every)
    ordered, is_rounded = every[order], rounded[order]
    starts_run = np.append(True, ordered[1:] > ordered[:-1] * (1 + 2 * SUM_ERROR))
    exact = np.maximum.reduceat(np.where(is_rounded, -1, ordered), np.flatnonzero(starts_run))
    common = np.where(exact < 0, ordered[starts_run], exact)[starts_run.cumsum() - 1]
    every[order] = np.where(is_rounded, common, ordered)
    return every[:-1]
