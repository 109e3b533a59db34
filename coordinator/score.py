"""Coordinator half of `score` over site daemons."""

from dataclasses import dataclass, field

from coordinator.sites import Job
from protocol.messages.columns import Describe, TableOptions
from protocol.messages.model import FederatedModel, SolvingSet
from protocol.messages.score import ScoreRows


@dataclass(frozen=True)
class SiteCounts:
    """Either count may be FEW. `flagged` is None where it would tell how few the other rows are."""

    rows: int
    flagged: int | None
    worklist: str | None = None  # the file that a daemon left in its worklist folder
    missing: dict[str, int] = field(default_factory=dict)  # cells, by column; a count may be FEW


def score_at_sites(
    job: Job, model: FederatedModel | SolvingSet, options: TableOptions
) -> dict[str, SiteCounts]:
    described = job.ask(
        {name: Describe(job="score", site=site, options=options) for site, name in enumerate(job.names)}
    )
    scored = job.ask({name: ScoreRows(model=model, site=name) for name in job.names})
    return {
        name: SiteCounts(described[name].rows, each.flagged, each.worklist, each.missing)
        for name, each in scored.items()
    }
