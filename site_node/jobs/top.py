"""Site half of Distributed SolvingSet: offer bounds, send the rows asked for, measure others' candidates.

A job that holds `Secrets` blurs every number that involves a row which stays.
"""

from dataclasses import dataclass, field

import numpy as np

from anomaly_math.exposure.steps import HeldValues, Steps, rounded_up, steps_around
from anomaly_math.neighbours.bounds import Bounds
from anomaly_math.neighbours.lists import new_lists, tighten, tighten_by_all_pairs
from anomaly_math.neighbours.ranking import Cutoff
from anomaly_math.runtime.kernel import Floats, Ints
from protocol.errors import ProtocolError
from protocol.limits import MAX_BATCH_CELLS
from protocol.messages.base import Done, few_if_small
from protocol.messages.top import (
    ROW_BITS,
    Candidates,
    Fetch,
    Measure,
    Nearest,
    Offer,
    Offers,
    Rows,
    StartSearch,
)
from site_node.jobs.memory import check_room_for_lists
from site_node.jobs.state import SiteJob, answer
from site_node.privacy.exposure.past import PastTotals
from site_node.privacy.exposure.secrets import Secrets


@dataclass
class Search:
    bounds: Bounds
    seed: int
    offered: Ints = field(default_factory=lambda: np.empty(0, np.int64))


@answer.register
def start_search(request: StartSearch, job: SiteJob) -> Done:
    definition = request.definition
    if not request.own_rows:
        check_room_for_lists(len(job.points), len(job.space.columns), definition.k)
    bounds = Bounds(job.index(), job.keys, definition.k, definition.weight, request.own_rows)
    job.keep(Search(bounds, request.seed))
    if request.coarse and Secrets not in job.states:  # a daemon brings its own, which outlast the job
        job.keep(Secrets(np.arange(len(job.keys)).astype("S24"), set(), PastTotals()))
    return Done()


@answer.register
def offer(request: Offer, job: SiteJob) -> Offers:
    search = _resumed(job)
    bounds = search.bounds
    check_batch(job, request.count, bounds.k)
    points = np.empty((0, len(job.space.columns)))
    if request.candidates:
        check_candidates(job, request.candidates, bounds.k)
        points = request.candidates.points
        if bounds.own_rows:  # no row may count as a neighbour twice
            points = points[own_rows(job, request.candidates.keys) < 0]
    bounds.learn(points, Cutoff(request.lower_bound, request.lower_key))
    search.offered, weights = bounds.offer(request.count, search.seed)
    weights = rounded_up(weights) if Secrets in job.states else weights
    active = few_if_small(bounds.active(), job.min_group)
    return Offers(keys=_tickets(job, search), bounds=weights, active=active)


@answer.register
def fetch(request: Fetch, job: SiteJob) -> Rows:
    search = _resumed(job)
    _, asked, offered = np.intersect1d(request.keys, _tickets(job, search), return_indices=True)
    if len(asked) != len(request.keys):
        raise ProtocolError("asked for rows that are not on offer")
    keys, search.offered = search.offered[offered[np.argsort(asked)]], search.offered[:0]
    points, reaches = search.bounds.send(keys)
    exposed: tuple[int, ...] = ()
    if Secrets in job.states:
        reaches = steps_around(held_values(job), points, reaches[:, None].copy()).highs[:, 0]
        exposed = job.state(Secrets).charge(own_rows(job, keys))
    return Rows(candidates=Candidates(keys=keys, points=points, reaches=reaches)).exposing(exposed)


@answer.register
def measure(request: Measure, job: SiteJob) -> Nearest:
    candidates, k = request.candidates, request.definition.k
    check_candidates(job, candidates, k)
    # A reach that cut a step in two would narrow it, so coarse lists are searched in full.
    lists = new_lists(len(candidates.keys), k, None if request.coarse else candidates.reaches)
    themselves = own_rows(job, candidates.keys)
    if request.indexed:
        job.pairs += tighten(job.index(), candidates.points, lists, skip=themselves)[1]
    else:
        job.pairs += tighten_by_all_pairs(job.points, job.metric, candidates.points, lists, skip=themselves)
    if request.coarse:
        return _by_step(steps_around(held_values(job), candidates.points, lists), candidates.reaches)
    nearer = lists < candidates.reaches[:, None]
    return Nearest(counts=nearer.sum(axis=1), distances=lists[nearer])


def held_values(job: SiteJob) -> HeldValues:
    if HeldValues not in job.states:
        job.keep(HeldValues.of(job.points, job.metric))
    return job.state(HeldValues)


def _by_step(steps: Steps, reaches: Floats) -> Nearest:
    nearer = steps.lows < reaches[:, None]
    first = nearer.copy()
    first[:, 1:] &= steps.lows[:, 1:] != steps.lows[:, :-1]
    counts = nearer.sum(axis=1)
    sizes = np.diff(np.flatnonzero(first[nearer]), append=counts.sum())
    return Nearest(counts=counts, distances=steps.highs[first], lows=steps.lows[first], sizes=sizes)


def _tickets(job: SiteJob, search: Search) -> Ints:
    """What the rows on offer go by. By its key, one could be followed from round to round."""
    return (
        (job.site << ROW_BITS) + np.arange(len(search.offered)) if Secrets in job.states else search.offered
    )


def _resumed(job: SiteJob) -> Search:
    search = job.state(Search)
    search.bounds.blocks, search.bounds.keys = job.index(), job.keys  # a stored search comes without them
    return search


def check_batch(job: SiteJob, rows: int, k: int) -> None:
    if rows * max(k, len(job.space.columns)) > MAX_BATCH_CELLS:
        raise ProtocolError("the batch is larger than the protocol allows")


def check_candidates(job: SiteJob, candidates: Candidates, k: int) -> None:
    check_batch(job, len(candidates.keys), k)
    if not job.space.holds(candidates.points):
        raise ProtocolError("the candidates are not points of the agreed feature space")


def own_rows(job: SiteJob, keys: Ints) -> Ints:
    """Where each key is among this site's points, or -1."""
    if not len(job.keys):
        return np.full(len(keys), -1)
    places = np.minimum(np.searchsorted(job.keys, keys), len(job.keys) - 1)
    return np.where(job.keys[places] == keys, places, -1)
