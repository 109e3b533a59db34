"""Weighs candidates against all sites. Over daemons, that gives each weight as an interval."""

from collections.abc import Mapping

import numpy as np

from anomaly_math.neighbours.lists import merge_lists, new_lists, weigh
from coordinator.sites import Job
from coordinator.top.standings import Leaders, Standings
from protocol.errors import SiteFailed
from protocol.messages.top import ROW_BITS, Candidates, Measure, Rows

_FEWEST_FOR_WAVES = 256  # for a smaller batch, the further exchanges cost more than they save


def weigh_candidates(
    job: Job, replies: Mapping[str, Rows], standings: Standings, coarse: bool = False
) -> Candidates:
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
    lows = lists.copy() if coarse else lists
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
