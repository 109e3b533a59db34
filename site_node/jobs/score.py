"""Site half of `score`: the flagged rows go to a worklist that stays here, and only counts leave."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime

from protocol import codec
from protocol.errors import ProtocolError
from protocol.messages.base import FEW, few_if_small
from protocol.messages.score import Scored, ScoreRows
from site_node.jobs.state import SiteJob, answer
from site_node.output.whole_files import replacing
from site_node.output.worklist import HEADER_LINE, flagged_line
from site_node.scoring.tally import Scoring


@answer.register
def score_rows(request: ScoreRows, job: SiteJob) -> Scored:
    if job.worklists is None:
        raise ProtocolError("this site has no folder for worklists")
    tally, _ = Scoring(request.model, [request.site], n=None).chunk(request.site, job.table)
    name = _worklist_name(request)
    job.worklists.mkdir(parents=True, exist_ok=True)
    with replacing(job.worklists / name) as file:
        file.write(HEADER_LINE)
        file.writelines(map(flagged_line, tally.worst))
    rows, count = tally.totals(request.site)
    flagged, ordinary = (few_if_small(each, job.min_group) for each in (count, rows - count))
    missing = _stated(tally.missing(request.site), rows, job.min_group)
    # The row count less one of the two would tell how few the others are.
    if ordinary == FEW or 0 < rows < job.min_group:
        return Scored(flagged=None, ordinary=FEW, missing=missing, worklist=name)
    return Scored(
        flagged=flagged, ordinary=None if flagged == FEW else ordinary, missing=missing, worklist=name
    )


def _worklist_name(request: ScoreRows) -> str:
    """New each time, since an earlier list may not have been worked through. It tells nothing of the rows."""
    model = hashlib.sha256(codec.encode(request.model)).hexdigest()[:8]
    return f"worklist-{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-{model}-{secrets.token_hex(3)}.csv"


def _stated(missing: Mapping[str, int], rows: int, min_group: int) -> dict[str, int]:
    """A column with too few values is said to have none, or subtraction would tell how few."""
    if rows < min_group:
        return {}
    return {
        name: rows if rows - count < min_group <= count else few_if_small(count, min_group)
        for name, count in missing.items()
    }
