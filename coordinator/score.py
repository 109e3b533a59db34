"""Coordinator half of `score` over site daemons."""

from dataclasses import dataclass, field

from coordinator.sites import Job
from protocol.messages.columns import Describe, TableOptions
from protocol.messages.model import FederatedModel, SolvingSet
from protocol.messages.score import NoisyCount, Scored, ScoreRows
from protocol.messages.standing import Standing


@dataclass(frozen=True)
class SiteCounts:
    """Exact for files. A daemon's are estimates, and `flagged` is None if it could count no row."""

    rows: int
    flagged: int | None
    worklist: str | None = None  # the file that a daemon left in its worklist folder
    missing: dict[str, int] = field(default_factory=dict)  # cells, by column
    noisy: NoisyCount | None = None  # what a daemon's `flagged` comes from
    arrived: NoisyCount | None = None  # the same for the rows that came since its last `score`
    published: Standing | None = None

    @classmethod
    def of(cls, reply: Scored) -> "SiteCounts":
        missing = {column: round(share * reply.rows) for column, share in reply.missing.items()}
        flagged = estimate(reply.counted) if reply.counted.rows or not reply.rows else None
        missing = {column: cells for column, cells in missing.items() if cells}
        return cls(reply.rows, flagged, reply.worklist, missing, reply.counted, reply.arrived, reply.standing)

    @property
    def counted(self) -> NoisyCount:
        return self.noisy or NoisyCount(rows=self.rows, flagged=self.flagged or 0, margin=0)

    @property
    def margin(self) -> int:
        return self.counted.margin


def estimate(count: NoisyCount) -> int:
    """Noise can take a count below zero, or above the number of rows."""
    return min(max(count.flagged, 0), count.rows)


def score_at_sites(
    job: Job, model: FederatedModel | SolvingSet, options: TableOptions, run: str
) -> dict[str, SiteCounts]:
    """A site that is given the same `run` again replaces the worklist of the earlier attempt."""
    job.ask({name: Describe(job="score", site=site, options=options) for site, name in enumerate(job.names)})
    scored = job.ask({name: ScoreRows(model=model, site=name, run=run) for name in job.names})
    return {name: SiteCounts.of(each) for name, each in scored.items()}
