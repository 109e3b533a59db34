"""Turns the leaders' intervals into exact weights, while asking for as few exact distances as it can."""

import numpy as np

from anomaly_math.neighbours.lists import merge_lists, new_lists, weigh
from anomaly_math.runtime.kernel import Floats
from coordinator.sites import Job
from coordinator.top.plan import TopPlan
from coordinator.top.standings import SUM_ERROR, Leaders, Standings
from protocol.errors import SiteFailed
from protocol.messages.top import MAX_FINALISTS, SUM_BITS, Candidates, CountNearer, StartWeighing, SumNearer

_CLOSE_ENOUGH = 1 << 52 - SUM_BITS  # floats between the radii, where rows that tie will never be parted


def settle(job: Job, standings: Standings) -> None:
    """The likeliest go first, since their weights often put the others out."""
    while len(waiting := np.flatnonzero(standings.leaders.unsettled)):
        n = standings.plan.n or len(standings.keys)
        which = waiting[: max(np.count_nonzero(waiting < n), 1, len(waiting) // 8)][
            : min(standings.largest_batch, MAX_FINALISTS)
        ]
        standings.settle(which, *_weigh(job, standings.leaders.take(which), standings))


def _weigh(job: Job, finalists: Leaders, standings: Standings) -> tuple[Floats, Floats]:
    """The ends of each weight, which are equal unless a rounded sum is part of it."""
    plan, k, count = standings.plan, standings.plan.k, len(finalists.keys)
    candidates = Candidates(keys=finalists.keys, points=finalists.points, reaches=finalists.last_highs)
    summed = 0 if plan.weight == "kth" else k
    job.ask(
        {
            name: StartWeighing(k=k, candidates=candidates, likely=round(summed * standings.share(site)))
            for site, name in enumerate(job.names)
        }
    )
    request = SumNearer(radii=_radii_around_last(job, finalists, plan), with_sums=plan.weight != "kth")
    lists, wanted, sums = new_lists(count, k), np.full(count, k), np.zeros(count)
    for reply in job.ask_all(request).values():
        lists = merge_lists(lists, reply.counts, reply.distances)
        wanted, sums = wanted - reply.inside, sums + reply.sums
    lists = np.where(np.arange(k) < wanted[:, None], lists, 0)
    weights = lists.max(axis=1) if plan.weight == "kth" else weigh(lists, plan.weight)
    weights += sums / (k if plan.weight == "mean" else 1)
    if not (np.isfinite(weights) & (wanted >= 0)).all():
        raise SiteFailed(f"Sites {', '.join(job.names)} sent sums that do not fit their counts.", job.names)
    error = np.where(sums > 0, weights * SUM_ERROR, 0)
    return weights - error, weights + error


def _radii_around_last(job: Job, finalists: Leaders, plan: TopPlan) -> Floats:
    """Two radii for each finalist: at most k rows are nearer than the first, and at least k than the second.

    Halving ends when the rows between them are none, or the one that `kth` needs, or exposed already.
    """
    # Floats ascend as their bits do, so 64 halvings are enough for any magnitude.
    low = np.where(finalists.last_lows > 0, np.nextafter(finalists.last_lows, np.inf), 0).view(np.int64)
    high = np.nextafter(finalists.last_highs, np.inf).view(np.int64)
    middle, done = low, np.zeros(len(low), bool)
    while not done.all():
        radii = np.column_stack([low, middle, high]).view(np.float64)
        replies = job.ask_all(CountNearer(radii=radii)).values()
        counts = np.sum([each.counts for each in replies], axis=0).reshape(3, -1)
        secret = np.sum([each.secret for each in replies], axis=0).reshape(3, -1)
        enough = counts[1] >= plan.k
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        counts, secret = (np.where(enough, each[:2], each[1:]) for each in (counts, secret))
        if plan.weight == "kth":
            done |= counts[1] - counts[0] <= 1
        else:
            low = np.where(counts[1] == plan.k, high, low)
        done |= (secret[0] == secret[1]) | (high - low <= _CLOSE_ENOUGH)
        middle = np.where(done, low, low + (high - low) // 2)
    return np.column_stack([low, high]).view(np.float64)
