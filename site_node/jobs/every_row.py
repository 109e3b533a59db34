"""Site half of the traditional methods, in which every row on a shortlist is a candidate."""

from dataclasses import dataclass

import numpy as np

from anomaly_math.neighbours.cells import MAX_DIMENSIONS, uncleared_rows
from anomaly_math.runtime.kernel import Ints
from protocol.errors import InputError
from protocol.messages.base import Done
from protocol.messages.top import Candidates, NextRows, Rows, Shortlist
from site_node.jobs.state import SiteJob, answer
from site_node.jobs.top import check_batch
from site_node.scoring.features import expanded


@dataclass
class Waiting:
    rows: Ints


@answer.register
def shortlist(request: Shortlist, job: SiteJob) -> Done:
    rows = job.index().order  # rows that are close come together, and so share the cache
    if request.cell_radius is not None and len(rows):
        if job.space.width > MAX_DIMENSIONS:
            raise InputError(
                f"--method cell works in up to {MAX_DIMENSIONS} dimensions, and this table has "
                f"{job.space.width}. Use the default method, which gives the same answer."
            )
        features = expanded(job.points, job.space)
        rows = rows[np.isin(rows, uncleared_rows(features, request.definition.k, request.cell_radius))]
    job.keep(Waiting(rows))
    return Done()


@answer.register
def next_rows(request: NextRows, job: SiteJob) -> Rows:
    check_batch(job, request.count, 1)
    waiting = job.state(Waiting)
    rows, waiting.rows = waiting.rows[: request.count], waiting.rows[request.count :]
    reaches = np.full(len(rows), np.inf)
    return Rows(candidates=Candidates(keys=job.keys[rows], points=job.points[rows], reaches=reaches))
