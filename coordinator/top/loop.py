"""Coordinator half of Distributed SolvingSet (Angiulli, Basta, Lodi and Sartori, as told by Remya and Mohan).

`published` is the papers' loop. The default departs from it in three ways: a site also bounds its rows by
its own rows; the best offers over all sites are fetched, in growing batches; and bounds are refined lazily.
Over daemons all distances are coarse, and only the rows that lead at the end are weighed exactly.
"""

import math
from collections.abc import Mapping

import numpy as np

from anomaly_math.exposure.steps import rounded_up
from anomaly_math.neighbours.ranking import best
from anomaly_math.runtime.kernel import Ints
from coordinator.sites import Job
from coordinator.top.backlog import Backlog
from coordinator.top.candidates import batch_of
from coordinator.top.finalists import settle
from coordinator.top.forecast import Forecasts
from coordinator.top.plan import TopPlan
from coordinator.top.standings import Standings
from protocol.errors import SiteFailed
from protocol.messages.top import Fetch, Offer, Offers, Rows, StartSearch

_PUBLISHED_BATCH = 100
_FIRST_BATCH = 10  # for a threshold, which has no n to start from
_FEWEST_TO_SHARE = 128


def solving_set(job: Job, standings: Standings) -> bool:
    """Run rounds until no row is active. Returns False if the round limit came first."""
    plan, coarse, forecasts = standings.plan, not job.one_owner, Forecasts(job, standings)
    job.ask_all(
        StartSearch(definition=plan.definition, own_rows=plan.takes_shortcuts, seed=plan.seed, coarse=coarse)
    )
    candidates, backlog = None, Backlog(job, standings)
    chosen: dict[str, Ints] = {}
    while True:
        size, bound = _batch_size(job, standings), standings.lower_bound
        counts = _offer_counts(job, plan, size, chosen)
        offers = job.ask(
            {
                name: Offer(candidates=candidates, lower_bound=bound.weight, lower_key=bound.key, count=count)
                for name, count in counts.items()
            }
        )
        candidates, chosen = None, _choose(offers, size, standings)
        if not chosen or len(standings.rounds) == plan.max_rounds:
            backlog.clear()
        if not chosen and any(len(each.keys) for each in offers.values()):
            settle(job, standings)  # the exact lower bound may retire all that is on offer
            continue
        if not chosen or len(standings.rounds) == plan.max_rounds:
            settle(job, standings)
            return not chosen
        forecasts.check()
        rows = _fetch(job, chosen, offers)
        if plan.takes_shortcuts and job.one_owner and len(job.names) == 1:  # a bound by all rows is exact
            fetched = rows[job.names[0]].candidates
            standings.add(fetched.keys, fetched.points, offers[job.names[0]].bounds)
        else:
            candidates = batch_of(job, rows, standings)
            backlog.add(candidates)
        active = sum(max(each.active, len(each.keys)) for each in offers.values())
        standings.end_round(active, sum(map(len, chosen.values())))
        if all(len(chosen.get(name, ())) == len(offers[name].keys) < counts[name] for name in job.names):
            backlog.clear()
            settle(job, standings)
            return True  # every active row was in this batch


def _batch_size(job: Job, standings: Standings) -> int:
    plan, sent = standings.plan, standings.sent
    if plan.method == "published":
        return max(_PUBLISHED_BATCH, len(job.names))
    if job.one_owner and not plan.solving_set:  # a solving set grows at one pace, to be the same everywhere
        grown = 8 * sent
    else:
        # Rows in one batch cannot retire each other, so growth slows from a quarter to a sixteenth.
        grown = max(min(sent // 4, 20 * math.isqrt(sent)), sent // 16)
        if standings.is_sifting and plan.takes_shortcuts:  # the last active rows mostly retire each other
            grown = min(grown, max(standings.rounds[-1].active_rows // 8, sent // 256, _FEWEST_TO_SHARE))
    return min(max(int(plan.n or _FIRST_BATCH), grown), standings.largest_batch)


def _offer_counts(job: Job, plan: TopPlan, size: int, last: Mapping[str, Ints]) -> dict[str, int]:
    """How many rows each site offers. Offers cost work, so a large batch follows the last one's shares."""
    if plan.method == "published":
        return dict.fromkeys(job.names, size // len(job.names))
    if size < _FEWEST_TO_SHARE or plan.solving_set or not last:
        return dict.fromkeys(job.names, size)
    total = sum(map(len, last.values()))
    shares = {name: max(len(last.get(name, ())) / total, 1 / len(job.names)) for name in job.names}
    return {name: min(size, math.ceil(1.3 * share * size)) for name, share in shares.items()}


def _fetch(job: Job, chosen: Mapping[str, Ints], offers: Mapping[str, Offers]) -> dict[str, Rows]:
    """Sites that may refuse go first, so that the others do not spend their caps on a round that fails."""
    requests = {name: Fetch(keys=keys) for name, keys in chosen.items()}
    rows: dict[str, Rows] = {}
    for name, request in requests.items():
        if (room := offers[name].room) is not None and room < len(request.keys):
            rows |= job.ask({name: request})
    if rest := {name: request for name, request in requests.items() if name not in rows}:
        rows |= job.ask(rest)
    return {name: rows[name] for name in requests}


def _choose(offers: Mapping[str, Offers], count: int, standings: Standings) -> dict[str, Ints]:
    """The keys to fetch from each site. Rows that might tie with the n-th wait until that is settled."""
    keys = np.concatenate([each.keys for each in offers.values()])
    bounds = np.concatenate([each.bounds for each in offers.values()])
    if standings.doubt >= 0:
        clear = bounds > rounded_up(np.array([standings.doubt]))
        keys, bounds = keys[clear], bounds[clear]
    keys = keys[best(bounds, keys, count, standings.plan.seed)]
    chosen = {name: each.keys[np.isin(each.keys, keys)] for name, each in offers.items()}
    chosen = {name: keys for name, keys in chosen.items() if len(keys)}
    if standings.sent + len(keys) > standings.rows.sum(dtype=float):
        raise SiteFailed(f"Site {', '.join(chosen)} offered more rows than the sites hold.", chosen)
    return chosen
