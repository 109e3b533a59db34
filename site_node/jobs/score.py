"""Site half of `score`: the flagged rows go to a worklist that stays here, and only counts leave."""

from protocol.errors import ProtocolError
from protocol.messages.score import NoisyCount, Scored, ScoreRows
from site_node.jobs.state import SiteJob, answer
from site_node.scoring.features import missing_cells
from site_node.worklists.writer import write_worklist


@answer.register
def score_rows(request: ScoreRows, job: SiteJob) -> Scored:
    if job.worklists is None:
        raise ProtocolError("this site has no folder for worklists")
    scores, name = write_worklist(job.table, request.model, request.site, job.worklists, request.run)
    rows, step = len(scores), job.min_group

    def rounded(count: int) -> int:
        return rows if rows - count < step <= count else count // step * step

    counted = NoisyCount(rows=rows, flagged=rounded(int((scores > 1).sum())), margin=step)
    gaps = missing_cells(job.table, request.model.space).items()
    missing = {column: rounded(cells) / rows for column, cells in gaps if cells >= step}
    return Scored(rows=rows, counted=counted, arrived=None, missing=missing, worklist=name)
