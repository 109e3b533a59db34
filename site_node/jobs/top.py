"""Site half of Distributed SolvingSet: offer bounds, send the rows asked for, measure others' candidates."""

from dataclasses import dataclass, field

import numpy as np

from anomaly_math.neighbours.bounds import Bounds
from anomaly_math.neighbours.lists import new_lists, tighten, tighten_by_all_pairs
from anomaly_math.neighbours.ranking import Cutoff
from anomaly_math.runtime.kernel import Ints
from protocol.errors import ProtocolError
from protocol.limits import MAX_BATCH_CELLS
from protocol.messages.base import Done, few_if_small
from protocol.messages.top import Candidates, Fetch, Measure, Nearest, Offer, Offers, Rows, StartSearch
from site_node.jobs.state import SiteJob, answer


@dataclass
class Search:
    bounds: Bounds
    seed: int
    offered: Ints = field(default_factory=lambda: np.empty(0, np.int64))


@answer.register
def start_search(request: StartSearch, job: SiteJob) -> Done:
    definition = request.definition
    bounds = Bounds(job.index(), job.keys, definition.k, definition.weight, request.own_rows)
    job.keep(Search(bounds, request.seed))
    return Done()


@answer.register
def offer(request: Offer, job: SiteJob) -> Offers:
    search = _resumed(job)
    bounds = search.bounds
    check_batch(job, request.count, bounds.k)
    points = np.empty((0, len(job.space.columns)))
    if request.candidates:
        _check_candidates(job, request.candidates, bounds.k)
        points = request.candidates.points
        if bounds.own_rows:  # no row may count as a neighbour twice
            points = points[_own_rows(job, request.candidates.keys) < 0]
    bounds.learn(points, Cutoff(request.lower_bound, request.lower_key))
    search.offered, weights = bounds.offer(request.count, search.seed)
    return Offers(keys=search.offered, bounds=weights, active=few_if_small(bounds.active(), job.min_group))


@answer.register
def fetch(request: Fetch, job: SiteJob) -> Rows:
    search = _resumed(job)
    if len(np.intersect1d(request.keys, search.offered)) != len(request.keys):
        raise ProtocolError("asked for rows that are not on offer")
    search.offered = search.offered[:0]
    points, reaches = search.bounds.send(request.keys)
    return Rows(candidates=Candidates(keys=request.keys, points=points, reaches=reaches))


@answer.register
def measure(request: Measure, job: SiteJob) -> Nearest:
    candidates, k = request.candidates, request.definition.k
    _check_candidates(job, candidates, k)
    lists, themselves = (
        new_lists(len(candidates.keys), k, candidates.reaches),
        _own_rows(job, candidates.keys),
    )
    if request.indexed:
        job.pairs += tighten(job.index(), candidates.points, lists, skip=themselves)[1]
    else:
        job.pairs += tighten_by_all_pairs(job.points, job.metric, candidates.points, lists, skip=themselves)
    nearer = lists < candidates.reaches[:, None]
    return Nearest(counts=nearer.sum(axis=1), distances=lists[nearer])


def _resumed(job: SiteJob) -> Search:
    search = job.state(Search)
    search.bounds.blocks, search.bounds.keys = job.index(), job.keys  # a stored search comes without them
    return search


def check_batch(job: SiteJob, rows: int, k: int) -> None:
    if rows * max(k, len(job.space.columns)) > MAX_BATCH_CELLS:
        raise ProtocolError("the batch is larger than the protocol allows")


def _check_candidates(job: SiteJob, candidates: Candidates, k: int) -> None:
    check_batch(job, len(candidates.keys), k)
    if not job.space.holds(candidates.points):
        raise ProtocolError("the candidates are not points of the agreed feature space")


def _own_rows(job: SiteJob, keys: Ints) -> Ints:
    """Where each key is among this site's points, or -1."""
    if not len(job.keys):
        return np.full(len(keys), -1)
    places = np.minimum(np.searchsorted(job.keys, keys), len(job.keys) - 1)
    return np.where(job.keys[places] == keys, places, -1)
