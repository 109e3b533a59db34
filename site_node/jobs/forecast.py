"""Site half of the forecast: the rows that the search would still need, beside the room for them."""

import numpy as np

from anomaly_math.exposure.steps import rounded_up
from anomaly_math.neighbours.bounds import Bounds
from anomaly_math.neighbours.ranking import Cutoff
from anomaly_math.runtime.kernel import Floats
from protocol.limits import MAX_BATCH_CELLS
from protocol.messages.base import few_if_small
from protocol.messages.top import ROW_BITS, Definition, Forecast, Outlook
from site_node.jobs.state import SiteJob, answer
from site_node.privacy.exposure.secrets import Secrets

_FEWEST_TO_COUNT = 5_000


@answer.register
def forecast(request: Forecast, job: SiteJob) -> Outlook:
    secrets, definition, rows = job.state(Secrets), request.definition, len(job.points)
    if secrets.cap is None or secrets.room >= rows:
        return Outlook()
    room = int(secrets.room)
    most = min(max(10 * secrets.cap, _FEWEST_TO_COUNT), MAX_BATCH_CELLS // definition.k)
    active, all_seen = _secret_weights(job, definition, Cutoff(request.lower_bound, request.lower_key), most)
    if len(active) <= room:
        return Outlook()
    # If the sites are alike, a row's k nearest rows at all sites are as far as its share of them here.
    share = min(max(round(definition.k * request.share), 1), definition.k)
    factor = share / definition.k if definition.weight == "sum" else 1
    likely = Cutoff(request.lower_bound * factor, request.lower_key)
    over, _ = _secret_weights(
        job, Definition(k=share, weight=definition.weight), likely, min(most, secrets.cap + 1)
    )
    # A row that is listed exposes others, so most of the room is kept for those.
    fitting = float(rounded_up(active[room // 4 :][:1])[0])
    return Outlook(
        room=room,
        active=few_if_small(len(active), job.min_group),
        overflows=len(over) > room,
        enough=max(min(len(secrets.left) + 2 * len(active), rows) if all_seen else rows, secrets.cap + 1),
        threshold=fitting if fitting < np.inf else None,
    )


def _secret_weights(job: SiteJob, definition: Definition, bound: Cutoff, most: int) -> tuple[Floats, bool]:
    """The secret rows' weights here that pass the bound, heaviest first, and whether those are all."""
    bounds = Bounds(job.index(), job.keys, definition.k, definition.weight, own_rows=True)
    bounds.learn(job.points[:0], bound)
    keys, weights = bounds.offer(most, seed=0)
    return weights[job.state(Secrets).are_secret(keys & ((1 << ROW_BITS) - 1))], len(keys) < most
