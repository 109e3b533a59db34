"""Coordinator half of the traditional methods: nested loop, index and cell. Each weighs a whole shortlist."""

from coordinator.sites import Job
from coordinator.top.candidates import batch_of, weigh_batch
from coordinator.top.standings import Standings
from protocol.errors import SiteFailed
from protocol.messages.top import NextRows, Shortlist

_NESTED_LOOP_CELLS = 1 << 31  # compared in one batch, so that progress shows and Ctrl-C is heard


def every_row(job: Job, standings: Standings) -> bool:
    plan, total = standings.plan, int(standings.rows.sum(dtype=float))
    radius = plan.threshold if plan.method == "cell" else None
    job.ask_all(Shortlist(definition=plan.definition, cell_radius=radius))
    batch = standings.largest_batch
    if plan.method == "nested-loop":
        batch = min(batch, max(_NESTED_LOOP_CELLS // (total * len(standings.space.columns)), 16))
    count = max(batch // len(job.names), 1)
    waiting = list(job.names)
    while waiting:
        rows = job.ask(dict.fromkeys(waiting, NextRows(count=count)))
        candidates = batch_of(job, rows, standings)
        weigh_batch(job, candidates, standings)
        standings.end_round(total - standings.sent, len(candidates.keys))
        if standings.sent > total:
            raise SiteFailed(f"Site {', '.join(waiting)} sent more rows than the sites hold.", waiting)
        waiting = [name for name, each in rows.items() if len(each.candidates.keys) == count]
    return True
