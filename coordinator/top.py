"""Coordinator half of Distributed SolvingSet (Angiulli, Basta, Lodi and Sartori, as told by Remya and Mohan).

`published` is the papers' loop. The default departs from it in three ways: a site also bounds its rows by
its own rows; the best offers over all sites are fetched, in growing batches; and bounds are refined lazily.
"""

from collections.abc import Mapping

import numpy as np

from anomaly_math.kernel import Ints
from anomaly_math.ranking import best
from coordinator.candidates import Standings, weigh_candidates
from coordinator.sites import Job
from protocol.errors import SiteFailed
from protocol.messages.top import Fetch, Offer, Offers, StartSearch

_PUBLISHED_BATCH = 100
_FIRST_BATCH = 10  # for a threshold, which has no n to start from
_GROWTH = 0.25  # a batch's size, as a share of the rows sent before it
_GROWTH_WITH_ONE_OWNER = 8


def solving_set(job: Job, standings: Standings) -> bool:
    """Run rounds until no row is active. Returns False if the round limit came first."""
    plan = standings.plan
    # A true solving set must bound every other row by itself, so there own rows may not help.
    own_rows = plan.method == "solving-set" and not plan.solving_set
    job.ask_all(StartSearch(definition=plan.definition, own_rows=own_rows, seed=plan.seed))
    candidates = None
    while True:
        count, bound = _batch_size(job, standings), standings.lower_bound
        offers = job.ask_all(
            Offer(candidates=candidates, lower_bound=bound.weight, lower_key=bound.key, count=count)
        )
        chosen = _choose(offers, count, standings)
        if not chosen:
            return True
        if len(standings.rounds) == plan.max_rounds:
            return False
        rows = job.ask({name: Fetch(keys=keys) for name, keys in chosen.items()})
        candidates = weigh_candidates(job, rows, standings)
        standings.end_round(
            sum(max(each.active, len(each.keys)) for each in offers.values()), len(candidates.keys)
        )
        if all(
            len(each.keys) < count and len(each.keys) == len(chosen.get(name, ()))
            for name, each in offers.items()
        ):
            return True  # every active row was in this batch


def _batch_size(job: Job, standings: Standings) -> int:
    """How many rows each site offers."""
    plan = standings.plan
    if plan.method == "published":
        return max(_PUBLISHED_BATCH // len(job.names), 1)
    # A solving set grows at one pace everywhere, so that every source gives the same set.
    growth = _GROWTH_WITH_ONE_OWNER if job.one_owner and not plan.solving_set else _GROWTH
    return min(max(int(plan.n or _FIRST_BATCH), int(standings.sent * growth)), standings.largest_batch)


def _choose(offers: Mapping[str, Offers], count: int, standings: Standings) -> dict[str, Ints]:
    """The keys to fetch from each site."""
    keys = np.concatenate([each.keys for each in offers.values()])
    bounds = np.concatenate([each.bounds for each in offers.values()])
    if standings.plan.method != "published":
        keys = keys[best(bounds, keys, count, standings.plan.seed)]
    chosen = {name: each.keys[np.isin(each.keys, keys)] for name, each in offers.items()}
    chosen = {name: keys for name, keys in chosen.items() if len(keys)}
    if standings.sent + len(keys) > standings.rows.sum(dtype=float):
        raise SiteFailed(f"Site {', '.join(chosen)} offered more rows than the sites hold.", chosen)
    return chosen
