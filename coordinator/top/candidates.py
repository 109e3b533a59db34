"""Weighs candidates against all sites. Over daemons, that gives each weight as an interval."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from anomaly_math.neighbours.lists import merge_lists, new_lists, weigh
from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.sites import Job
from coordinator.top.standings import Leaders, Standings
from protocol.errors import SiteFailed
from protocol.messages.top import ROW_BITS, Candidates, Measure, Rows

_FEWEST_FOR_WAVES = 256  # for a smaller batch, the further exchanges cost more than they save


class Known(NamedTuple):
    """For each candidate, the nearest rows within its reach that the coordinator holds."""

    distances: Floats
    sites: Ints  # -1 is no row

    def merged(self, lists: Floats, which: Ints, unvisited: np.ndarray) -> Floats:
        """`lists[which]`, with the rows of the sites that each of those candidates has not visited."""
        sites = self.sites[which]
        new = (sites >= 0) & np.take_along_axis(unvisited, sites, axis=1)
        return merge_lists(lists[which], new.sum(axis=1), self.distances[which][new])


def weigh_batch(
    job: Job, batch: Candidates, standings: Standings, coarse: bool = False, known: Known | None = None
) -> None:
    """Add the candidates to the standings.

    A large batch visits the sites in waves, its home site last. A candidate that falls under the lower
    bound goes no further, which saves the other sites' time and discloses fewer distances.
    """
    plan, sites = standings.plan, len(job.names)
    turns = (np.arange(sites) - (batch.keys[:, None] >> ROW_BITS) - 1) % sites
    lists = new_lists(len(turns), plan.k, batch.reaches)
    lows = lists.copy() if coarse else lists
    unbeaten = np.arange(len(turns))
    in_waves = plan.takes_shortcuts and not job.one_owner and len(turns) >= _FEWEST_FOR_WAVES
    first, last = 0, 1 if known else 2 if in_waves else sites
    while first < sites:
        if first or known:
            highs = known.merged(lists, unbeaten, turns[unbeaten] >= first) if known else lists[unbeaten]
            unbeaten = unbeaten[
                standings.lower_bound.passed_by(weigh(highs, plan.weight), batch.keys[unbeaten])
            ]
        if not len(unbeaten):
            return
        current = Candidates(keys=batch.keys, points=batch.points, reaches=lists[:, -1].copy())
        due = ((first <= turns) & (turns < last))[unbeaten]
        visits = {name: unbeaten[due[:, site]] for site, name in enumerate(job.names)}
        requests = {
            name: Measure(
                definition=plan.definition,
                candidates=current.take(which),
                indexed=plan.method != "nested-loop",
                coarse=coarse,
            )
            for name, which in visits.items()
            if len(which)
        }
        for name, nearest in job.ask(requests).items():
            which, (low_ends, high_ends) = visits[name], nearest.ends()
            lists[which] = merge_lists(lists[which], nearest.counts, high_ends)
            if coarse:
                lows[which] = merge_lists(lows[which], nearest.counts, low_ends)
        first, last = last, 2 * last
    ends = lows[unbeaten], lists[unbeaten]
    weights = [weigh(each, plan.weight) for each in ends]
    if not np.isfinite(weights[0]).all():
        raise SiteFailed(
            f"Sites {', '.join(job.names)} sent fewer distances than their rows allow.", job.names
        )
    standings.add_intervals(
        Leaders(batch.keys[unbeaten], batch.points[unbeaten], *weights, *(each[:, -1] for each in ends))
    )


def batch_of(job: Job, replies: Mapping[str, Rows], standings: Standings) -> Candidates:
    parts = [reply.candidates for reply in replies.values()]
    for name, part in zip(replies, parts, strict=True):
        if not standings.space.holds(part.points):
            raise SiteFailed(f"Site {name} sent rows that are not in the agreed feature space.", [name])
        if not job.one_owner:
            site = job.names.index(name)
            rows = part.keys - (site << ROW_BITS)
            if not ((rows >= 0) & (rows < min(standings.rows[site], 1 << ROW_BITS))).all():
                raise SiteFailed(f"Site {name} sent rows that it does not hold.", [name])
    return joined(parts)


def joined(parts: Sequence[Candidates]) -> Candidates:
    return Candidates(
        keys=np.concatenate([part.keys for part in parts]),
        points=np.concatenate([part.points for part in parts]),
        reaches=np.concatenate([part.reaches for part in parts]),
    )
