"""Puts off weighing the candidates of a long search, once they have stopped raising the lower bound.

By the end the coordinator holds many of their neighbours, so most need to visit one site, or none.
"""

import numpy as np
from numpy.typing import NDArray

from anomaly_math.neighbours.blocks import build_blocks
from anomaly_math.neighbours.lists import new_lists, tighten
from anomaly_math.neighbours.metric import new_metric
from coordinator.sites import Job
from coordinator.top.candidates import Known, joined, weigh_batch
from coordinator.top.standings import Standings
from protocol.messages.top import ROW_BITS, Candidates

_FEWEST_SENT = 4_000  # a shorter search does not repay loading the kernels
_PATIENCE = 4
_CELLS_AT_ONCE = 1 << 19


class Backlog:
    def __init__(self, job: Job, standings: Standings) -> None:
        self._job, self._standings = job, standings
        self._weighed: list[Candidates] = []
        self._waiting: list[Candidates] = []
        self._bound = standings.lower_bound
        self._sent, self._sent_at_rise = np.zeros((2, len(job.names)), np.int64)  # by site

    def add(self, batch: Candidates) -> None:
        """Weigh the candidates, now or later."""
        job, homes = self._job, batch.keys >> ROW_BITS
        if not job.one_owner and self._standings.plan.takes_shortcuts:
            waits = self._can_wait()[homes]
            self._sent += np.bincount(homes, minlength=len(job.names))
            self._waiting += [batch.take(waits)] if waits.any() else []
            batch = batch.take(~waits)
            self._weighed.append(batch)
        weigh_batch(job, batch, self._standings, coarse=not job.one_owner)

    def clear(self) -> None:
        """Weigh all that wait. Near ones go together, so that a site's searches share the cache."""
        if not self._waiting:
            return
        standings, k = self._standings, self._standings.plan.k
        held, weighed = joined(self._weighed + self._waiting), sum(len(each.keys) for each in self._weighed)
        self._weighed, self._waiting = [held], []
        index = build_blocks(held.points, new_metric(standings.space.spreads))
        waiting, size = index.order[index.order >= weighed], min(_CELLS_AT_ONCE // k, standings.largest_batch)
        for places in np.split(waiting, range(size, len(waiting), size)):
            batch = held.take(places)
            distances, rows = new_lists(len(places), k, batch.reaches), np.full((len(places), k), -1)
            tighten(index, batch.points, distances, skip=places, rows=rows)
            known = Known(distances, np.where(rows < 0, -1, held.keys[rows] >> ROW_BITS))
            weigh_batch(self._job, batch, standings, coarse=True, known=known)

    def _can_wait(self) -> NDArray[np.bool_]:
        """For each site. If a row that waits should have raised the bound, others leave in vain.

        So the bound must have withstood the site's heaviest rows, and most of those that it has sent.
        """
        standings, plan = self._standings, self._standings.plan
        if standings.lower_bound != self._bound:
            self._bound, self._sent_at_rise = standings.lower_bound, self._sent.copy()
        enough = _PATIENCE * np.maximum(self._sent_at_rise, _PATIENCE * (plan.n or 0))
        return (self._sent >= enough) & (standings.is_sifting and standings.sent >= _FEWEST_SENT)
