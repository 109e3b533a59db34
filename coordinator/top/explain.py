"""Asks each outlier's own site for its id, its reasons and its weight at that site alone."""

from dataclasses import dataclass, field
from typing import Any

from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.sites import Job
from protocol.messages.columns import Reason
from protocol.messages.top import ROW_BITS, Definition, Explain, Explanation, rows_of

_BATCH = 5_000


@dataclass(frozen=True)
class Outlier:
    """`row` counts the site's data rows from 0. `local_weight` is None at a site with no more than k rows."""

    rank: int
    site: str
    row: int
    id: str | None
    weight: float
    local_weight: float | None
    reasons: tuple[Reason, ...]
    labels: dict[str, str | None] = field(default_factory=dict, compare=False)

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "reasons": [reason.model_dump() for reason in self.reasons]}


def explain(job: Job, definition: Definition, keys: Ints, weights: Floats) -> list[Outlier]:
    sites = [job.names[site] for site in (keys >> ROW_BITS).tolist()]
    places = list(zip(sites, rows_of(keys), strict=True))
    explained: dict[tuple[str, int], Explanation] = {}
    labels: dict[tuple[str, int], dict[str, str | None]] = {}
    for start in range(0, len(places), _BATCH):
        rows: dict[str, list[int]] = {}
        for site, row in places[start : start + _BATCH]:
            rows.setdefault(site, []).append(row)
        requests = {site: Explain(definition=definition, rows=tuple(rows[site])) for site in rows}
        explained |= {
            (site, each.row): each for site, reply in job.ask(requests).items() for each in reply.rows
        }
        for site, some in rows.items():
            labels |= {(site, row): each for row, each in zip(some, job.labels(site, some), strict=True)}
    return [
        _outlier(rank, place[0], weight, explained[place], labels[place])
        for rank, (place, weight) in enumerate(zip(places, weights.tolist(), strict=True), start=1)
    ]


def _outlier(
    rank: int, site: str, weight: float, found: Explanation, labels: dict[str, str | None]
) -> Outlier:
    row = found.row if found.source_row is None else found.source_row
    local = None if found.local_weight is None else max(found.local_weight, weight)  # a daemon's is coarse
    return Outlier(rank, site, row, found.id, weight, local, found.reasons, labels)
