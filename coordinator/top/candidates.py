"""Weighs candidates against all sites, and keeps the heaviest."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from anomaly_math.neighbours.lists import merge_lists, new_lists, weigh
from anomaly_math.neighbours.ranking import NO_CUTOFF, Cutoff, best
from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.columns.agreement import Agreement
from coordinator.sites import Job, Progress
from coordinator.top.plan import TopPlan
from protocol.errors import InputError, SiteFailed
from protocol.limits import MAX_BATCH_CELLS, MAX_N
from protocol.messages.top import ROW_BITS, Candidates, Measure, Rows

_FEWEST_FOR_WAVES = 256  # for a smaller batch, the further exchanges cost more than they save
_MOST_ON_MAP = 2_000


@dataclass(frozen=True)
class Round:
    number: int
    lower_bound: float | None
    active_rows: int  # at the round's start
    rows_sent: int


class Standings:
    """What the coordinator knows so far: the leading rows with exact weights, and so the lower bound."""

    def __init__(self, plan: TopPlan, agreement: Agreement, progress: Progress) -> None:
        self.plan, self._progress = plan, progress
        self.space = agreement.space
        self.rows = np.array(list(agreement.rows.values()))
        self.largest_batch = MAX_BATCH_CELLS // max(plan.k, len(self.space.columns))
        self.keys, self.weights = np.empty(0, np.int64), np.empty(0)
        self.points = np.empty((0, len(self.space.columns)))
        self.lower_bound = NO_CUTOFF if plan.threshold is None else Cutoff(float(plan.threshold), -1)
        self.sent = 0
        self.rounds: list[Round] = []
        # Points and weights: all for a solving set, else a few.
        self.members: list[tuple[Floats, Floats]] = []

    def add(self, keys: Ints, points: Floats, weights: Floats) -> None:
        """Take in rows with their exact weights."""
        room = (
            len(keys) if self.plan.solving_set else _MOST_ON_MAP - sum(len(each) for each, _ in self.members)
        )
        if room > 0:
            self.members.append((points[:room].copy(), weights[:room]))
        passed = self.lower_bound.passed_by(weights, keys)
        keys, weights = np.append(self.keys, keys[passed]), np.append(self.weights, weights[passed])
        if self.plan.n is None and len(keys) > MAX_N:
            raise InputError(f"More than {MAX_N:,} rows are over the threshold. Raise it.")
        kept = best(weights, keys, self.plan.n or MAX_N)
        self.keys, self.weights = keys[kept], weights[kept]
        self.points = np.concatenate([self.points, points[passed]])[kept]
        if len(kept) == self.plan.n:
            self.lower_bound = Cutoff(float(self.weights[-1]), int(self.keys[-1]))

    def end_round(self, active_rows: int, rows_sent: int) -> None:
        self.sent += rows_sent
        bound = None if self.lower_bound == NO_CUTOFF else self.lower_bound.weight
        self.rounds.append(Round(len(self.rounds) + 1, bound, active_rows, self.sent))
        self._progress(
            f"round {len(self.rounds)}, lower bound {'none yet' if bound is None else format(bound, '.6g')}, "
            f"{active_rows:,} active rows, {self.sent:,} rows sent"
        )


def weigh_candidates(job: Job, replies: Mapping[str, Rows], standings: Standings) -> Candidates:
    """Add the sites' rows to the standings, and return them as one batch.

    A large batch visits the sites in waves, its home site last. A candidate that falls under the lower
    bound goes no further, which saves the other sites' time and discloses fewer distances.
    """
    plan, sites = standings.plan, len(job.names)
    batch = _joined(job, replies, standings)
    homes = np.repeat(
        [job.names.index(name) for name in replies], [len(each.candidates.keys) for each in replies.values()]
    )
    lists = new_lists(len(homes), plan.k, batch.reaches)
    unbeaten = np.arange(len(homes))
    in_waves = plan.takes_shortcuts and not job.one_owner
    first, last = 0, 2 if in_waves and len(homes) >= _FEWEST_FOR_WAVES else sites
    while first < sites and len(unbeaten):
        if first:
            unbeaten = unbeaten[
                standings.lower_bound.passed_by(weigh(lists[unbeaten], plan.weight), batch.keys[unbeaten])
            ]
        current = Candidates(keys=batch.keys, points=batch.points, reaches=lists[:, -1].copy())
        turns = {name: (site - homes[unbeaten] - 1) % sites for site, name in enumerate(job.names)}
        visits = {name: unbeaten[(first <= turn) & (turn < last)] for name, turn in turns.items()}
        requests = {
            name: Measure(
                definition=plan.definition,
                candidates=current.take(which),
                indexed=plan.method != "nested-loop",
            )
            for name, which in visits.items()
            if len(which)
        }
        for name, nearest in job.ask(requests).items():
            lists[visits[name]] = merge_lists(lists[visits[name]], nearest.counts, nearest.distances)
        first, last = last, 2 * last
    weights = weigh(lists[unbeaten], plan.weight)
    if not np.isfinite(weights).all():
        raise SiteFailed(
            f"Sites {', '.join(job.names)} sent fewer distances than their rows allow.", job.names
        )
    standings.add(batch.keys[unbeaten], batch.points[unbeaten], weights)
    return batch


def _joined(job: Job, replies: Mapping[str, Rows], standings: Standings) -> Candidates:
    parts = [reply.candidates for reply in replies.values()]
    for name, part in zip(replies, parts, strict=True):
        if not standings.space.holds(part.points):
            raise SiteFailed(f"Site {name} sent rows that are not in the agreed feature space.", [name])
        if not job.one_owner:
            site = job.names.index(name)
            rows = part.keys - (site << ROW_BITS)
            if not ((rows >= 0) & (rows < min(standings.rows[site], 1 << ROW_BITS))).all():
                raise SiteFailed(f"Site {name} sent rows that it does not hold.", [name])
    return Candidates(
        keys=np.concatenate([part.keys for part in parts]),
        points=np.concatenate([part.points for part in parts]),
        reaches=np.concatenate([part.reaches for part in parts]),
    )
