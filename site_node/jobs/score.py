"""Site half of `score`: the flagged rows go to a worklist that stays here, and only counts leave."""

from collections.abc import Mapping

from protocol.errors import ProtocolError
from protocol.messages.base import FEW, few_if_small
from protocol.messages.score import Scored, ScoreRows
from site_node.jobs.state import SiteJob, answer
from site_node.scoring.features import missing_cells
from site_node.worklists.writer import write_worklist


@answer.register
def score_rows(request: ScoreRows, job: SiteJob) -> Scored:
    if job.worklists is None:
        raise ProtocolError("this site has no folder for worklists")
    scores, name = write_worklist(job.table, request.model, request.site, job.worklists)
    rows, count = len(scores), int((scores > 1).sum())
    flagged, ordinary = (few_if_small(each, job.min_group) for each in (count, rows - count))
    missing = _stated(missing_cells(job.table, request.model.space), rows, job.min_group)
    # The row count less one of the two would tell how few the others are.
    if ordinary == FEW or 0 < rows < job.min_group:
        return Scored(flagged=None, ordinary=FEW, missing=missing, worklist=name)
    return Scored(
        flagged=flagged, ordinary=None if flagged == FEW else ordinary, missing=missing, worklist=name
    )


def _stated(missing: Mapping[str, int], rows: int, min_group: int) -> dict[str, int]:
    """A column with too few values is said to have none, or subtraction would tell how few."""
    if rows < min_group:
        return {}
    return {
        name: rows if rows - count < min_group <= count else few_if_small(count, min_group)
        for name, count in missing.items()
    }
